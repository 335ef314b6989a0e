"""Opening the blocks and the functions that a script's agent is inside."""

import ast
from collections.abc import Iterator

from .needs import Function, parameters
from .source import code_at


def flattened(
    body: list[ast.stmt], path: list[ast.AST], ours: list[ast.stmt]
) -> Iterator[ast.stmt]:
    """Yield the statements, with `ours` in the place of the one that `path` leads into.

    A block on the path is opened, and so is the one under `if __name__ == "__main__"`.
    """
    for statement in body:
        if statement in path:
            yield from _opened(statement, path, ours)
        elif isinstance(statement, ast.If) and "__name__ ==" in ast.unparse(statement.test):
            yield from flattened(statement.body, path, ours)
        else:
            yield statement


def _opened(statement: ast.stmt, path: list[ast.AST], ours: list[ast.stmt]) -> Iterator[ast.stmt]:
    inner = next(
        (n for n in reversed(path[: path.index(statement)]) if isinstance(n, ast.stmt)), None
    )
    if inner is None:
        yield from ours
        return
    if isinstance(statement, ast.For):  # The last agent counts, as it does among several.
        target, items = ast.unparse(statement.target), ast.unparse(statement.iter)
        yield from code_at(statement.lineno, f"{target} = list({items})[-1]")
    owner = path[path.index(inner) + 1]
    blocks = (value for _, value in ast.iter_fields(owner) if isinstance(value, list))
    yield from flattened(next(block for block in blocks if inner in block), path, ours)


def _defaults(function: Function) -> dict[str, ast.expr]:
    args = function.args
    positional = zip(
        reversed([*args.posonlyargs, *args.args]), reversed(args.defaults), strict=False
    )
    pairs = [*positional, *zip(args.kwonlyargs, args.kw_defaults, strict=True)]
    return {arg.arg: value for arg, value in pairs if value}


def passed_arguments(
    function: Function, call: ast.Call | None, skipped: int
) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Return assignments of what a call passes to a function, and of the defaults that are left."""
    given: dict[str, ast.expr] = {}
    if call:
        has_star = any(isinstance(argument, ast.Starred) for argument in call.args)
        if has_star or not all(keyword.arg for keyword in call.keywords):
            return [], []  # A parameter that the chain needs will be reported as not defined.
        given = dict(zip(parameters(function)[skipped:], call.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    left = {name: value for name, value in _defaults(function).items() if name not in given}
    return _assignments(given), _assignments(left)


def _assignments(values: dict[str, ast.expr]) -> list[ast.stmt]:
    return [code_at(v.lineno, f"{name} = {ast.unparse(v)}")[0] for name, v in values.items()]


def required_parameters(maker: Function | ast.ClassDef) -> list[str]:
    """Return the parameters without a default."""
    if isinstance(maker, ast.ClassDef):
        for method in maker.body:
            if isinstance(method, Function) and method.name == "__init__":
                return required_parameters(method)[1:]
        fields = [each for each in maker.body if isinstance(each, ast.AnnAssign) and not each.value]
        return [ast.unparse(each.target) for each in fields if maker.decorator_list]
    args = maker.args
    names = [arg.arg for arg in (*args.posonlyargs, *args.args, *args.kwonlyargs)]
    defaults = _defaults(maker)
    return [name for name in names if name not in defaults]
