from tests.workspace.database.backends import *  # noqa: F403
