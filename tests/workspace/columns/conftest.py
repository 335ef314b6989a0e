from tests.workspace.database.backends import *
