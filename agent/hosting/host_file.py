from .host_records import host_file  # noqa: F401  # MOVED
