from tests.storage.backends import *  # noqa: F403
