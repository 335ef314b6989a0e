"""The scenario that a newcomer finds already played.

The offline model says the same to everybody. So a process plays the scenario once, and each
newcomer gets a copy of its checkpoints.
"""

import threading

from ...classroom.translated import Language
from ...middleware.tokens import is_estimated
from ...models.providers import ModelChoice
from ..database.sqlite import InProcessDatabase
from ..turns.workspace import Workspace
from . import layout, playback
from .workbench import Workbench, load_workbench

_played: dict[tuple[str, Language, int, bool], Workspace] = {}
_playing = threading.Lock()


def open_played(workspace: Workspace, name: str, language: Language, position: int) -> list[str]:
    """Lay out a built-in scenario as the offline model leaves it at that position.

    Return the ids to which typed threads were moved, as `lay_out` does.
    """
    # Tokens are estimated until the vocabulary has loaded, and a turn stores its count.
    key = (name, language, position, is_estimated())
    with _playing:
        played = _played.get(key)
        if played is None:
            played = Workspace(InProcessDatabase())
            layout.lay_out(played, Workbench.named(name, language))
            playback.play_to(played, position, ModelChoice())
            if _is_answered(played, position):  # A busy server may have refused a turn.
                _played[key] = played
    return layout.transplant(played, workspace)


def _is_answered(workspace: Workspace, position: int) -> bool:
    workbench = load_workbench(workspace)
    assert workbench is not None
    for column in workbench.columns:
        turns = workspace.memory(column.memory).ledger.all_turns(column.thread)
        if any(turn.status != "answered" for turn in turns):
            return False
    return workbench.position == position
