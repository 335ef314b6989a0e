from .column_form import code_panel  # noqa: F401  # MOVED
