from ..turns.documents import column_editor, drop_versions, keep_version, kept_versions  # noqa: F401  # MOVED
