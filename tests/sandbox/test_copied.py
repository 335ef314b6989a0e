"""Text as people copy it is read as the clean text is."""

import ast
import textwrap

import pytest

from threadglass.agent.policies.build import PolicyCode
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.sandbox import needs, script
from threadglass.agent.sandbox.faults import CodeProblem
from threadglass.agent.sandbox.hooks import sandboxed_hooks
from threadglass.agent.sandbox.paste import read_paste
from threadglass.agent.sandbox.script import read_script, what_runs

CLEAN = '''\
from langchain.agents.middleware import before_model
HELP = """Don't\xa0change\u200b this:
```python
>>> 1
... 2
pip install a
!pip install b
```
"""

@before_model
def keep(state, runtime):  # It's a hook.
    if not state["messages"]:
        ...
    print(HELP, 7
%len("a\xa0b"))
'''
LINES = CLEAN.splitlines()


def each_line(template, start=1):
    return "\n".join(template.format(n=n, line=line) for n, line in enumerate(LINES, start))


def session(first, later):
    starts = ("from", "HELP", "@")
    return "\n".join((first if line.startswith(starts) else later) + line for line in LINES)


def placed(tree, shift=0):
    lines = [node.lineno - shift for node in ast.walk(tree) if isinstance(node, ast.stmt)]
    return ast.dump(tree), lines


COPIES = {
    "clean": (CLEAN, 0),
    "fence": (f"```python\n{CLEAN}```", 1),
    "closing fence only": (f"{CLEAN}```\nThat's all.", 0),
    "prose": (f"Here's how:\n~~~bash\nnpm i a\n~~~\n**Then**\n```py title=a\n{CLEAN}```\nOK?", 6),
    "fence in a list": ("1. Add it:\n" + textwrap.indent(f"```\n{CLEAN}```", "   "), 2),
    "console": (session(">>> ", "... ") + "\n<function keep at 0x1>", 0),
    "first prompts only": (session(">>> ", "").replace("\n... 2", "\n... ... 2"), 0),
    "IPython": (session("In [9]: ", "   ...: ") + "\nOut[9]: a b\nc = 1", 0),
    "notebook": (f"In\xa0[ ]:\n%pip install a\nIn [4]:\n{CLEAN}Out[4]:\n<b>", 3),
    "commands": (f"pip install -U a\n$ uv add b\n!ls\nexport KEY=a-1\n{CLEAN}", 4),
    "odd spaces": ("\ufeff" + CLEAN.replace("    ", "\xa0 \xa0 ").replace("def", "\u200bdef"), 0),
    "line ends": (f"```\n{CLEAN}```".replace("\n", "\r\n"), 1),
    "indent": (textwrap.indent(CLEAN, "\t"), 0),
    "first indent lost": (textwrap.indent(CLEAN, "    ").lstrip(), 0),
    "numbers": (each_line("{n} {line}"), 0),
    "numbers that touch": (each_line("{n}{line}", 95), 0),
    "numbers to the left": (each_line("{n:<3}{line}"), 0),
    "numbers and bars": (each_line("{n:>3} | {line}"), 0),
    "numbers in a fence": ("```python\n" + each_line("{n:02}:\t{line}") + "\n```", 1),
}


@pytest.mark.parametrize("name", COPIES)
def test_a_copy_has_the_clean_text_s_statements_strings_and_lines(name):
    text, lines_above = COPIES[name]
    assert placed(read_paste(text)[1], lines_above) == placed(ast.parse(CLEAN))
    assert [hook.name for hook in sandboxed_hooks(text)] == ["keep"]
    exported = PolicyCode(parse_policy("code", code=text)).definitions
    assert ast.dump(ast.parse(exported)) == ast.dump(ast.parse(CLEAN))


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("```python\na = 1\n```\nb = 2", "a = 1\nb = 2"),
        ("  a = '''\n  b\nc'''", "a = '''\n  b\nc'''"),
        ("class A:\n        b = 1\n    c = 2", "class A:\n    b = 1\nc = 2"),
        ("if a:\n    !pip install b\nc = 2", "if a:\n    pass\nc = 2"),
    ],
)
def test_cleaning_loses_no_code(text, clean):
    assert ast.dump(read_paste(text)[1]) == ast.dump(ast.parse(clean))


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("Copy\nAsk AI\na = 1", 2, "If “Ask AI” was copied"),
        ("1 a = 1\n3 b = 2", 1, "If “1” was copied"),
        ("a = 1\nb = “c”", 2, "straight quotes"),
        ("```python\na = 1\nif a\n```", 3, "expected ':'$"),
        ("```python\na = 1\n```\nb = = 2", 4, "invalid syntax$"),
        ("a = 1\n    b = 2\n    if b", 3, "expected ':'$"),
        ("def f():\n    a = 1\n  return a", 3, "IndentationError"),
    ],
)
def test_what_would_be_a_guess_is_reported_at_its_line(text, line, said):
    with pytest.raises(CodeProblem, match=said) as raised:
        read_script(text)
    assert raised.value.line == line


PUT = "store.put(('a',), 'k', {})"
HOOK = f"@before_model\ndef f(state, runtime): runtime.{PUT}\n"
AGENT = "create_agent(model, middleware=[f], store=store)"


@pytest.mark.parametrize(
    ("rest", "line"),
    [
        (f"store = InMemoryStore()\n{PUT}\n{AGENT}", 4),
        (f"for n in range(2):\n    {PUT}", 4),
        (f"def a(): {PUT}\ndef b(): b(); a()\nb()\n{AGENT}", 5),
        (f"async def main():\n await store.aput((), key='k', value=v)\n {AGENT}\nrun(main())", 4),
        (f"queue.put(1)\ndef unused(): {PUT}\n{AGENT}", None),
    ],
)
def test_a_line_that_seeds_the_store_is_named(rest, line):
    note = str(what_runs(HOOK + rest))
    assert (f"Line {line} is not run" in note) if line else ("from a hook" not in note)
    assert ("is the chain" in note) == (AGENT in rest)


def test_a_text_is_read_once_even_if_it_has_a_fault(monkeypatch):
    read = []
    monkeypatch.setattr(script, "read_paste", lambda text: read.append(text) or read_paste(text))
    good, bad = f"{CLEAN}# Once.", "Only once"
    for _ in range(2):
        what_runs(good)
        PolicyCode(parse_policy("code", code=good))
        with pytest.raises(CodeProblem, match="Line 1"):
            sandboxed_hooks(bad)
    assert read == [good, bad]


def test_a_function_is_not_read_again_for_each_call_of_it(monkeypatch):
    read, local_names = [], needs.local_names
    monkeypatch.setattr(needs, "local_names", lambda node: read.append(node) or local_names(node))
    read_script(HOOK + "def g(): pass\n" + "g()\n" * 100)
    assert len(read) < 20
