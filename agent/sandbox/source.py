"""A visitor's text as Monty can run it, with every line where it was. It is only parsed here."""

import ast
import builtins
import re
import warnings
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module

from ..problems import Problem
from .faults import CodeProblem, at_line, raised, unsupported

MAX_CHARS = 10_000
STAND_INS = "_threadglass"
"""The sandbox's dict of `stand_ins.EXPORTS`."""

_MODULES = (
    *("langchain.agents", "langchain.agents.middleware", "langchain.agents.middleware.types"),
    *("langchain.messages", "langchain_core.messages", "langchain_core.messages.utils"),
    *("langgraph.graph", "langgraph.graph.message", "langgraph.runtime"),
    *("typing", "collections.abc"),
)
_RUNNABLE = re.compile(
    r"(Base|Human|System|AI|Tool|Remove)Message|REMOVE_ALL_MESSAGES|Model(Request|Response)|Runtime"
    r"|(before|after)_(model|agent)|wrap_model_call|dynamic_prompt|hook_config"
    r"|trim_messages|count_tokens_approximately"
)
_ANNOTATIONS = re.compile(
    r"AgentState|AnyMessage|MessagesState|ModelCallResult|Any|Optional|Union|Literal|Annotated"
    r"|Callable|Sequence|Iterable|Iterator|Mapping|List|Dict|Tuple|Set"
)
_Place = tuple[int, int]
"""A line, and a byte in it."""
_Edit = tuple[_Place, _Place, str]


@dataclass(frozen=True, slots=True)
class Source:
    text: str
    functions: dict[str, int]
    """The top-level ones, with their lines."""
    variables: dict[str, int]
    unbound: dict[str, int]
    """Names in annotations that it never binds. Monty skips those, but Python would not."""

    def check_annotations(self, known: Container[str] = ()) -> None:
        for name, line in self.unbound.items():
            if name not in known:
                raise at_line(line, raised(f"NameError: name '{name}' is not defined"))


def check_size(text: str) -> str:
    if len(text) > MAX_CHARS:
        raise CodeProblem(
            "The code has {size} characters, and the limit is {limit}.",
            size=len(text),
            limit=MAX_CHARS,
        )
    return text


@lru_cache(maxsize=128)
def prepare(text: str) -> Source:
    text = re.sub(r"\r\n?", "\n", check_size(text))
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        edits = sorted(_edits(tree, used), key=lambda edit: edit[:2], reverse=True)
    except SyntaxError as error:
        raise at_line(error.lineno or 1, raised(f"{type(error).__name__}: {error.msg}")) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise at_line(1, raised(f"{type(error).__name__}: {error}")) from None
    lines = text.encode().split(b"\n")
    for (first, start), (last, end), new in edits:
        # Backslashes keep a statement that took several lines as long as it was.
        joined = lines[first - 1][:start] + b"\\\n" * (last - first) + new.encode()
        lines[first - 1 : last] = (joined + lines[last - 1][end:]).split(b"\n")
    assigned = (n for s in tree.body if isinstance(s, ast.Assign | ast.AnnAssign) for n in _set(s))
    return Source(
        text=b"\n".join(lines).decode(),
        functions={s.name: s.lineno for s in tree.body if isinstance(s, ast.FunctionDef)},
        variables={name.id: name.lineno for name in assigned},
        unbound=_unbound(tree),
    )


def _set(statement: ast.Assign | ast.AnnAssign) -> list[ast.Name]:
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    return [target for target in targets if isinstance(target, ast.Name) and statement.value]


def _edits(node: ast.AST, used: Container[str]) -> Iterator[_Edit]:
    start, end = _span(node)
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.JoinedStr():
            return  # Python 3.11 does not know where their parts are.
        case ast.ImportFrom(module=str(module), level=0) if module in (*_MODULES, "re"):
            bound = (f"{a.asname or a.name} = {_stand_in(module, a, used)}" for a in node.names)
            yield start, end, "; ".join(bound)
        case ast.Import():
            for name in (alias.asname or "re" for alias in node.names if alias.name == "re"):
                yield end, end, f"; {name} = {STAND_INS}['re']"
        # In a lambda, `:=` would bind its name in the wrong scope.
        case ast.GeneratorExp(generators=[loop, *others]) if not any(
            isinstance(part, ast.NamedExpr) for part in ast.walk(node)
        ):
            yield start, (start[0], start[1] + 1), f"({STAND_INS}['_lazily'](lambda _item: ["
            yield *_span(loop.iter), "[_item]"
            yield (end[0], end[1] - 1), end, f"], {ast.unparse(loop.iter)}))"
            children = [node.elt, *loop.ifs, *others]
        case ast.GeneratorExp() | ast.Call(func=ast.Name(id="reversed" | "enumerate")):
            # Monty makes lists of these, which `next` would refuse and an index would not.
            yield start, start, "(iter("
            yield end, end, "))"
        case ast.Assign(targets=[target]) | ast.AugAssign(target=target) if (
            isinstance(target, ast.Attribute)
            and target.attr == "content"
            and isinstance(target.value, ast.Name | ast.Subscript)
        ):
            yield end, end, f"; {STAND_INS}['_refresh_text']({ast.unparse(target.value)})"
        case ast.Call(func=ast.Attribute(attr="text"), args=[]):
            raise at_line(node.lineno, unsupported(".text() → .text"))
        case ast.AsyncFunctionDef():
            raise at_line(node.lineno, unsupported("async def"))
        case ast.Delete():
            raise at_line(node.lineno, unsupported("del → .pop(...)"))
        case ast.Global():
            raise at_line(node.lineno, not_kept(node.names[0]))
    for child in children:
        yield from _edits(child, used)


def _span(node: ast.AST) -> tuple[_Place, _Place]:
    if not isinstance(node, ast.stmt | ast.expr):
        return (0, 0), (0, 0)
    return (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)


def not_kept(name: str) -> Problem:
    return Problem(
        "The sandbox starts afresh at each call, so it cannot keep changes to {name}."
        " In a real agent, all users would share them. Keep what you need in the state.",
        name=name,
    )


def _stand_in(module: str, alias: ast.alias, used: Container[str]) -> str:
    name, real = alias.name, import_module(module)
    if name != "*" and name not in (*dir(real), *getattr(real, "__all__", ())):
        raise at_line(alias.lineno, raised(f"ImportError: cannot import {name} from {module}"))
    if module == "re" and name != "*":
        return f"{STAND_INS}['re'].{name}"
    if _RUNNABLE.fullmatch(name):
        return f"{STAND_INS}[{name!r}]"
    if _ANNOTATIONS.fullmatch(name) or (name != "*" and (alias.asname or name) not in used):
        return "None"
    raise at_line(alias.lineno, unsupported(f"from {module} import {name}"))


def _unbound(tree: ast.Module) -> dict[str, int]:
    nodes, bound = list(ast.walk(tree)), set(dir(builtins))
    for node in nodes:
        match node:
            case ast.alias():
                bound.add((node.asname or node.name).partition(".")[0])
            case ast.Name(id=name, ctx=ast.Store()) | ast.ClassDef(name=name):
                bound.add(name)
    if "annotations" in bound:  # From `__future__`.
        return {}
    hints = [node.annotation for node in nodes if isinstance(node, ast.arg)]
    hints += [node.returns for node in nodes if isinstance(node, ast.FunctionDef)]
    names = (n for hint in hints if hint for n in ast.walk(hint) if isinstance(n, ast.Name))
    return {name.id: name.lineno for name in names if name.id not in bound}
