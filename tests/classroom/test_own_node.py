import pytest

from tests.released import pages
from threadglass.agent.classroom.tickets.own_node import OwnNode, checked_field, starter_code
from threadglass.agent.classroom.tickets.run import TicketRun
from threadglass.agent.classroom.tickets.script import Script
from threadglass.agent.classroom.tickets.ticket import Ticket
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.problems import Problem

REQUEST = "I was charged twice"
STARTER = starter_code("dlina", "ru")
EARLIER_STARTER = """\
def measure(state):
    words = state["chernovik"].split()
    print("popytki:", state["popytki"])
    return {"dlina": [len(words)]}
"""
THOROUGH = """\
import re


def deadlines(state):
    return [d["deadline"] for d in state["dokumenty"] if d["deadline"] in state["chernovik"]]


def audit(state: dict) -> dict | None:
    seen = {"earlier": state.get("dlina"), "ids": re.findall(r"[A-Z]+-\\d", state["chernovik"])}
    return {"dlina": [seen, deadlines(state), 0.5], "zametki": [f"Audit {state['popytki']}"]}
"""


def run(code, reducer=False, language="ru", field="dlina"):
    own = OwnNode(field=field, reducer=reducer, code=code)
    ticket = Ticket(request=REQUEST, own=own, own_code_run=code, language=language)
    ticket_run = TicketRun(ticket, ModelChoice(), None)
    assert ticket_run.wait(30)
    return ticket_run


def returning(value):
    return f"def mine(state):\n    return {value}"


def test_the_node_is_a_step_of_each_draft_and_only_a_reducer_keeps_both_updates():
    overwritten, reduced = run(STARTER), run(STARTER, reducer=True)
    steps = reduced.steps
    assert [step.nodes[0] for step in steps[2:]] == ["sostavitel", "izmeritel", "kontroler"] * 2
    assert reduced.own_calls(steps) == [(3, "popytki: 1\n"), (6, "popytki: 2\n")]
    lengths = [len(steps[at].fields_after["chernovik"].split()) for at in (3, 6)]
    assert steps[-1].fields_after["dlina"] == lengths
    assert overwritten.steps[-1].fields_after["dlina"] == lengths[1:]


@pytest.mark.parametrize("reducer", [True, False])
@pytest.mark.parametrize("code", [STARTER, THOROUGH, returning(None)])
def test_the_text_gives_the_same_cards_in_real_python(code, reducer, monkeypatch):
    def cards():
        own = OwnNode(code=code, reducer=reducer)
        graph = Script(Ticket(), ModelChoice(), own).build(None, print)
        return list(graph.stream({"zayavka": REQUEST}, stream_mode="values"))

    sandboxed, defined = cards(), {}
    exec(code, defined)
    monkeypatch.setattr(OwnNode, "function", lambda own, *_: defined[own.name])
    assert sandboxed == cards()


@pytest.mark.parametrize(
    ("code", "said", "line"),
    [
        ("def mine(state)\n    pass", "SyntaxError", 1),
        ("def mine(state):\n    pass\n    state['dlina']", "KeyError", 3),
        ("def mine(state):\n    while True:\n        pass", "never end", ...),
        (returning("open('x').read()"), "no files", 2),
        ("x = 1", "no function", None),
        ("def sostavitel(state):\n    pass", "sostavitel is taken", 1),
        ("def graph(state):\n    pass", "graph is taken", 1),
        ("def one(state):\n    pass\ndef two(state):\n    pass", "Both one and two", 3),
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


@pytest.mark.parametrize(
    "code", [returning(None) + "\ngraph.add_node(mine)", returning("state['x']"), "def mine("]
)
def test_the_whole_script_runs_without_a_node_that_does_not(code):
    failed, names = run(code), {}
    assert failed.problem
    exec(failed.whole_script, names)
    assert "mine" not in names
    assert "def mine" in run(returning(None)).whole_script


def test_a_failed_call_keeps_the_earlier_steps_and_its_output():
    failed = run("def mine(state):\n    print('here')\n    return {'dlina': 7}", reducer=True)
    assert "takes list, and the node returned 7" in str(failed.problem)
    assert (failed.steps[-1].nodes, failed.printed) == (("sostavitel",), ["here\n"])
    assert run(returning("{'dlina': 7}")).steps[-1].fields_after["dlina"] == 7


def test_a_field_that_looks_like_a_chat_stays_on_the_card():
    last = run(returning("{'dlina': [{'role': 'user', 'content': 'Hi'}]}"), reducer=True).steps[-1]
    assert [message.text for message in last.fields_after["dlina"]] == ["Hi", "Hi"]


@pytest.mark.parametrize(
    "name", ["", "a b", "class", "_x", "x" * 25, "draft", "zayavka", "checkpoint_id"]
)
def test_a_field_needs_a_free_python_name(name):
    with pytest.raises(Problem):
        checked_field(name)


def test_only_starter_code_follows_a_new_name():
    assert '{"длина": ' in Ticket().with_field("длина").own.code
    assert Ticket(own=OwnNode(code=THOROUGH)).with_field("other").own.code == THOROUGH


@pytest.mark.parametrize("starter", [STARTER, EARLIER_STARTER])
def test_only_an_unedited_starter_follows_the_language(starter):
    english = Ticket(own=OwnNode(code=starter), own_code_run=starter).in_language("en")
    assert english.own_in_graph == english.own
    assert english.own == OwnNode(field="length", code=starter_code("length", "en"))
    assert english.in_language("ru").own == OwnNode()
    assert english.with_field("dlina").in_language("en").own.field == "dlina"
    edited = Ticket(own=OwnNode(code=THOROUGH), own_code_run=THOROUGH)
    assert edited.in_language("en").own_in_graph == edited.own


@pytest.mark.parametrize("language", ["en", "ru"])
@pytest.mark.parametrize(
    ("attempts", "redraft", "notes"),
    [("popytki", "dorabotat", "zametki"), ("attempts", "redraft", "notes")],
)
def test_a_node_written_for_either_page_runs_on_both(language, attempts, redraft, notes):
    seen = f"""[f"{{state['{attempts}']}}", state.get("verdict") == "{redraft}"]"""
    done = run(returning(f'{{"dlina": {seen}, "{notes}": ["Mine"]}}'), True, language)
    card = done.steps[-1].fields_after
    assert (done.problem, card["dlina"]) == (None, ["1", False, "2", True])
    assert card["notes" if language == "en" else "zametki"].count("Mine") == 2
    assert done.own.code in done.script.text


def test_a_students_own_english_words_stay_as_they_are():
    code = returning('{"notes": [{"draft": state["popytki"]}]}')
    assert run(code, field="notes").steps[-1].fields_after["notes"] == [{"draft": 2}]
    assert "notes is taken" in str(run(code, field="notes", language="en").problem)


@pytest.mark.parametrize("is_below", [True, False])
@pytest.mark.parametrize(
    ("node", "other"),
    [
        (returning("{'dlina': count(state)}"), "def count(state):\n    return len(state['dlina'])"),
        (returning("None"), "def unused(text):\n    return text"),
        (returning("{'dlina': []}"), "def unused(state):\n    return {}"),
        (returning("{'dlina': []}"), "def test():\n    assert mine({}) == {'dlina': []}"),
        ("def mine(card):\n    return None", "def add(a, b):\n    return a + b"),
        (STARTER, "def second(state):\n    return {'dlina': [0]}"),
    ],
)
def test_a_second_function_is_not_the_node(node, other, is_below):
    code = f"{node}\n\n{other}" if is_below else f"{other}\n\n{node}"
    assert OwnNode(code=code).name == OwnNode(code=node).name


@pytest.mark.parametrize("name", ["len", "dlina", "chernovik"])
def test_a_node_may_have_the_name_of_a_built_in_or_a_field(name):
    done = run(f"def {name}(state):\n    return {{'dlina': [1]}}\ndef unused(x):\n    1 / 0")
    assert (done.problem, done.steps[-1].fields_after["dlina"]) == (None, [1])


def test_with_code_turned_off_no_node_runs_and_the_page_says_so(monkeypatch):
    monkeypatch.setenv("THREADGLASS_CODE", "0")
    assert (run(STARTER).problem, len(run(STARTER).steps)) == (None, 6)
    app = pages.visit("state", visitor="c" * 32)
    assert any("the exercise is off" in note for note in pages.texts(app, "note"))
    assert [box.label for box in app.text_input] == ["Request"]
