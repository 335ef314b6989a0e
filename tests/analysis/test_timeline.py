import pytest
from langchain.agents.middleware import PIIMiddleware, SummarizationMiddleware
from langgraph.checkpoint.memory import InMemorySaver

from tests.checkpoints.graphs import Model, agent, chain, keep_three, on, say, texts
from tests.checkpoints.test_state import state_with
from threadglass.agent.analysis.timeline import ever_said, lives_of
from threadglass.agent.checkpoints.reader import History


def test_each_message_has_a_life_and_each_step_its_tokens():
    graph = agent(saver := InMemorySaver(), keep_three)
    say(graph, "one", "two", "three")
    last = graph.get_state(on()).values["messages"][-1]
    graph.update_state(on(), {"messages": [last.model_copy(update={"content": "much longer"})]})
    steps = History(saver).steps("t")
    lives = lives_of(steps)
    assert [(life.message.text, life.arrived, life.edited, life.left) for life in lives] == [
        ("one", 0, [], 7),
        ("ok", 2, [], 7),
        ("two", 3, [], None),
        ("ok", 5, [], None),
        ("three", 6, [], None),
        ("much longer", 8, [9], None),
    ]
    assert not any(life.summarized for life in lives)


def test_summarized_messages_are_told_from_dropped_ones():
    summarize = SummarizationMiddleware(Model(), trigger=("messages", 5), keep=("messages", 1))
    say(agent(saver := InMemorySaver(), summarize), "one", "two", "three")
    lives = lives_of(History(saver).steps("t"))
    assert [life.summarized for life in lives] == [True] * 4 + [False] * 3


def test_all_that_was_said_stays_redacted_after_it_is_trimmed():
    graph = agent(saver := InMemorySaver(), PIIMiddleware("email"), keep_three)
    say(graph, "Write to ann@example.com", "two", "three")
    steps = History(saver).steps("t")
    assert texts(ever_said(steps)) == [
        "Write to [REDACTED_EMAIL]",
        "ok",
        "two",
        "ok",
        "three",
        "ok",
    ]
    assert lives_of(steps)[0].message.text == "Write to [REDACTED_EMAIL]"


@pytest.mark.parametrize(
    ("edits", "said"),
    [(["[cleared]"], "found 0"), (["[REDACTED]"], "[REDACTED]"), (["f***", "[cleared]"], "f***")],
)
def test_a_cleared_result_was_still_said(edits, said):
    say(graph := agent(saver := InMemorySaver()), "tools 1")
    _, call, result, _ = graph.get_state(on()).values["messages"]
    call = call.model_copy(update={"tool_calls": [call.tool_calls[0] | {"args": {}}]})
    for text in edits:
        graph.update_state(on(), {"messages": [call, result.model_copy(update={"content": text})]})
    messages = ever_said(History(saver).steps("t"))
    assert [m.full_text for m in messages] == ["tools 1", 'ok\nlook({"n":0})', said, "ok"]


def test_a_redaction_in_a_list_without_ids():
    def redact(state):
        return {
            "messages": [(role, text.replace("4111", "####")) for role, text in state["messages"]]
        }

    def answer(state):
        return {"messages": [*state["messages"][-1:], ("ai", "ok")]}

    state = state_with("messages", lambda _, new: new)
    graph = chain(saver := InMemorySaver(), state, redact=redact, answer=answer)
    for line in ("card 4111", "two"):
        graph.invoke({"messages": [("user", line)]}, on())
    assert texts(ever_said(History(saver).steps("t"))) == ["card ####", "ok", "two", "ok"]
