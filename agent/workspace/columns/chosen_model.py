from ..turns.documents import load_model, save_model  # noqa: F401  # MOVED
