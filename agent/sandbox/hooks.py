"""A visitor's chain as real middleware, whose hooks call into the sandbox."""

import operator
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Annotated, Any, NotRequired

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, AgentState, hook_config
from langchain_core.callbacks import dispatch_custom_event
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from pydantic import BaseModel, ConfigDict

from ..problems import Problem
from .calls import HookCall, ModelCall, NodeCall, ToolCall, counting_calls
from .chain import CHAIN
from .exchange import Exchange, parse_output, refusing_bad_data
from .faults import CodeProblem, Refused, at_line, instead, out_of_time
from .names import HOOKS, NODE_HOOKS, STAND_INS
from .program import Program
from .runtime import RuntimeCalls
from .script import MODEL, read_script
from .stock import build_stock
from .workers import HostFunction, SandboxRun, check_allowed

Middleware = AgentMiddleware[Any, Any, Any]

MAX_HOOKS = 6
MAX_MIDDLEWARE = 10
PRINTED = "threadglass.printed"
"""The name of the custom event that carries a hook's output."""

_LONGEST_NAME = 100
_LONGEST_CHAIN = 50_000
_MAX_FIELDS = 20
_SUMMED = {
    "add int": int,
    "add float": float,
    "add str": str,
    "add list": list,
    "add sequence": list,
}

_MAX_CALL_BACK_SECONDS = 10
# LangGraph runs each step in a context of its own, so this counts for one step.
_call_back_seconds = ContextVar("call_back_seconds", default=0.0)


class _Hook(BaseModel):
    model_config = ConfigDict(defer_build=True)

    entry: int
    line: int | None
    can_jump_to: list[str]


class _Item(BaseModel):
    """One middleware as the sandbox describes it: the visitor's own, or one of LangChain's."""

    model_config = ConfigDict(defer_build=True)

    line: int
    name: str = ""
    fields: dict[str, str] = {}
    hooks: dict[str, _Hook] = {}
    stock: str = ""
    options: Any = None


@dataclass(frozen=True, slots=True)
class _Loaded:
    """A text whose top level has run."""

    program: Program
    interpreter: bytes
    items: list[_Item]
    fields: dict[str, str]
    """The state's own fields, each with its reducer or with nothing."""


def sandboxed_hooks(code: str, model: BaseChatModel | None = None) -> list[Middleware]:
    """Return the code's chain. Without a model, it is only good for checking that it loads."""
    check_allowed()
    loaded = _load(code)
    model = model or _no_model()
    return [_Builder(loaded, item, model).middleware() for item in loaded.items]


@cache
def _no_model() -> BaseChatModel:
    return GenericFakeChatModel(messages=iter(()), profile={"max_input_tokens": 1})


@dataclass(frozen=True, slots=True)
class _Builder:
    loaded: _Loaded
    item: _Item
    model: BaseChatModel

    def middleware(self) -> Middleware:
        item = self.item
        if item.stock:
            try:
                with refusing_bad_data():
                    code = self.loaded.program.text
                    return build_stock(item.stock, item.options, self.model, self._call_back, code)  # type: ignore[no-any-return]
            except Refused as refusal:
                raise at_line(item.line, refusal) from None
        members: dict[str, Any] = {"state_schema": _state_schema(self.loaded.fields)}
        for kind, hook in item.hooks.items():
            members[kind] = self._node(hook) if kind in NODE_HOOKS else self._wrapper(kind, hook)
        return type(item.name, (AgentMiddleware,), members)()  # type: ignore[no-any-return]

    def _node(self, hook: _Hook) -> Any:
        def node(_: Middleware, state: Any, runtime: Any) -> Any:
            call = NodeCall(state, self.loaded.fields)
            return self._run_hook(hook, call, runtime, partial(call.to_update, hook.can_jump_to))

        return hook_config(can_jump_to=hook.can_jump_to)(node)  # type: ignore[arg-type]

    def _wrapper(self, kind: str, hook: _Hook) -> Any:
        def wrapper(_: Middleware, request: Any, handler: Any) -> Any:
            make_call = ModelCall if kind == "wrap_model_call" else ToolCall
            call = make_call(request, self.loaded.fields, handler)
            return self._run_hook(
                hook, call, request.runtime, call.to_response, handler=call.handler
            )

        return wrapper

    def _run_hook(
        self,
        hook: _Hook,
        call: HookCall,
        runtime: Any,
        convert: Callable[[Any], Any],
        **host: HostFunction,
    ) -> Any:
        host |= RuntimeCalls(runtime).functions()
        host["model"] = partial(call.ask_model, self.model)
        with counting_calls():
            return self._run(hook.entry, hook.line, call.exchange, call.data, convert, **host)

    def _call_back(self, entry: int, argument: Any, check: Callable[[Any], Any]) -> Any:
        """Run a function that the code gave to LangChain's middleware, such as a detector."""

        def convert(value: Any) -> Any:
            with refusing_bad_data():
                return check(value)

        # LangChain may call it for every message, and each call has the sandbox's time anew.
        if _call_back_seconds.get() > _MAX_CALL_BACK_SECONDS:
            raise at_line(self.item.line, out_of_time())
        exchange, started = Exchange(), time.monotonic()
        result = self._run(entry, None, exchange, exchange.write(argument=argument), convert)
        _call_back_seconds.set(_call_back_seconds.get() + time.monotonic() - started)
        return result

    def _run(
        self,
        entry: int,
        line: int | None,
        exchange: Exchange,
        data: str,
        convert: Callable[[Any], Any],
        **host: HostFunction,
    ) -> Any:
        """Run one of the code's functions on `data`, and return what `convert` has checked."""
        host |= exchange.functions()
        run = SandboxRun(self.loaded.program, line or self.item.line, data, **host)
        try:
            return run.call(
                self.loaded.interpreter, entry, lambda text: convert(exchange.read(text))
            )
        finally:
            if run.printed:
                with suppress(RuntimeError):  # Outside a graph, nobody listens.
                    dispatch_custom_event(PRINTED, (self.item.name or self.item.stock, run.printed))


def _state_schema(fields: dict[str, str]) -> Any:
    if not fields:
        return AgentState
    kinds: dict[str, Any] = {
        name: Annotated[_SUMMED[reducer], operator.add] if reducer else NotRequired[Any]
        for name, reducer in fields.items()
    }
    members = {"__annotations__": kinds, "__module__": __name__}
    return type(AgentState)("State", (AgentState,), members)  # type: ignore[misc]


@lru_cache(maxsize=128)
def _load(text: str) -> _Loaded:
    """Run the code's top level in the sandbox, and keep the interpreter for the hooks' calls."""
    script = read_script(text)
    start = f"{CHAIN} = []"
    if script.uses_model:
        start += f"; {MODEL} = {STAND_INS}['BaseChatModel']()"
    run = SandboxRun(script.program, script.agent_line or 1, "", **Exchange().functions())
    items = run.load(start, f"{STAND_INS}['_describe_chain']({CHAIN})", _read_items, keep=True)
    if len(items) > MAX_MIDDLEWARE:
        cause = Problem("The chain can have at most {limit} middlewares.", limit=MAX_MIDDLEWARE)
        raise at_line(items[MAX_MIDDLEWARE].line, cause)
    lines = [hook.line or item.line for item in items for hook in item.hooks.values()]
    if len(lines) > MAX_HOOKS:
        cause = CodeProblem("The code can have at most {limit} hooks.", limit=MAX_HOOKS)
        raise at_line(lines[MAX_HOOKS], cause)
    if not script.agent_line and not lines and not any(item.stock for item in items):
        cause = Problem(
            "The class has no hook. Name its method one of: {names}.", names=", ".join(HOOKS)
        )
        raise at_line(items[0].line if items else 1, cause)
    fields: dict[str, str] = {}
    for item in items:
        if not item.stock:
            _check_item(item)
        fields |= {
            name: r for name, r in item.fields.items() if name not in AgentState.__annotations__
        }
    loaded = _Loaded(script.program, run.interpreter, items, fields)
    if fields:
        _check_state(loaded)
    return loaded


def _check_state(loaded: _Loaded) -> None:
    """Try the state's fields now. LangGraph and its middleware keep some names for themselves."""
    schemas = [
        _Builder(loaded, item, _no_model()).middleware().state_schema for item in loaded.items
    ]
    holders = [
        type(f"Holder{at}", (AgentMiddleware,), {"state_schema": schema})()
        for at, schema in enumerate(schemas)
    ]
    try:
        with refusing_bad_data():
            create_agent(_no_model(), middleware=holders)
    except Refused as refusal:
        raise at_line(next(item.line for item in loaded.items if item.fields), refusal) from None


def _read_items(text: str) -> list[_Item]:
    if len(text) > _LONGEST_CHAIN:
        raise Refused("It returned too much data.")
    items = []
    with refusing_bad_data():
        for line, described in parse_output(text):
            if described is None:
                cause = Problem(
                    "This is not middleware. Put a decorator such as @before_model above a"
                    " function, or call a class: MyMiddleware()."
                )
                raise at_line(int(line), cause)
            items.append(_Item(line=line, **described))
    return items


def _check_item(item: _Item) -> None:
    is_plain = item.name.replace("-", "_").replace(" ", "_").isidentifier()
    if not is_plain or len(item.name) > _LONGEST_NAME:
        raise at_line(item.line, instead(f"name={item.name[:_LONGEST_NAME]!r}", 'name="my_hook"'))
    for kind, hook in item.hooks.items():
        # A jump back could loop, and store the whole history each time round.
        if hook.can_jump_to not in ([], ["end"]) or kind not in HOOKS:
            cause = instead(f"can_jump_to={hook.can_jump_to}", 'can_jump_to=["end"]')
            raise at_line(hook.line or item.line, cause)
    for at, (name, reducer) in enumerate(item.fields.items()):
        if at >= _MAX_FIELDS or not name.isidentifier() or name.startswith("__"):
            cause = Problem(
                "The state can have {limit} fields with plain names.", limit=_MAX_FIELDS
            )
            raise at_line(item.line, cause)
        is_known = reducer.startswith("add_messages ") if name == "messages" else reducer in _SUMMED
        if reducer and not is_known:
            wanted = "add_messages" if name == "messages" else "operator.add"
            given = reducer.rpartition(" ")[0]
            raise at_line(
                item.line, instead(f"{name}: Annotated[..., {given}]", f"Annotated[list, {wanted}]")
            )
