"""Rewriting a visitor's code so that Monty can run it. The code is only parsed here, never run.

Imports of LangChain's names become look-ups of their stand-ins, and a few expressions that Monty
treats differently are adapted. Every line stays where it was, so errors name the visitor's lines.
"""

import ast
import builtins
import re
import warnings
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import NamedTuple

from .faults import CodeProblem, at_line, not_kept, python_error, unsupported

MAX_CHARS = 10_000
STAND_INS = "_threadglass"
"""The name that the dict of the stand-ins' `EXPORTS` has inside the sandbox."""

_REWRITTEN_MODULES = (
    "collections.abc",
    "langchain.agents",
    "langchain.agents.middleware",
    "langchain.agents.middleware.types",
    "langchain.messages",
    "langchain_core.messages",
    "langchain_core.messages.utils",
    "langgraph.graph",
    "langgraph.graph.message",
    "langgraph.runtime",
    "langgraph.config",
    "langgraph.store.base",
    "uuid",
    "re",
    "typing",
)
_HAS_STAND_IN = re.compile(
    r"(Base|Human|System|AI|Tool|Remove)Message|REMOVE_ALL_MESSAGES|Model(Request|Response)|Runtime"
    r"|(before|after)_(model|agent)|wrap_model_call|dynamic_prompt|hook_config"
    r"|trim_messages|count_tokens_approximately|get_store|get_config|BaseStore|uuid4"
)
_ONLY_FOR_ANNOTATIONS = re.compile(
    r"AgentState|AnyMessage|MessagesState|ModelCallResult|Any|Optional|Union|Literal|Annotated"
    r"|Callable|Sequence|Iterable|Iterator|Mapping|List|Dict|Tuple|Set"
)


class _Position(NamedTuple):
    line: int
    byte: int
    """Python's parser counts columns in bytes of UTF-8."""


class _Edit(NamedTuple):
    start: _Position
    end: _Position
    replacement: str


@dataclass(frozen=True, slots=True)
class PreparedCode:
    """The rewritten text, and the lines of the names that the checks need."""

    text: str
    functions: dict[str, int]
    """The top-level functions."""
    variables: dict[str, int]
    """The top-level variables."""
    undefined: dict[str, int]
    """The names that annotations use and nothing defines."""

    def check_annotations(self, known: Container[str] = ()) -> None:
        """Raise the `NameError` that Python would. Monty does not evaluate annotations."""
        for name, line in self.undefined.items():
            if name not in known:
                raise at_line(line, python_error(f"NameError: name '{name}' is not defined"))


def check_size(text: str) -> str:
    """Return the text, or raise a `CodeProblem` if it is too long."""
    if len(text) > MAX_CHARS:
        raise CodeProblem(
            "The code has {size} characters, and the limit is {limit}.",
            size=len(text),
            limit=MAX_CHARS,
        )
    return text


@lru_cache(maxsize=128)
def prepare(text: str) -> PreparedCode:
    text = re.sub(r"\r\n?", "\n", check_size(text))
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        edits = list(_edits(tree, used))
    except SyntaxError as error:
        cause = python_error(f"{type(error).__name__}: {error.msg}")
        raise at_line(error.lineno or 1, cause) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise at_line(1, python_error(f"{type(error).__name__}: {error}")) from None
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    return PreparedCode(
        text=_apply(edits, text),
        functions={function.name: function.lineno for function in functions},
        variables=_top_level_variables(tree),
        undefined=_undefined_in_annotations(tree),
    )


def _apply(edits: list[_Edit], text: str) -> str:
    lines = text.encode().split(b"\n")
    # Work from the end, so that an edit does not move the positions of those still to come.
    for start, end, replacement in sorted(edits, key=lambda e: (e.start, e.end), reverse=True):
        before = lines[start.line - 1][: start.byte]
        after = lines[end.line - 1][end.byte :]
        # Backslashes keep a statement that took several lines as long as it was.
        padding = b"\\\n" * (end.line - start.line)
        edited = before + padding + replacement.encode() + after
        lines[start.line - 1 : end.line] = edited.split(b"\n")
    return b"\n".join(lines).decode()


def _edits(node: ast.AST, used: Container[str]) -> Iterator[_Edit]:
    """Yield the edits for a node and for all that is in it. `used` are the code's names."""
    _check_supported(node)
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.JoinedStr():
            return  # Python 3.11 does not know where the parts of an f-string are.
        case ast.ImportFrom(module=str(module), level=0) if module in _REWRITTEN_MODULES:
            assignments = [
                f"{alias.asname or alias.name} = {_stand_in(module, alias, used)}"
                for alias in node.names
            ]
            yield _Edit(_start(node), _end(node), "; ".join(assignments))
        case ast.Import(names=[ast.alias(name="uuid", asname=asname)]):
            yield _Edit(_start(node), _end(node), f"{asname or 'uuid'} = {STAND_INS}['uuid']")
        case ast.Import():
            for alias in node.names:
                if alias.name == "re":
                    yield _append(node, f"; {alias.asname or 're'} = {STAND_INS}['re']")
        # A generator with `:=` is left out, since a lambda would bind the name in its own scope.
        case ast.GeneratorExp(generators=[first_loop, *other_loops]) if not _has_walrus(node):
            yield from _lazy_generator(node, first_loop.iter)
            children = [node.elt, *first_loop.ifs, *other_loops]
        case ast.GeneratorExp() | ast.Call(func=ast.Name(id="reversed" | "enumerate")):
            # Monty makes lists of these, which `next` would refuse and an index would not.
            yield _Edit(_start(node), _start(node), "(iter(")
            yield _append(node, "))")
        case ast.Assign(targets=[target]) | ast.AugAssign(target=target):
            # A stand-in cannot have properties, so its `text` is updated after its `content`.
            match target:
                case ast.Attribute(attr="content", value=ast.Name() | ast.Subscript() as message):
                    yield _append(node, f"; {STAND_INS}['_refresh_text']({ast.unparse(message)})")
    for child in children:
        yield from _edits(child, used)


def _check_supported(node: ast.AST) -> None:
    match node:
        case ast.Call(func=ast.Attribute(attr="text"), args=[]):
            raise at_line(node.lineno, unsupported(".text() → .text"))
        case ast.AsyncFunctionDef():
            raise at_line(node.lineno, unsupported("async def"))
        case ast.Delete():
            raise at_line(node.lineno, unsupported("del → .pop(...)"))
        case ast.Global():
            raise at_line(node.lineno, not_kept(node.names[0]))


def _lazy_generator(generator: ast.expr, items: ast.expr) -> Iterator[_Edit]:
    """Make a generator expression lazy. Monty would compute all of it at once.

    `(f(x) for x in items)` becomes `(lazily(lambda _item: [f(x) for x in [_item]], items))`.
    """
    start, end = _start(generator), _end(generator)
    after_opening = _Position(start.line, start.byte + 1)
    before_closing = _Position(end.line, end.byte - 1)
    yield _Edit(start, after_opening, f"({STAND_INS}['_lazily'](lambda _item: [")
    yield _Edit(_start(items), _end(items), "[_item]")
    yield _Edit(before_closing, end, f"], {ast.unparse(items)}))")


def _stand_in(module: str, alias: ast.alias, used: Container[str]) -> str:
    """Return the expression that takes the place of one imported name."""
    name = alias.name
    if name == "*":
        raise at_line(alias.lineno, unsupported(f"from {module} import *"))
    real = import_module(module)
    if name not in dir(real) and name not in getattr(real, "__all__", ()):
        cause = python_error(f"ImportError: cannot import {name} from {module}")
        raise at_line(alias.lineno, cause)
    if module == "re":
        return f"{STAND_INS}['re'].{name}"
    if _HAS_STAND_IN.fullmatch(name):
        return f"{STAND_INS}[{name!r}]"
    if _ONLY_FOR_ANNOTATIONS.fullmatch(name) or (alias.asname or name) not in used:
        return "None"
    raise at_line(alias.lineno, unsupported(f"from {module} import {name}"))


def _has_walrus(node: ast.AST) -> bool:
    return any(isinstance(part, ast.NamedExpr) for part in ast.walk(node))


def _start(node: ast.stmt | ast.expr) -> _Position:
    return _Position(node.lineno, node.col_offset)


def _end(node: ast.stmt | ast.expr) -> _Position:
    return _Position(node.end_lineno or 0, node.end_col_offset or 0)


def _append(node: ast.stmt | ast.expr, text: str) -> _Edit:
    return _Edit(_end(node), _end(node), text)


def _top_level_variables(tree: ast.Module) -> dict[str, int]:
    targets: list[ast.expr] = []
    for statement in tree.body:
        if isinstance(statement, ast.Assign):
            targets += statement.targets
        elif isinstance(statement, ast.AnnAssign) and statement.value:
            targets.append(statement.target)
    return {target.id: target.lineno for target in targets if isinstance(target, ast.Name)}


def _undefined_in_annotations(tree: ast.Module) -> dict[str, int]:
    defined = set(dir(builtins))
    annotations = []
    for node in ast.walk(tree):
        match node:
            case ast.alias():
                defined.add((node.asname or node.name).partition(".")[0])
            case ast.Name(id=name, ctx=ast.Store()) | ast.ClassDef(name=name):
                defined.add(name)
            case ast.arg(annotation=annotation) | ast.FunctionDef(returns=annotation) if annotation:
                annotations.append(annotation)
    if "annotations" in defined:
        return {}  # After `from __future__ import annotations`, Python evaluates none of them.
    undefined = {}
    for annotation in annotations:
        for node in ast.walk(annotation):
            if isinstance(node, ast.Name) and node.id not in defined:
                undefined[node.id] = node.lineno
    return undefined
