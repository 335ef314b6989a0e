"""Finding a script's chain: the middleware that it gives an agent, or else all that it defines."""

import ast
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from ..problems import Problem
from .blocks import flattened, passed_arguments, required_parameters
from .faults import CodeProblem, at_line
from .names import DECORATORS
from .needs import Function, bound_names, own_nodes, parameters, statements_in
from .source import code_at

CHAIN = "pasted_chain"

_AGENTS = ("create_agent", "create_react_agent")
_OLD_HOOKS = {"pre_model_hook": "before_model", "post_model_hook": "after_model"}
# These give the functions of the older `create_react_agent` their meaning today.
_AS_NODE = """
from langchain.agents.middleware import {hook}
{chain}.append({hook}(name={name!r})(lambda state, runtime: {function}(state)))
"""
_AS_WRAPPER = """
from langchain.agents.middleware import wrap_model_call
{chain}.append(wrap_model_call(name={name!r})(lambda request, handler: handler(request.override(
    messages=({function}(request.state) or {{}}).get("llm_input_messages") or request.messages
))))
"""


@dataclass
class _Block:
    """The top level, or a function on the way from there to the agent."""

    statements: list[ast.stmt]
    name: str = ""
    call: ast.Call | None = None
    """Our call of the function, which is still without its arguments."""
    arguments: list[ast.stmt] = field(default_factory=list)
    """What the script passes to the function, as assignments among the statements."""


@dataclass
class Chain:
    blocks: list[_Block]
    """The top level comes last."""
    wanted: list[ast.stmt]
    """Our statements, which add to `CHAIN` or lead there."""
    agent_line: int | None = None
    model: str | None = None
    """The variable that the agent takes as its model."""
    functions: Sequence[str] = ()
    """The names of the hooks, if the chain is nothing but decorated functions."""
    bare_function: str | None = None

    def assembled(self, needed: Container[ast.stmt]) -> list[ast.stmt]:
        """Return the top level, with only the needed statements in it and in each function."""
        functions: list[ast.stmt] = []
        for block in self.blocks[:-1]:
            assert block.call
            for argument in block.arguments:
                if argument in needed and isinstance(argument, ast.Assign):
                    (name,) = bound_names(argument.targets[0])
                    block.call.keywords.append(ast.keyword(name, argument.value))
            names = ", ".join(str(keyword.arg) for keyword in block.call.keywords)
            (function,) = code_at(block.call.lineno, f"def {block.name}({names}): pass")
            assert isinstance(function, ast.FunctionDef)
            function.body = [
                each
                for each in block.statements
                if (each in needed or isinstance(each, ast.Global)) and each not in block.arguments
            ]
            function.body = function.body or [ast.Pass()]
            functions.append(function)
        return functions + [each for each in self.blocks[-1].statements if each in needed]


def find_chain(tree: ast.Module) -> Chain:
    return _Finder(tree).chain()


class _Finder:
    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        nodes = list(ast.walk(tree))
        self._parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self._imported = {n.asname: n.name for n in nodes if isinstance(n, ast.alias) and n.asname}
        self._functions = {node.name: node for node in nodes if isinstance(node, Function)}
        self._dataclasses = {
            n.name for n in nodes if isinstance(n, ast.ClassDef) and n.decorator_list
        }
        self._classes = {node.name for node in nodes if isinstance(node, ast.ClassDef)}
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        self._calls = sorted(calls, key=lambda call: (call.lineno, call.col_offset))

    def chain(self) -> Chain:
        agents = [
            call
            for call in self._calls
            if self._name(call.func) in _AGENTS and self._name(call.func) not in self._functions
        ]
        with_hooks = [
            a for a in agents if any(k.arg in ("middleware", *_OLD_HOOKS) for k in a.keywords)
        ]
        if with_hooks:
            return self._of_agent(with_hooks[-1])
        if agents:
            cause = Problem("This agent has no middleware. Give it middleware=[...].")
            raise at_line(agents[-1].lineno, cause)
        return self._of_definitions()

    def _name(self, node: ast.AST) -> str:
        """Return the name that an expression calls or stands for, as its module has it."""
        match node:
            case ast.Name():
                return self._imported.get(node.id, node.id)
            case ast.Attribute():
                return node.attr
            case ast.Call():
                return self._name(node.func)
        return ""

    def _of_agent(self, agent: ast.Call) -> Chain:
        options = {keyword.arg: keyword.value for keyword in agent.keywords}
        adding = list(_adding(options["middleware"])) if "middleware" in options else []
        for name in _OLD_HOOKS:
            if name in options:
                adding += self._old_hook(name, options[name])
        schemas = {
            name: self._name(options[name])
            for name, known in (
                ("state_schema", self._classes),
                ("context_schema", self._dataclasses),
            )
            if name in options and self._name(options[name]) in known
        }
        if schemas:
            fields = ", ".join(f"{name!r}: {schema}" for name, schema in schemas.items())
            holder = f'type("Schemas", (AgentMiddleware,), {{{fields}}})()'
            adding += code_at(agent.lineno, f"{CHAIN}.append({holder})")
        model = agent.args[0] if agent.args else options.get("model")
        chain = Chain([], [], agent.lineno, getattr(model, "id", None))
        self._follow(agent, adding, chain)
        return chain

    def _follow(self, site: ast.Call | None, ours: list[ast.stmt], chain: Chain) -> None:
        """Put our statements in the place of a call, and go on outwards to the top level."""
        chain.wanted += ours
        path = list(self._ancestors(site)) if site else []
        function = next((node for node in path if isinstance(node, Function)), None)
        if function is None:
            statements = list(flattened(self._tree.body, path, ours))
            chain.blocks.append(_Block(statements if site else [*statements, *ours]))
            return
        name = f"run_{function.name}_{len(chain.blocks)}"
        (calling,) = code_at(function.lineno, f"{name}()")
        block = _Block(list(flattened(function.body, path, ours)), name, calling.value)  # type: ignore[attr-defined]
        owner = self._parents[function]
        is_method = isinstance(owner, ast.ClassDef)
        callee = owner.name if is_method and function.name == "__init__" else function.name  # type: ignore[attr-defined]
        self._calls = [call for call in self._calls if function not in self._ancestors(call)]
        caller = next((c for c in reversed(self._calls) if self._name(c.func) == callee), None)
        block.arguments, defaults = passed_arguments(function, caller, skipped=int(is_method))
        block.statements[:0] = [*block.arguments, *defaults]
        chain.blocks.append(block)
        self._follow(caller, [calling], chain)

    def _ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def _old_hook(self, name: str, value: ast.expr) -> list[ast.stmt]:
        function = self._functions.get(self._name(value), value)
        strings = {node.value for node in ast.walk(function) if isinstance(node, ast.Constant)}
        keys = {
            getattr(key, "value", None)
            for node in ast.walk(function)
            if isinstance(node, ast.Dict)
            for key in node.keys
        }
        is_wrapper = "llm_input_messages" in strings
        is_odd = isinstance(function, Function) and len(parameters(function)) != 1
        if is_odd or (
            is_wrapper and ("messages" in keys or isinstance(function, ast.AsyncFunctionDef))
        ):
            cause = Problem(
                "Write this as one of two kinds of hook. To change what is stored: {stored}."
                " To change only what is sent: {sent}.",
                stored='@before_model def trim(state, runtime): return {"messages": [...]}',
                sent="@wrap_model_call def trim(request, handler):"
                " return handler(request.override(messages=[...]))",
            )
            raise at_line(function.lineno, cause)
        text = (_AS_WRAPPER if is_wrapper else _AS_NODE).format(
            chain=CHAIN,
            hook=_OLD_HOOKS[name],
            name=getattr(value, "id", name),
            function=f"({ast.unparse(value)})",
        )
        return code_at(function.lineno, text)

    def _of_definitions(self) -> Chain:
        """Take the last list of middleware, or else each middleware in the order written."""
        statements = list(flattened(self._tree.body, [], []))
        makers = {*DECORATORS, "AgentMiddleware"}
        found: dict[str, ast.stmt] = {}
        """The hooks, and the classes and factories that nothing has used yet."""
        listed = None
        for statement in (node for each in statements for node in statements_in(each)):
            value = getattr(statement, "value", None)
            if self._is_hook(statement) and isinstance(statement, Function):
                if statement.name in found:
                    cause = Problem("An earlier hook has this name. Give each its own name.")
                    raise at_line(statement.lineno, cause)
                found[statement.name] = statement
            elif isinstance(statement, Function | ast.ClassDef):
                if used := self._makers_in(statement, makers):
                    found = {name: each for name, each in found.items() if name not in used}
                    makers.add(statement.name)
                    found[statement.name] = statement
            elif isinstance(value, ast.List | ast.Tuple) and isinstance(statement, ast.Assign):
                if any(self._name(i) in found or self._makes(i, makers) for i in value.elts):
                    listed = statement.targets[0]
            elif value and self._makes(value, makers):
                found.pop(self._name(value), None)
                found[next(iter(bound_names(statement)), str(statement.lineno))] = statement

        if listed:
            ours = list(_adding(listed))
            return Chain([_Block([*statements, *ours])], ours)
        if not found:
            return self._of_bare_function(statements)
        ours = [each for name, statement in found.items() for each in _building(name, statement)]
        functions = list(found) if all(map(self._is_hook, found.values())) else []
        return Chain([_Block([*statements, *ours])], ours, functions=functions)

    def _is_hook(self, node: ast.AST) -> bool:
        decorators = node.decorator_list if isinstance(node, Function) else []
        return any(self._name(decorator) in DECORATORS for decorator in decorators)

    def _makes(self, node: ast.AST, makers: Container[str]) -> bool:
        name = self._name(node)
        is_imported = name.endswith("Middleware") and name not in self._classes
        return isinstance(node, ast.Call) and (name in makers or is_imported)

    def _makers_in(self, definition: Function | ast.ClassDef, makers: Container[str]) -> set[str]:
        """Return the middleware that a class extends, or that a factory returns."""
        if isinstance(definition, ast.ClassDef):
            names = set(map(self._name, definition.bases))
            return {name for name in names if name in makers or name.endswith("Middleware")}
        nodes = [node for statement in definition.body for node in own_nodes(statement)]
        inner = {n.name for n in nodes if self._is_hook(n) or isinstance(n, ast.ClassDef)}  # type: ignore[attr-defined]
        values = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
        return {self._name(v) for v in values if self._makes(v, makers) or self._name(v) in inner}

    def _of_bare_function(self, statements: list[ast.stmt]) -> Chain:
        """Take a function of the state alone, which is how hooks were written before middleware."""
        functions = [each for each in statements if isinstance(each, Function)]
        named = [function for function in functions if function.name in _OLD_HOOKS]
        of_state = [function for function in functions if parameters(function) == ["state"]]
        # In a graph of the script's own, such a function is a node, and could stand anywhere.
        if len(of_state) > 1 or any(self._name(call) == "StateGraph" for call in self._calls):
            of_state = []
        ours = []
        for function in named or of_state:
            kind = function.name if named else "pre_model_hook"
            ours += self._old_hook(kind, ast.Name(function.name, ast.Load()))
        if ours:
            bare = None if named else of_state[0].name
            return Chain([_Block([*statements, *ours])], ours, bare_function=bare)
        cause = CodeProblem(
            "The code has no hook. Put @before_model, @after_model or @wrap_model_call above a"
            " function."
        )
        raise at_line(functions[-1].lineno if functions else 1, cause)


def _adding(middleware: ast.expr) -> Iterator[ast.stmt]:
    """Yield statements that add a list to the chain. An item that is written out keeps its line."""
    is_written_out = isinstance(middleware, ast.List | ast.Tuple)
    for item in middleware.elts if is_written_out else [middleware]:  # type: ignore[attr-defined]
        if isinstance(item, ast.Starred):
            yield from _adding(item.value)
        elif not (isinstance(item, ast.Constant) and item.value in (None, ...)):
            method = "append" if is_written_out else "extend"
            yield from code_at(item.lineno, f"{CHAIN}.{method}({ast.unparse(item)})")


def _building(name: str, statement: ast.stmt) -> list[ast.stmt]:
    """Return statements that add a hook to the chain, or what a class or a factory makes."""
    expression = name
    if isinstance(statement, ast.Expr):
        expression = ast.unparse(statement.value)
    elif isinstance(statement, ast.ClassDef) or (
        isinstance(statement, Function) and not statement.decorator_list
    ):
        expression = f"{name}()"
        if required := required_parameters(statement):
            cause = Problem(
                "{name} needs arguments. Add a last line such as {example}.",
                name=name,
                example=f"middleware = [{name}({', '.join(f'{each}=...' for each in required)})]",
            )
            raise at_line(statement.lineno, cause)
    return code_at(statement.lineno, f"{CHAIN}.append({expression})")
