from .options import WithPolicies  # noqa: F401  # MOVED
