"""From a pasted script to the plain Python that builds its chain of middleware, and no more.

The result is what both the sandbox and an exported file run. It adds each middleware to the list
`CHAIN`, and takes the column's model from the variable `MODEL`.
"""

import ast
import builtins
import re
import sys
import textwrap
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

from langchain.agents import middleware
from langchain_core import messages

from ..problems import Problem, Sentence
from .chain import CHAIN, Chain, find_chain
from .names import LANGCHAIN, LANGCHAIN_MODULES, MONTY_MODULES, STAND_IN_MODULES, TYPING_MODULES
from .needs import Function, bound_names, free_names, needed_statements, own_nodes
from .source import check_size, code_at, parse, reading

MODEL = "column_model"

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
    tree: ast.Module
    chain: Chain
    uses_model: bool
    skips_calls: bool
    """Whether a statement that is left out would call anything."""


def read_script(text: str) -> Script:
    with reading():
        tree = parse(_as_script(check_size(text)))
        defined = {n.name for n in ast.walk(tree) if isinstance(n, Function | ast.ClassDef)}
        _Simplifier(defined).visit(tree)
        chain = find_chain(tree)
        statements = [each for block in chain.blocks for each in block.statements]
        # The agent's model is the column's, however the script came by it.
        others = [each for each in statements if not _makes_model(each, chain.model)]
        needed = needed_statements(tree, others, chain.wanted)
        body = chain.assembled(needed)
        undefined = set().union(*map(free_names, body)).difference(*map(bound_names, body))
        supplied = list(_supplied(undefined, chain.model))
        uses_model = bool(undefined & {MODEL, "model", "llm", chain.model})
        skips_calls = any(
            isinstance(node, ast.Call)
            for statement in statements
            if statement not in needed
            for node in own_nodes(statement)
        )
    return Script(ast.Module([*supplied, *body], []), chain, uses_model, skips_calls)


@lru_cache(maxsize=128)
def what_runs(text: str) -> Sentence | None:
    """Say in a line how a text is run, unless it is plainly hooks or does not load."""
    # A page asks at every run, so most texts are not even parsed.
    if not re.search(
        r"create_\w*agent|Middleware|Chat|_chat_|invoke|\(\s*state[^,]*\)\s*[-:]", text
    ):
        return None
    try:
        script = read_script(text)
    except Problem:
        return None
    if script.chain.agent_line:
        return Sentence(
            "The middleware of the agent on line {line} is the chain. The model, tools, prompt,"
            " checkpointer and Store are the column's, and the rest of the script is not run.",
            line=script.chain.agent_line,
        )
    if script.chain.bare_function:
        return Sentence(
            "{name} has no decorator, so it runs before each call of the model.",
            name=script.chain.bare_function,
        )
    if script.uses_model:
        return Sentence("The column's model takes the place of the model that the code names.")
    return None


def as_function(script: Script, name: str) -> str:
    """Return the script as a function of the model, which returns the chain."""
    (function,) = code_at(1, f"def {name}({MODEL}):\n {CHAIN} = []\n return {CHAIN}")
    assert isinstance(function, ast.FunctionDef)
    function.body[1:1] = script.tree.body
    # The script's top-level variables are now the function's own, except those declared global.
    nodes = ast.walk(script.tree)
    if names := {name for node in nodes if isinstance(node, ast.Global) for name in node.names}:
        function.body.insert(0, ast.Global(sorted(names)))
    return ast.unparse(function)


def _as_script(text: str) -> str:
    """Return the text without a notebook's installing, and without the indent that it all has."""
    text = re.sub(r"(?m)^[!%](?=(pip|uv|conda|%capture)\b)", "#", text)
    return textwrap.dedent(text) if text.lstrip("\r\n").startswith((" ", "\t")) else text


def is_only_hooks(text: str, script: Script) -> bool:
    """Return whether the text is decorated functions that a sync agent can use just as they are."""
    if not script.chain.functions or script.uses_model or script.skips_calls:
        return False
    if _as_script(text) != text:
        return False
    tree = parse(text)
    if free_names(tree) - bound_names(tree) - set(dir(builtins)):
        return False
    for node in ast.walk(tree):
        match node:
            case ast.AsyncFunctionDef():
                return False
            case ast.Import(names=aliases):
                if not all(alias.name in sys.stdlib_module_names for alias in aliases):
                    return False
            case ast.ImportFrom(module=module):
                module = module or ""
                if module not in (*sys.stdlib_module_names, *TYPING_MODULES):
                    loaded = import_module(module) if module in LANGCHAIN_MODULES else None
                    if not all(hasattr(loaded, alias.name) for alias in node.names):
                        return False
    return True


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
