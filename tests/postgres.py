from harness.postgres import Postgres, find_programs  # noqa: F401  # MOVED
from harness.server import free_port  # noqa: F401  # MOVED
