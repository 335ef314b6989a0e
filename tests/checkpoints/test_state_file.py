import pytest
from langchain.agents.middleware import before_model
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt

from tests.checkpoints.graphs import agent, chain, keep_three, on, reply, saver_of, say, texts
from tests.checkpoints.other_agents import deep, langmem, play
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.external.state_file import state_file
from threadglass.agent.checkpoints.reader import History


@pytest.fixture
def resumed(tmp_path):
    def open_saver(history, step, namespace=""):
        path = tmp_path / "state.db"
        path.write_bytes(state_file(history, step.thread, namespace, step.checkpoint))
        return SqliteSaver.from_conn_string(str(path))

    return open_saver


@pytest.mark.parametrize("kind", ["memory", "sqlite", "postgres"])
def test_a_fixed_agent_goes_on_from_before_the_loss(kind, request, resumed):
    with saver_of(kind, request) as saver:
        say(agent(saver, keep_three), "one", "two", "three", "four")
        history = History(saver)
        entered = next(step for step in history.steps("t") if step.turn == 3)
        with resumed(history, entered) as copy:
            spared = before_model(lambda state, runtime: None, name="keep_three")
            state = agent(copy, spared).invoke(None, on())
    assert texts(state["messages"]) == ["one", "ok", "two", "ok", "three", "ok"]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
@pytest.mark.parametrize("make", [deep, langmem])
def test_delta_channels_and_objects_come_along(make, kind, request, resumed):
    with saver_of(kind, request) as saver:
        graph, lines = make(saver)
        play(graph, lines[:-1])
        then, history = graph.get_state(on()), History(saver)
        step = history.steps("t")[-1]
        play(graph, lines[-1:])
        with resumed(history, step) as copy:
            assert make(copy)[0].get_state(on()).values == then.values


def test_a_pause_is_answered_in_the_file(request, resumed):
    def ask(state):
        return {"messages": [("ai", interrupt("Sure?"))]}

    with saver_of("sqlite", request) as saver:
        say(chain(saver, ask=ask), "one")
        with resumed(history := History(saver), history.steps("t")[-1]) as copy:
            assert chain(copy, ask=ask).get_state(on()).interrupts[0].value == "Sure?"
            state = chain(copy, ask=ask).invoke(Command(resume="yes"), on())
    assert texts(state["messages"]) == ["one", "yes"]


def test_a_subgraphs_step_is_a_thread_of_that_subgraph(request, resumed):
    with saver_of("sqlite", request) as saver:
        say(chain(saver, inner=chain(None, reply=reply)), "one")
        (namespace,) = (history := History(saver)).subgraphs("t")
        with resumed(history, history.steps("t", namespace)[0], namespace) as copy:
            assert texts(chain(copy, reply=reply).invoke(None, on())["messages"]) == ["one", "ok"]


def test_the_layout_of_2024(shared_data, resumed):
    with open_database(str(shared_data / "academy-2024.db")) as history:
        step = history.steps("1")[3]
        with resumed(history, step) as copy:
            stored = copy.get(on("1"))["channel_values"]["messages"]
    assert texts(stored) == texts(step.after) != []
