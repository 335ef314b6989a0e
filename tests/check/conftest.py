from tests.user_agent.conftest import project  # noqa: F401
