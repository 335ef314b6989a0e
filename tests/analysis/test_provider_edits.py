"""What a provider takes out of a request, or puts before it."""

import pytest
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI

from tests.checkpoints.graphs import keep_three
from tests.checkpoints.other_agents import ASKED, TOLD, play
from tests.cli.commands import fields, rows, run
from tests.models.conftest import providers, running_providers  # noqa: F401
from tests.workspace.turns.chat import KEY
from threadglass.agent import CallRecorder

VERDICT = "status reason turn sent ignored"


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


def look(n: int) -> str:
    """Look something up."""
    return "Locker: 7731" if n == 0 else "nothing"


def replying(saver, *replies):
    return create_agent(Scripted(messages=iter(replies)), [look], checkpointer=saver)


def compacting(**block):
    return AIMessage([{"type": "compaction", **block}, {"type": "text", "text": "ok"}])


@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize("later_turns", [0, 1])
def test_a_compaction_drops_what_came_before(saver, path, is_recorded, later_turns):
    graph = replying(saver, "ok", compacting(content="They talked."), "ok")
    play(graph, [TOLD, *[ASKED] * (1 + later_turns)], *[CallRecorder(path)] * is_recorded)
    assert fields(rows("trace", path, "7731")[0], VERDICT) == (
        "hidden",
        "provider_edited",
        2,
        False,
        None,
    )
    assert [fields(row, "reason values") for row in rows("audit", path)] == [
        ("provider_edited", ["7731"])
    ]


@pytest.mark.parametrize(
    ("block", "sent", "exit_code"),
    [
        ({"content": "Their locker is 7731."}, True, 0),
        ({"content": None}, True, 0),
        ({"encrypted_content": "gAAAA"}, None, 1),
    ],
)
def test_a_compaction_that_keeps_it_fails_or_is_encrypted(saver, path, block, sent, exit_code):
    play(
        replying(saver, "ok", compacting(**block), "ok"), [TOLD, "two", "three"], CallRecorder(path)
    )
    assert fields(rows("trace", path, "7731")[0], "status reason sent") == ("present", None, sent)
    assert run("audit", path, "--fail-on-loss").exit_code == exit_code


@pytest.mark.parametrize(
    ("edit", "verdict"),
    [
        ({"cleared_tool_uses": 2}, ("hidden", "provider_edited", False)),
        ({"cleared_tool_uses": 1}, ("present", None, None)),
        ({}, ("present", None, None)),
        ({"type": "clear_thinking_20251015"}, ("present", None, True)),
    ],
)
def test_cleared_results_are_known_only_by_their_number(saver, path, edit, verdict):
    calls = [{"name": "look", "args": {"n": n}, "id": str(n)} for n in range(2)]
    edits = {"applied_edits": [{"type": "clear_tool_uses_20250919"} | edit]}
    last = AIMessage("ok", response_metadata={"context_management": edits})
    graph = replying(saver, AIMessage("", tool_calls=calls), "ok", last)
    play(graph, ["I am Mira.", ASKED], CallRecorder(path))
    (row,) = rows("trace", path, "7731")
    assert fields(row, "status reason sent") == verdict
    assert row["calls"][-1]["had"] is verdict[-1]
    assert rows("trace", path, "Mira")[0]["sent"] is True
    assert run("audit", path, "--fail-on-loss").exit_code == (0 if verdict[-1] else 1)


def chained(saver, providers, **options):
    url = f"http://127.0.0.1:{providers.server_port}/v1"
    model = ChatOpenAI(api_key=KEY, base_url=url, use_responses_api=True, **options)
    return create_agent(model, middleware=[keep_three], checkpointer=saver)


@pytest.mark.parametrize("is_chained", [True, False])
def test_a_trimmer_loses_nothing_that_the_provider_holds(saver, path, providers, is_chained):
    graph = chained(saver, providers, use_previous_response_id=is_chained)
    play(graph, ["Hello.", TOLD, "two", "three", "four", "five"], CallRecorder(path))
    (row,) = rows("trace", path, "7731")
    expected = ("present", None, True, True) if is_chained else ("lost", "trimmed", False, False)
    assert fields(row, "status reason sent at_provider") == expected
    assert run("audit", path, "--fail-on-loss").exit_code == (0 if is_chained else 1)


def test_a_held_history_whose_start_is_not_on_record_is_unknown(saver, path, providers):
    graph = chained(saver, providers, use_previous_response_id=True)
    play(graph, [TOLD])
    play(graph, ["two", "three", "four"], CallRecorder(path))
    assert fields(rows("trace", path, "7731")[0], "status reason sent") == ("unknown", None, None)
    assert "provider" in run("audit", path, "--fail-on-loss").stderr
