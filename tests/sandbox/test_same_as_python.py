import pytest

from tests.sandbox.hooks import HOOKS, IMPORTS
from threadglass.agent.demo.agent import DemoAgent
from threadglass.agent.policies.code import STARTER
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.sandbox.script import read_script
from threadglass.agent.sandbox.workers import call_function
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.request import Request
from threadglass.agent.workspace.turns.turns import run_turn
from threadglass.agent.workspace.turns.workspace import Workspace

LINES = ["My name is Anna.", "Where is order 1042?", "Thanks 🙂", "Где заказ 2087?", "Who am I?"]
CODES = {name: IMPORTS + hook for name, hook in HOOKS.items()} | {"the starter": STARTER}


def history(workspace, thread, policy):
    """Each step's node, stored list and requests, with ids numbered as they first appear."""
    ids = {}

    def plain(messages):
        return [(ids.setdefault(m.id, len(ids)), m.role, m.name, m.full_text) for m in messages]

    steps = []
    for line in LINES:
        turn = run_turn(workspace, Request(thread, line, DemoAgent(policy)))
        assert turn.problem is None
        steps += workspace.memory().steps(thread, turn)
    return [
        (s.nodes, plain(s.after), [[m.full_text for m in c.sent] for c in s.calls or ()])
        for s in steps
    ]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(connect_database(str(tmp_path_factory.mktemp("hooks") / "a.db")))


@pytest.fixture(scope="module")
def untouched(workspace):
    return [step[1:] for step in history(workspace, "none", parse_policy("none"))]


@pytest.mark.parametrize("name", CODES)
def test_a_hook_gives_the_history_that_real_python_gives(name, workspace, untouched, tmp_path):
    code, file = CODES[name], tmp_path / "hooks.py"
    listed = ", ".join(read_script(code).hooks)
    file.write_text(f"{code}\nmiddleware = [{listed}]\n", encoding="utf-8")
    real = history(workspace, f"real {name}", parse_policy(f"{file}:middleware", allow_files=True))
    assert history(workspace, name, parse_policy("code", code=code)) == real
    assert [step[1:] for step in real if "." not in step[0][0]] != untouched


@pytest.mark.parametrize(
    "expression",
    [
        r"""re.sub(r"(\d{4})\d{8}(\d{4})", r"\1XXXXXXXX\2", "карта 🙂 4111222233334444!")""",
        r"""re.sub(r"(?P<a>\w)(x)?\w+@", r"\g<a>_\2\g<0>\n\.$1\\", "anna@x.ru")""",
        r"""re.subn(r"\d", lambda m: m[0] * 2, "a1 2 3", count=2)""",
        r"""re.compile("А", re.I).sub("", "Анна"), sub("a", "b", "aA", flags=re.IGNORECASE)""",
        r"""re.findall(r"\d+$", "1\n2\n"), re.findall(r"[$]\$$", "$$"), re.findall("(?m).$", "a\nb")""",
        r"""next(re.finditer("b", "ab")).span(), re.split(",", "a,b,c", maxsplit=1), re.escape(".")""",
        r"""re.findall(r"\d+ [ #] \# x  # a comment [", "12 #x 3##x", re.VERBOSE), re.sub(" *", "", "a b")""",
        """sorted(["B", "a"], key=str.lower), next(filter(None, [0, 2])), next(zip("a", "b"))""",
        """callable(len), callable(f), callable(1), hasattr("a", "strip"), hasattr("a", "text")""",
        "[(x.remove(n) if n == 2 else at) for x in [[1, 2, 3, 4]] for at, n in enumerate(x)]",
        "[(x.insert(0, 9), n) for x in [[1, 2, 3]] for n in reversed(x)], list(zip('ab', [1]))",
        "[n for n in {3, 1, 2}], list({n * 5 for n in (2, 0, 1)}), [*set([9, 8])], tuple({'a'})",
        "(lambda s: (s[: min(n for n in (1, 2) if len(s) > n)], s[(lambda: -len(s))() :: 2]))('abc')",
        "(lambda n, s: (lambda: s[-n:])())(1, [1, 2]), (lambda n: lambda: lambda: 'ab'[:n])(1)()()",
        "next(1 / n for n in [1, 0]), any(n[0] for n in ('a', ''))",
        "list((a, c) for a, b in reversed([(1, 'xy'), (2, 'z')]) if a for c in b)",
        "[sum(x * y for x in (range(3) or 0)) for y in (1, 2)], max((n for n in []), default=0)",
        "sum(sum(n for n in row) for row in (r for r in [[1], [2, 3]])), '-'.join(c for c in 'яё')",
        "any((last := n) > 1 for n in [1, 2]), list(enumerate(c for c in 'ab'))",
    ],
)
def test_an_expression_has_the_value_that_real_python_gives(expression):
    code, scope = f"import re\nfrom re import sub\ndef f(_): return repr(({expression}))", {}
    exec(code, scope)
    assert call_function(code, "f", None).value == scope["f"](None)
