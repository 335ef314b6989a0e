"""The reader spells out names of LangGraph's, some private, since importing them takes a second."""

from langchain.agents.middleware import ClearToolUsesEdit
from langgraph._internal import _constants as private
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde import jsonplus
from langgraph.constants import START
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from tests.checkpoints.graphs import chain, on, reply, say
from threadglass.agent.analysis import timeline
from threadglass.agent.checkpoints import decode, snapshots, steps
from threadglass.agent.checkpoints.backends import Address, MemoryBackend
from threadglass.agent.values import INPUT_NODE


def test_they_are_spelled_as_the_installed_libraries_spell_them():
    assert (INPUT_NODE, decode.REMOVE_ALL) == (START, REMOVE_ALL_MESSAGES)
    assert steps._NOT_NODES == (private.INPUT, private.INTERRUPT, private.SNAPSHOT_BUMPS)
    assert (steps._NO_TASK, steps._ERROR) == (private.NULL_TASK_ID, private.ERROR)
    assert (snapshots._SENDS, decode.OVERWRITE) == (private.TASKS, private.OVERWRITE)
    assert decode._DELTA_SNAPSHOT == jsonplus.EXT_DELTA_SNAPSHOT
    assert decode._LAST_CONSTRUCTOR == jsonplus.EXT_PYDANTIC_V2
    assert ClearToolUsesEdit().placeholder == timeline._CLEARED_RESULT


def test_an_in_memory_saver_is_laid_out_as_the_backend_expects():
    saver = InMemorySaver()
    say(chain(saver, reply=reply), "one")
    last, before, first = (row.checkpoint["id"] for row in saver.list(on()))
    backend = MemoryBackend(saver)
    assert backend.heads() == {"t": last}
    assert backend.parents("t", "") == {first: None, before: first, last: before}
    assert list(backend.task_nodes(Address("t", "", before)).values()) == ["reply"]
