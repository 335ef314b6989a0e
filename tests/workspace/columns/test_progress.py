import pytest

from tests.workspace.turns.chat import say
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.workspace.columns import layout, playback
from threadglass.agent.workspace.columns.progress import moments
from threadglass.agent.workspace.columns.workbench import Workbench, load_workbench


def played(workspace, name, position):
    layout.lay_out(workspace, Workbench.named(name, "en"))
    playback.play_to(workspace, position, ModelChoice())


@pytest.mark.parametrize(
    ("name", "position", "expected"),
    [
        ("trim", 0, []),
        ("isolation", 3, [(1, 0), (1, 1), (2, 1)]),
        ("one-thread", 2, [(1, 1), (2, 2)]),
        ("restart", 1, [(1, 1)]),
        ("restart", 2, [(0, 1)]),
        ("restart", 3, [(0, 1), (1, 2)]),
    ],
)
def test_columns_share_their_moments(sqlite_workspace, name, position, expected):
    played(sqlite_workspace, name, position)
    assert moments(sqlite_workspace, load_workbench(sqlite_workspace)) == expected


def test_a_typed_turn_is_a_moment_of_its_own(sqlite_workspace):
    played(sqlite_workspace, "trim-or-summarize", 1)
    say(sqlite_workspace, "I like tea.")
    playback.play_to(sqlite_workspace, 1, ModelChoice())
    say(sqlite_workspace, "And coffee.")
    expected = [(1, 1), (2, 1), (3, 2), (4, 2)]
    assert moments(sqlite_workspace, load_workbench(sqlite_workspace)) == expected
