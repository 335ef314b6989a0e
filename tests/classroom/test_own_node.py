import pytest

from tests.released import pages
from threadglass.agent.classroom.tickets.graph import build_ticket_graph
from threadglass.agent.classroom.tickets.run import TicketRun
from threadglass.agent.classroom.tickets.ticket import OwnNode, Ticket, starter_code
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.problems import Problem

REQUEST = "I was charged twice"
STARTER = starter_code("dlina")
THOROUGH = """\
import re


def deadlines(state):
    return [d["deadline"] for d in state["dokumenty"] if d["deadline"] in state["chernovik"]]


def audit(state: dict) -> dict | None:
    seen = {"earlier": state.get("dlina"), "ids": re.findall(r"[A-Z]+-\\d", state["chernovik"])}
    return {"dlina": [seen, deadlines(state), 0.5], "zametki": [f"Audit {state['popytki']}"]}
"""


def run(code, reducer=False):
    ticket = Ticket(request=REQUEST, own=OwnNode(reducer=reducer), own_code_run=code)
    ticket_run = TicketRun(ticket, "en", ModelChoice(), None)
    assert ticket_run.wait(30)
    return ticket_run


def returning(value):
    return f"def mine(state):\n    return {value}"


def test_the_node_is_a_step_of_each_draft_and_only_a_reducer_keeps_both_updates():
    overwritten, reduced = run(STARTER), run(STARTER, reducer=True)
    steps = reduced.steps
    assert [step.nodes[0] for step in steps[2:]] == ["drafter", "measure", "checker"] * 2
    assert reduced.own_calls(steps) == [(3, "popytki: 1\n"), (6, "popytki: 2\n")]
    lengths = [len(steps[at].fields_after["chernovik"].split()) for at in (3, 6)]
    assert steps[-1].fields_after["dlina"] == lengths
    assert overwritten.steps[-1].fields_after["dlina"] == lengths[1:]


@pytest.mark.parametrize("reducer", [True, False])
@pytest.mark.parametrize("code", [STARTER, THOROUGH, returning(None)])
def test_the_text_gives_the_same_cards_in_real_python(code, reducer, monkeypatch):
    def cards():
        own = OwnNode(code=code, reducer=reducer)
        graph = build_ticket_graph(None, language="en", reducer=True, raw_documents=True, own=own)
        return list(graph.stream({"zayavka": REQUEST}, stream_mode="values"))

    sandboxed, defined = cards(), {}
    exec(code, defined)
    monkeypatch.setattr(OwnNode, "function", lambda own, _: defined[own.name])
    assert sandboxed == cards()


@pytest.mark.parametrize(
    ("code", "said", "line"),
    [
        ("def mine(state)\n    pass", "SyntaxError", 1),
        ("def mine(state):\n    pass\n    state['dlina']", "KeyError", 3),
        ("def mine(state):\n    while True:\n        pass", "never end", ...),
        (returning("open('x').read()"), "no files", 2),
        ("x = 1", "no function", None),
        ("def drafter(state):\n    pass", "drafter is taken", 1),
        (returning("[1]"), "returned list", 1),
        (returning("{'dlnia': [1]}"), "“dlnia”", 1),
        (returning("{'popytki': 0}"), "“popytki”", 1),
        (returning("{'zametki': [1]}"), "takes list[str]", 1),
        (returning("{'dlina': 'x' * 20_000}"), "over 10000", 1),
        (returning("{'dlina': [10 ** 30]}"), "64-bit", 1),
    ],
)
def test_a_fault_is_named_at_its_line(code, said, line):
    problem = run(code).problem
    assert said in str(problem)
    assert problem.line if line is ... else problem.line == line


def test_a_failed_call_keeps_the_earlier_steps_and_its_output():
    failed = run("def mine(state):\n    print('here')\n    return {'dlina': 7}", reducer=True)
    assert "takes list, and the node returned 7" in str(failed.problem)
    assert (failed.steps[-1].nodes, failed.printed) == (("drafter",), ["here\n"])
    assert run(returning("{'dlina': 7}")).steps[-1].fields_after["dlina"] == 7


def test_a_field_that_looks_like_a_chat_stays_on_the_card():
    last = run(returning("{'dlina': [{'role': 'user', 'content': 'Hi'}]}"), reducer=True).steps[-1]
    assert [message.text for message in last.fields_after["dlina"]] == ["Hi", "Hi"]


@pytest.mark.parametrize("name", ["", "a b", "class", "_x", "x" * 25, "verdict", "checkpoint_id"])
def test_a_field_needs_a_free_python_name(name):
    with pytest.raises(Problem):
        OwnNode().renamed(name)


def test_only_starter_code_follows_a_new_name():
    assert '{"длина": ' in OwnNode().renamed("длина").code
    assert OwnNode(code=THOROUGH).renamed("other").code == THOROUGH


def test_with_code_turned_off_no_node_runs_and_the_page_says_so(monkeypatch):
    monkeypatch.setenv("THREADGLASS_CODE", "0")
    assert (run(STARTER).problem, len(run(STARTER).steps)) == (None, 6)
    app = pages.visit("state", visitor="c" * 32)
    assert any("the exercise is off" in note for note in pages.texts(app, "note"))
    assert [box.label for box in app.text_input] == ["Request"]
