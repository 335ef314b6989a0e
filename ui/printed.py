from .markup import printed_note  # noqa: F401  # MOVED
from .threads.thread_panel import printed_notes  # noqa: F401  # MOVED
