from ..projector import enter_projector, leave_projector, projector_title  # noqa: F401  # MOVED
from .toolbar import current_workbench, share_menu  # noqa: F401  # MOVED
