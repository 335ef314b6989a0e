from .workers import call_function, function_name  # noqa: F401  # MOVED
