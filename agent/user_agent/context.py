from .own_agent import parse_context, with_user_id  # noqa: F401  # MOVED
