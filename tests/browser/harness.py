from harness.server import CLOUD_PATH, ROOT, Server, chromium_options  # noqa: F401  # MOVED
