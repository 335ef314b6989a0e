"""Which statements of a script a few others depend on. The script is only read here, never run."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

_CHANGING_METHODS = frozenset(
    [
        "add",
        "append",
        "appendleft",
        "clear",
        "difference_update",
        "discard",
        "extend",
        "extendleft",
        "insert",
        "intersection_update",
        "pop",
        "popitem",
        "popleft",
        "put",
        "remove",
        "reverse",
        "rotate",
        "seed",
        "setdefault",
        "sort",
        "subtract",
        "update",
    ]
)


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the node and what runs with it, which leaves out the bodies of functions."""
    yield node
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if isinstance(node, Function | ast.Lambda):
        children = _outside_body(node)
    for child in children:
        yield from own_nodes(child)


def _body(function: Function | ast.Lambda) -> Sequence[ast.AST]:
    return [function.body] if isinstance(function, ast.Lambda) else function.body


def _outside_body(function: Function | ast.Lambda) -> list[ast.AST]:
    body = set(_body(function))
    return [child for child in ast.iter_child_nodes(function) if child not in body]


def parameters(function: Function | ast.Lambda) -> list[str]:
    args = function.args
    every = [*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg]
    return [arg.arg for arg in every if arg]


def bound_names(node: ast.AST) -> set[str]:
    """Return the names that the node gives a value in its own scope."""
    names = set()
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {node.name}
        case ast.Lambda() | ast.Constant() | ast.Name(ctx=ast.Load()):
            return set()
        case ast.comprehension():
            return set().union(*map(bound_names, node.ifs))
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return {node.id}
        case ast.alias():
            return {(node.asname or node.name).partition(".")[0]}
        case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
            names.add(name)
        case ast.MatchStar(name=str(name)) | ast.MatchMapping(rest=str(name)):
            names.add(name)
    return names.union(*map(bound_names, ast.iter_child_nodes(node)))


def statements_in(statement: ast.AST) -> Iterator[Any]:
    """Yield the statement and those under it, except in a function or a class."""
    yield statement
    if not isinstance(statement, Function | ast.ClassDef):
        for child in ast.iter_child_nodes(statement):
            if isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
                yield from statements_in(child)


def local_names(function: Function | ast.Lambda) -> set[str]:
    names = set(parameters(function)).union(*map(bound_names, _body(function)))
    return names - _declared_names(function)


def _declared_names(function: Function | ast.Lambda) -> set[str]:
    nodes = [node for statement in _body(function) for node in statements_in(statement)]
    return {n for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for n in node.names}


def free_names(node: ast.AST) -> set[str]:
    """Return the names that the node takes from outside itself, now or when it is called."""
    match node:
        case ast.Name(ctx=ast.Load() | ast.Del()):
            return {node.id}
        case ast.Constant():
            return set()
        case ast.Attribute():
            return free_names(node.value)
        case ast.Global() | ast.Nonlocal():
            return set(node.names)
        case ast.AugAssign(target=ast.Name(id=name)):
            return {name} | free_names(node.value)
        case ast.For():
            inner = _free_in([*node.body, *node.orelse]) - bound_names(node.target)
            return inner | free_names(node.iter)
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, Function | ast.Lambda):
        return _free_in(_outside_body(node)) | (_free_in(_body(node)) - local_names(node))
    if isinstance(node, _Comprehension):
        targets = set().union(*(bound_names(loop.target) for loop in node.generators))
        first = node.generators[0]
        others = [child for child in children if child is not first]
        return (_free_in([*others, *first.ifs]) - targets) | free_names(first.iter)
    return _free_in(children)


def _free_in(nodes: Iterable[ast.AST]) -> set[str]:
    return set().union(*map(free_names, nodes))


def _roots(node: ast.AST) -> set[str]:
    """Return the variables whose values the expression is, holds, or is a part of."""
    match node:
        case ast.Name():
            return {node.id}
        case ast.Attribute() | ast.Subscript() | ast.Starred():
            return _roots(node.value)
        case ast.Call(func=ast.Attribute()):
            return _roots(node.func)
        case ast.Call(func=ast.Name(id="enumerate" | "zip" | "list" | "reversed" | "sorted")):
            return set().union(*map(_roots, node.args))
        case ast.List() | ast.Tuple() | ast.Dict() | ast.BoolOp() | ast.IfExp() | ast.keyword():
            return set().union(*map(_roots, ast.iter_child_nodes(node)))
    return set()


class _Changes:
    """Finds the variables whose values a statement may change, itself or through a call."""

    def __init__(self, script: ast.Module) -> None:
        self._functions: dict[str, list[Function]] = defaultdict(list)
        self._aliases: dict[str, set[str]] = defaultdict(set)
        self._by_function: dict[Function, set[str]] = {}
        self._by_name: dict[str, tuple[set[str], bool]] = {}
        for node in ast.walk(script):
            match node:
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    self._functions[node.name].append(node)
                case ast.Assign(value=value) | ast.For(iter=value):
                    for target in getattr(node, "targets", None) or [node.target]:  # type: ignore[union-attr]
                        for name in bound_names(target):
                            self._aliases[name] |= _roots(value)

    def of(self, statement: ast.AST) -> set[str]:
        names = set()
        for node in own_nodes(statement):
            match node:
                case ast.Attribute() | ast.Subscript() if not isinstance(node.ctx, ast.Load):
                    names |= _roots(node)
                case ast.AugAssign():
                    names |= _roots(node.target)
                case ast.Call():
                    names |= self._of_call(node.func, [*node.args, *node.keywords])
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    for decorator in node.decorator_list:
                        names |= self._of_call(decorator, [])
        pending = list(names)
        while pending:
            new = self._aliases[pending.pop()] - names
            names |= new
            pending += new
        return names

    def _of_call(self, callee: ast.expr, arguments: list[ast.AST]) -> set[str]:
        name = getattr(callee, "id", None) or getattr(callee, "attr", "")
        given = set().union(*map(_roots, arguments))
        receiver = _roots(callee) if isinstance(callee, ast.Attribute) else set()
        names = set()
        if name in _CHANGING_METHODS:
            names |= receiver
        if name in ("setattr", "shuffle"):
            names |= given
        outer, changes_arguments = self._of_name(name)
        if changes_arguments:
            names |= given | receiver
        return names | outer

    def _of_name(self, name: str) -> tuple[set[str], bool]:
        """Return the outer variables that functions of this name change, and if also arguments."""
        if name not in self._by_name:
            self._by_name[name] = (set(), False)  # A function may call itself.
            outer: set[str] = set()
            changes_arguments = False
            for function in self._functions.get(name, ()):
                changed = self._of_function(function)
                outer |= changed - local_names(function)
                changes_arguments |= not changed.isdisjoint(parameters(function))
            self._by_name[name] = (outer, changes_arguments)
        return self._by_name[name]

    def _of_function(self, function: Function) -> set[str]:
        if function not in self._by_function:
            self._by_function[function] = set()  # The function may call itself.
            changed = _declared_names(function).union(*map(self.of, function.body))
            for node in function.body:
                if isinstance(node, Function):  # A decorator with arguments acts through this.
                    changed |= self._of_function(node)
            self._by_function[function] = changed
        return self._by_function[function]


def needed_statements(
    script: ast.Module, statements: Sequence[ast.stmt], wanted: Iterable[ast.stmt]
) -> set[ast.stmt]:
    """Return `wanted`, and all of `statements` that give or change a value that those use."""
    changes = _Changes(script)
    needed = set(wanted)
    names = _free_in(needed)
    gives = {each: bound_names(each) | changes.of(each) for each in statements}
    while new := [each for each in statements if each not in needed and gives[each] & names]:
        needed.update(new)
        names |= _free_in(new)
    return needed
