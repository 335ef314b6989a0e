"""From a pasted script to the plain Python that builds its chain of middleware, and no more.

The result is what both the sandbox and an exported file run. It adds each middleware to the list
`CHAIN`, and takes the column's model from the variable `MODEL`.
"""

import ast
import re
import typing
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from langchain.agents import middleware
from langchain_core import messages

from ..problems import Problem, Sentence
from .chain import CHAIN, Chain, find_chain
from .faults import CodeProblem
from .names import LANGCHAIN, MONTY_MODULES, STAND_IN_MODULES
from .needs import Function, bound_names, free_names, needed_statements, own_nodes
from .paste import read_paste
from .program import Program, program_of
from .source import check_size, code_at, reading

MODEL = "column_model"
FUNCTION = "pasted_middleware"

_MAKES_MODEL = re.compile(r"init_chat_model|(Azure)?Chat(?!Prompt|Message)[A-Z]\w+|GigaChat")
_USUAL_MODULES = {
    "add_messages": "langgraph.graph.message",
    "dataclass": "dataclasses",
    "datetime": "datetime",
    "uuid4": "uuid",
    **dict.fromkeys(messages.__all__, messages.__name__),
    **dict.fromkeys(middleware.__all__, middleware.__name__),
    **LANGCHAIN,
}


@dataclass(frozen=True, slots=True)
class Script:
    """All that is known of a text without running it. Visitors share it, so it holds no tree."""

    text: str
    """The text without what copying added to it."""
    program: Program
    function: str
    """The definition of `FUNCTION`, which takes the model and returns the chain."""
    hooks: Sequence[str]
    """The names of the hooks, if they are decorated functions and the text does nothing else."""
    agent_line: int | None
    uses_model: bool
    note: Sentence | None


def read_script(text: str) -> Script:
    script = _script_or_fault(check_size(text))
    if isinstance(script, dict):
        raise CodeProblem.from_data(script)
    return script


def what_runs(text: str) -> Sentence | None:
    """Say in a line how a text is run, unless it is plainly hooks or does not load."""
    try:
        return read_script(text).note
    except Problem:
        return None


@lru_cache(maxsize=128)
def _script_or_fault(text: str) -> Script | dict[str, Any]:
    """A page asks at every run, so a fault is kept too. As data, it holds no traceback."""
    try:
        with reading():
            return _read(text)
    except CodeProblem as problem:
        return problem.to_data()


def _read(pasted: str) -> Script:
    text, tree = read_paste(pasted)
    definitions = [node for node in ast.walk(tree) if isinstance(node, Function | ast.ClassDef)]
    _Simplifier({node.name for node in definitions}).visit(tree)
    chain = find_chain(tree)
    statements = [each for block in chain.blocks for each in block.statements]
    # The agent's model is the column's, however the script came by it.
    others = [each for each in statements if not _makes_model(each, chain.model)]
    needed = needed_statements(tree, others, chain.wanted)
    body = chain.assembled(needed)
    undefined = set().union(*map(free_names, body)).difference(*map(bound_names, body))
    body[:0] = _supplied(undefined, chain.model)
    uses_model = bool(undefined & {MODEL, "model", "llm", chain.model})
    skipped_calls = _calls_in(each for each in statements if each not in needed)
    note = _note(chain, uses_model, _seeding_line(skipped_calls, definitions))
    function = _as_function(body)  # This comes first, since making the program uses up the tree.
    return Script(
        text=text,
        program=program_of(ast.Module(body, [])),
        function=function,
        hooks=() if uses_model or skipped_calls else tuple(chain.functions),
        agent_line=chain.agent_line,
        uses_model=uses_model,
        note=note,
    )


def _calls_in(statements: Iterable[ast.stmt]) -> list[ast.Call]:
    return [node for each in statements for node in own_nodes(each) if isinstance(node, ast.Call)]


def _seeding_line(calls: list[ast.Call], definitions: list[Function | ast.ClassDef]) -> int | None:
    """Return the line of the first call that puts an item in a Store, itself or further in."""
    unvisited = {node.name: node.body for node in definitions if isinstance(node, Function)}
    for first in sorted(calls, key=lambda call: call.lineno):
        pending = [first]
        while pending:
            call = pending.pop()
            name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
            # A Store's `put` takes a namespace, a key and a value. A queue's takes one item.
            if name in ("put", "aput") and len(call.args) + len(call.keywords) >= 3:
                return first.lineno
            pending += _calls_in(unvisited.pop(name, ()))
    return None


def _note(chain: Chain, uses_model: bool, seeding_line: int | None) -> Sentence | None:
    note = None
    if chain.agent_line:
        note = Sentence(
            "The middleware of the agent on line {line} is the chain. The model, tools, prompt,"
            " checkpointer and Store are the column's, and the rest of the script is not run.",
            line=chain.agent_line,
        )
    elif chain.bare_function:
        note = Sentence(
            "{name} has no decorator, so it runs before each call of the model.",
            name=chain.bare_function,
        )
    elif uses_model:
        note = Sentence("The column's model takes the place of the model that the code names.")
    if seeding_line is None:
        return note
    seeding = Sentence(
        "Line {line} is not run, so it puts nothing in the Store. Put the item from a hook, with"
        " runtime.store.put(...).",
        line=seeding_line,
    )
    return Sentence("{first} {second}", first=note, second=seeding) if note else seeding


def _as_function(body: list[ast.stmt]) -> str:
    (function,) = code_at(1, f"def {FUNCTION}({MODEL}):\n {CHAIN} = []\n return {CHAIN}")
    assert isinstance(function, ast.FunctionDef)
    function.body[1:1] = body
    # The script's top-level variables are now the function's own, except those declared global.
    nodes = ast.walk(function)
    if names := {name for node in nodes if isinstance(node, ast.Global) for name in node.names}:
        function.body.insert(0, ast.Global(sorted(names)))
    return ast.unparse(function)


class _Simplifier(ast.NodeTransformer):
    """Removes what would make a statement seem to need more than it does."""

    def __init__(self, defined: set[str]) -> None:
        self._defined = defined

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Import():
                return [ast.copy_location(ast.Import([alias]), alias) for alias in node.names]
            case ast.ImportFrom(module=module, level=level):
                aliases = [a for a in node.names if a.name != "*" and module != "__future__"]
                split = [ast.copy_location(ast.ImportFrom(module, [a], level), a) for a in aliases]
                return split or ast.copy_location(ast.Pass(), node)
            # `trim_messages` gives one message at a time to a counter with this annotation.
            case ast.arg() if getattr(node.annotation, "id", "") != "BaseMessage":
                node.annotation = None
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                node.returns = None
            case ast.AnnAssign(value=None):
                return ast.copy_location(ast.Pass(), node)
            case ast.AnnAssign(value=ast.expr() as value):
                return ast.copy_location(ast.Assign([node.target], self.visit(value)), node)
            case ast.ClassDef():
                return self._class(node)
            case ast.Call(func=ast.Name(id=name)) if name not in self._defined:
                if _MAKES_MODEL.fullmatch(name):
                    return _model_at(node)
                if name == "SummarizationMiddleware":
                    node.args[:1] = [_model_at(argument) for argument in node.args[:1]]
                    for keyword in node.keywords:
                        if keyword.arg in ("model", "summarizer"):
                            keyword.value = _model_at(keyword.value)
        return self.generic_visit(node)

    def _class(self, node: ast.ClassDef) -> ast.ClassDef:
        bases = [base.value if isinstance(base, ast.Subscript) else base for base in node.bases]
        node.bases = [base for base in bases if getattr(base, "id", "") != "Generic"]
        body: list[Any] = []
        for statement in node.body:
            # The annotations of a class are its fields.
            if isinstance(statement, ast.AnnAssign):
                visited = self.generic_visit(statement)
            else:
                visited = self.visit(statement)
            body += visited if isinstance(visited, list) else [visited]
        node.body = body
        return node


def _model_at(node: ast.AST) -> ast.expr:
    return ast.copy_location(ast.Name(MODEL, ast.Load()), node)


def _makes_model(statement: ast.stmt, name: str | None) -> bool:
    if isinstance(getattr(statement, "value", None), ast.Constant):
        return False  # It is a model's name, which the code may also use as a string.
    return bound_names(statement) == {name}


def _supplied(undefined: set[str], model: str | None) -> Iterator[ast.stmt]:
    """Yield what an earlier block of the script's page would have imported or defined."""
    for name in sorted(undefined):
        if name in ("model", "llm", model) and name != MODEL:
            yield from code_at(1, f"{name} = {MODEL}")
        elif name == "logger":
            yield from code_at(1, "import logging; logger = logging.getLogger(__name__)")
        elif name in _USUAL_MODULES:
            yield from code_at(1, f"from {_USUAL_MODULES[name]} import {name}")
        elif name in typing.__all__:
            yield from code_at(1, f"from typing import {name}")
        elif name in MONTY_MODULES or name in STAND_IN_MODULES:
            yield from code_at(1, f"import {name}")
