from tests.models.conftest import providers, running_providers  # noqa: F401
from tests.user_agent.conftest import project  # noqa: F401
