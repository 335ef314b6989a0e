from .projector import Key  # noqa: F401  # MOVED
from .projector import letter_key as letter  # noqa: F401  # MOVED
from .projector import widget_selector as widget  # noqa: F401  # MOVED
