import pytest

from tests.checkpoints.graphs import saver_of


@pytest.fixture(params=["sqlite", "memory", "postgres"])
def saver(request):
    with saver_of(request.param, request) as opened:
        yield opened
