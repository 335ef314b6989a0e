"""Rewriting Python so that Monty runs it as Python would, or else refuses it."""

import ast
from typing import Any

from ..problems import Problem
from .chain import CHAIN
from .faults import at_line, instead, not_kept
from .names import EXTRAS, NODE_HOOKS, STAND_INS, rewritten_import
from .needs import Function, free_names, local_names, parameters
from .source import code_at
from .survey import Survey

_BUILTINS = [
    "callable",
    "classmethod",
    "enumerate",
    "getattr",
    "hasattr",
    "property",
    "reversed",
    "setattr",
    "staticmethod",
    "zip",
]
_ITERATING = ("enumerate", "filter", "iter", "list", "map", "tuple", "zip", "extend")
_IGNORED_METHODS = [
    "__bool__",
    "__len__",
    "__getattr__",
    "__getattribute__",
    "__setattr__",
    "__get__",
    "__set__",
    "__missing__",
]


def rewrite(tree: ast.Module, survey: Survey) -> dict[str, Problem]:
    """Change the tree in place. Return why each name that it leaves undefined cannot be used."""
    rewriter = _Rewriter(survey)
    rewriter.visit(tree)
    start = f"{STAND_INS}['_start_loading']({sorted(survey.attributes)}, {survey.asked})"
    tree.body[:0] = code_at(1, start)
    ast.fix_missing_locations(tree)
    return rewriter.lacking


def _stand_in(name: str, *arguments: ast.expr | str | int) -> ast.Call:
    function = ast.Subscript(ast.Name(STAND_INS, ast.Load()), ast.Constant(name), ast.Load())
    values = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
    return ast.Call(function, values, [])


def _lambda(body: ast.expr, *names: str) -> ast.Lambda:
    return ast.Lambda(
        ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, []), body
    )


def _holds(node: ast.AST, *kinds: type[ast.AST]) -> bool:
    return any(isinstance(part, kinds) for part in ast.walk(node))


def _expression(text: str) -> ast.expr:
    return code_at(1, text)[0].value  # type: ignore[attr-defined, no-any-return]


class _Rewriter(ast.NodeTransformer):
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self.lacking: dict[str, Problem] = {}
        self._methods: list[tuple[str, str]] = []
        """The class and the name of `self`, for each method that the visit is in."""
        self._scopes: list[set[str]] = []
        """The local names of each function that the visit is in."""

    def visit(self, node: ast.AST) -> Any:
        _check_supported(node)
        match node:
            case ast.Import() | ast.ImportFrom():
                statements = [rewritten_import(node, a, self.lacking) for a in node.names]
                return code_at(node.lineno, "\n".join(statements))
            case ast.Name(id=name) if name in _BUILTINS and self._survey.is_built_in(name):
                return ast.copy_location(_stand_in(name).func, node)
            case ast.ClassDef():
                return self._class(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
                return self._function(node)
            case ast.Call():
                return ast.copy_location(self._call(node), node)
            case ast.Attribute(value=ast.Call(func=ast.Name(id="super"))) if self._methods:
                owner, instance = (ast.Name(name, ast.Load()) for name in self._methods[-1])
                return _stand_in("_super", owner, instance, node.attr)
            case ast.Attribute(value=ast.Name(id="str"), attr=name) if name != "maketrans":
                return _expression(f"lambda text, *args: text.{name}(*args)")
            case ast.Attribute(value=ast.Name(id=module)) if f"{module}.{node.attr}" in EXTRAS:
                return _expression(f"{STAND_INS}['_extras'][{node.attr!r}]")
            case ast.MatchClass():
                for name in node.kwd_attrs:
                    if name in self._survey.computed and name != "name":
                        raise at_line(node.lineno, instead(f"case ...({name}=...)", "if"))
            case ast.For() | ast.comprehension() if self._survey.has_sets:
                node.iter = _stand_in("_in_order", node.iter)
            case ast.Starred(ctx=ast.Load()) if self._survey.has_sets:
                node.value = _stand_in("_in_order", node.value)
            case ast.Attribute(ctx=ast.Load()) if node.attr in self._survey.computed:
                return _stand_in("getattr", self.visit(node.value), node.attr)
            # Monty crashes on a closure in a slice's bound.
            case ast.Slice() if _holds(node, ast.Lambda, ast.GeneratorExp):
                bounds = [
                    each or ast.Constant(None) for each in (node.lower, node.upper, node.step)
                ]
                return _stand_in("_slice", *map(self.visit, bounds))
            case ast.GeneratorExp():
                return self._lazy_generator(node)
            case ast.Delete():
                return [self.visit(each) for target in node.targets for each in _deleting(target)]
            case ast.Try():
                self.generic_visit(node)
                line = node.body[0].lineno if len(node.body) == 1 else node.lineno
                for handler in node.handlers:
                    _let_limits_through(handler, line)
                return node
        return self.generic_visit(node)

    def _class(self, node: ast.ClassDef) -> ast.stmt:
        for base in map(ast.unparse, node.bases):
            if base.endswith(("Error", "Exception")):
                cause = instead(f"class {node.name}({base})", 'raise ValueError("...")')
                self.lacking[node.name] = cause
                return ast.copy_location(ast.Pass(), node)
            if base == "NamedTuple":
                raise at_line(node.lineno, instead(base, "@dataclass"))
            if base.endswith("Middleware") and base not in (
                *self._survey.variables,
                "AgentMiddleware",
            ):
                raise at_line(
                    node.lineno,
                    instead(f"class {node.name}({base})", f"class {node.name}(AgentMiddleware)"),
                )
        node.keywords = []
        node.bases = [base for base in node.bases if ast.unparse(base) not in ("ABC", "Protocol")]
        members, node.body = node.body, []
        for member in members:
            if isinstance(member, Function):
                node.body += self._method(node.name, member)
            elif isinstance(member, ast.AnnAssign):
                node.body.append(self.visit(_field(member)))
            else:
                node.body.append(self.visit(member))
        return node

    def _method(self, owner: str, method: Function) -> list[ast.stmt]:
        """Monty has no decorators on methods, so each becomes an assignment after the method."""
        if method.name in _IGNORED_METHODS:
            raise at_line(
                method.lineno, instead(f"def {method.name}", f"def {method.name.strip('_')}")
            )
        is_node = method.name in NODE_HOOKS or method.name[1:] in NODE_HOOKS
        # LangGraph passes `runtime` only if it is named.
        if is_node and len(parameters(method)) == 2:
            method.args.args.append(ast.arg(f"{STAND_INS}_runtime"))
            method.args.defaults.append(ast.Constant(None))
        self._methods.append((owner, next(iter(parameters(method)), "None")))
        self._function(method)
        self._methods.pop()
        value: ast.expr = ast.Name(method.name, ast.Load())
        while method.decorator_list:
            value = ast.Call(method.decorator_list.pop(), [value], [])
        assignment = ast.Assign([ast.Name(method.name, ast.Store())], value)
        return [method, ast.copy_location(assignment, method)]

    def _function(self, node: Function | ast.Lambda) -> ast.AST:
        """Make the function known to the stand-ins, with the values that it keeps between calls."""
        # A variable from further out has been noted with the function around this one.
        variables_around = self._scopes[-1] if self._scopes else self._survey.variables
        body = [node.body] if isinstance(node, ast.Lambda) else node.body
        used = set().union(*map(free_names, body)) - local_names(node)
        outer = sorted(used & variables_around & self._survey.variables)
        readers = [_lambda(ast.Name(name, ast.Load())) for name in outer]
        variables = ast.Dict([ast.Constant(name) for name in outer], list(readers))
        self._scopes.append(local_names(node))
        self.generic_visit(node)
        self._scopes.pop()
        args = node.args
        names = [arg.arg for arg in (*args.posonlyargs, *args.args)]
        for at, default in enumerate(args.defaults, -len(args.defaults)):
            args.defaults[at] = _stand_in("_kept", names[at], default)
        for at, keyword in enumerate(args.kw_defaults):
            args.kw_defaults[at] = keyword and _stand_in("_kept", args.kwonlyargs[at].arg, keyword)
        noting = _stand_in(
            "_defined", node.lineno, isinstance(node, ast.AsyncFunctionDef), variables
        )
        if isinstance(node, ast.Lambda):
            return ast.Call(noting, [node], [])
        node.decorator_list.append(noting)
        return node

    def _call(self, node: ast.Call) -> ast.expr:
        for keyword in node.keywords:
            name = getattr(keyword.value, "id", "")
            if keyword.arg == "token_counter" and name in self._survey.message_counters:
                keyword.value = _expression(f"lambda each: sum(map({name}, each))")
        match node:
            case ast.Call(
                func=ast.Attribute(value=ast.Name(id=name), attr=method), args=[items]
            ) if name == CHAIN:
                item = ast.Name("item", ast.Store())
                values = ast.List([items], ast.Load()) if method == "append" else items
                loop = ast.comprehension(item, self.visit(values), [], 0)
                added = ast.ListComp(_expression(f"({node.lineno}, item)"), [loop])
                return ast.Call(_expression(f"{CHAIN}.extend"), [added], [])
            case ast.Call(func=ast.Attribute(attr="text", value=owner), args=[], keywords=[]):
                return _stand_in("_call_text", self.visit(owner))
            case ast.Call(func=ast.Name(id="cast"), args=[_, value]):
                return self.visit(value)  # type: ignore[no-any-return]
            case ast.Call(func=ast.Attribute(attr="getenv" | "get"), args=[_, default]) if (
                ast.unparse(node.func) in ("os.getenv", "os.environ.get")
            ):
                return self.visit(default)  # type: ignore[no-any-return]
            case ast.Call(func=ast.Name(id=name)) if name in self._survey.dict_classes:
                node.func = ast.Name("dict", ast.Load())
            case ast.Call(func=ast.Name(id="dataclass")):
                node.keywords = [each for each in node.keywords if each.arg != "slots"]
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if (
                name in _ITERATING and self._survey.has_sets
            ):
                node.args = [
                    each if isinstance(each, ast.Starred) else _stand_in("_in_order", each)
                    for each in node.args
                ]
        self.generic_visit(node)
        return node

    def _lazy_generator(self, node: ast.GeneratorExp) -> ast.expr:
        """Make a generator expression lazy. Monty would compute all of it at once.

        `(f(x) for x in items)` becomes `lazily(lambda _item: [f(x) for x in [_item]], items)`.
        """
        self.generic_visit(node)
        # A lambda would bind the name of `:=` in its own scope, and could not hold an `await`.
        if _holds(node, ast.NamedExpr, ast.Await):
            return ast.Call(ast.Name("iter", ast.Load()), [node], [])
        first_loop = node.generators[0]
        items, first_loop.iter = first_loop.iter, _expression("[_item]")
        return _stand_in(
            "_lazily", _lambda(ast.ListComp(node.elt, node.generators), "_item"), items
        )


def _check_supported(node: ast.AST) -> None:
    match node:
        case ast.Yield() | ast.YieldFrom():
            raise at_line(node.lineno, instead("yield", "return [...]"))
        case ast.Attribute(attr="seed", value=ast.Name(id="random")):
            raise at_line(node.lineno, not_kept("random.seed"))


def _let_limits_through(handler: ast.ExceptHandler, line: int) -> None:
    """Keep an `except` from hiding what the sandbox lacks. Monty forgets that error's own line."""
    handler.type = handler.type or ast.Name("BaseException", ast.Load())
    handler.name = handler.name or f"{STAND_INS}_error"
    handler.body[:0] = code_at(line, f"if {STAND_INS}['_is_limit']({handler.name}): raise")


def _deleting(target: ast.expr) -> list[ast.stmt]:
    """Return statements that do what `del` does, which Monty lacks."""
    match target:
        case ast.Name():
            text = f"{target.id} = None"
        case ast.Subscript(slice=ast.Slice(step=None)):
            text = f"{ast.unparse(target)} = []"
        case ast.Subscript(slice=key) if not isinstance(key, ast.Slice):
            text = f"({ast.unparse(target.value)}).pop({ast.unparse(key)})"
        case _:
            shown = ast.unparse(target)
            raise at_line(target.lineno, instead(f"del {shown}", f"{shown} = ..."))
    return code_at(target.lineno, text)


def _field(member: ast.AnnAssign) -> ast.stmt:
    """Give a class's field its reducer in place of its annotation, as `add list` or nothing."""
    if member.value and "ClassVar" in ast.unparse(member.annotation):
        return ast.copy_location(ast.Assign([member.target], member.value), member)
    reducer = ""
    for node in ast.walk(member.annotation):
        match node:
            case ast.Subscript(value=ast.Name(id="Annotated"), slice=ast.Tuple([kind, *_, last])):
                name = ast.unparse(last).removeprefix("operator.")
                if not (isinstance(last, ast.Constant) or name.startswith(("Omit", "Private"))):
                    base = ast.unparse(kind).removeprefix("NotRequired[").partition("[")[0]
                    reducer = f"{name} {base.lower()}"
    member.annotation = ast.Constant(reducer)
    return member
