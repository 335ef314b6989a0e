from .base import connect_database, is_postgres  # noqa: F401  # MOVED
from .base import connect_database as open_store  # noqa: F401  # MOVED
