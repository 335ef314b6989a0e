"""A visitor's decorated functions as real middleware, whose hooks call into the sandbox."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count
from typing import Any, TypeVar

from langchain.agents import middleware
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.callbacks import dispatch_custom_event
from langchain_core.messages import AIMessage, RemoveMessage, SystemMessage
from langgraph.graph import add_messages

from .exchange import Exchange, check_growth, parse_output, refusing_bad_data
from .faults import CodeProblem, Refused, at_line, unsupported
from .runtime import RuntimeCalls
from .source import PreparedCode, prepare
from .workers import HostFunction, SandboxRun, check_allowed

T = TypeVar("T")

MAX_HOOKS = 6
MAX_MODEL_CALLS = 3
PRINTED = "threadglass.printed"
"""The name of the custom event that carries a hook's output."""

_NODE_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")
_LONGEST_NAME = 100

# Nested wrappers count their repeated calls of `handler` together, or their limits would multiply.
_retries: ContextVar[Iterator[int] | None] = ContextVar("retries", default=None)


def sandboxed_hooks(code: str) -> list[AgentMiddleware[Any, Any, Any]]:
    """Return a middleware for each hook, in the order in which the hooks are written."""
    check_allowed()
    return [hook.as_middleware() for hook in _load_hooks(code)]


def hook_functions(code: str) -> list[tuple[str, str]]:
    """Return each hook's name as middleware, and the name of its function."""
    return [(hook.name, hook.function) for hook in _load_hooks(code)]


@dataclass(frozen=True, slots=True)
class _SandboxedHook:
    code: PreparedCode
    function: str
    decorator: str
    name: str
    can_jump_to: list[Any]

    @property
    def line(self) -> int:
        return self.code.functions[self.function]

    def as_middleware(self) -> AgentMiddleware[Any, Any, Any]:
        if self.decorator not in _NODE_HOOKS:
            return middleware.wrap_model_call(name=self.name)(self._run_wrapper)
        decorate = getattr(middleware, self.decorator)(name=self.name, can_jump_to=self.can_jump_to)
        return decorate(self._run_node)  # type: ignore[no-any-return]

    def _run_node(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        stored = state["messages"]
        exchange = Exchange(stored)
        data = exchange.write(stored=stored)
        return self._run(exchange, data, runtime, partial(self._to_update, exchange, stored))

    def _to_update(self, exchange: Exchange, stored: Any, update: Any) -> dict[str, Any] | None:
        """Check what a node's hook returned, and return it with LangChain's messages."""
        if update is None:
            return None
        if not isinstance(update, dict) or update.keys() - {"messages", "jump_to"}:
            raise Refused("A hook returns None, or {shape}.", shape='{"messages": [...]}')
        if update.get("jump_to") not in (None, *self.can_jump_to):
            raise Refused('To jump, give the decorator can_jump_to=["end"].')
        if "messages" in update:
            update["messages"] = exchange.messages(update["messages"])
            # Try the reducer now. LangGraph would store a write that it refuses, and fail again.
            with refusing_bad_data():
                merged: Any = add_messages(stored, update["messages"])
                check_growth(stored, merged)
        return update

    def _run_wrapper(self, request: ModelRequest[Any], handler: Any) -> Any:
        retries = _retries.get() or count(1)
        call = _WrappedCall(request, handler, retries)
        token = _retries.set(retries)
        try:
            return self._run(
                call.exchange, call.data, request.runtime, call.to_response, handler=call.call_model
            )
        finally:
            _retries.reset(token)

    def _run(
        self,
        exchange: Exchange,
        data: str,
        runtime: Any,
        convert: Callable[[Any], T],
        **host: HostFunction,
    ) -> T:
        """Run the hook on `data`, and return its result as `convert` has checked it."""
        host["trim_messages"] = exchange.trim_messages
        host["count_tokens_approximately"] = exchange.count_tokens_approximately
        calls = RuntimeCalls(runtime)
        host.update(runtime=calls.runtime, get_config=calls.get_config, store=calls.store)
        run = SandboxRun(self.code, self.line, data, **host)
        try:
            return run.call("_run_hook", self.function, lambda text: convert(exchange.read(text)))
        finally:
            if run.printed:
                with suppress(RuntimeError):  # Outside a graph, nobody listens.
                    dispatch_custom_event(PRINTED, (self.name, run.printed))


class _WrappedCall:
    """The host's side of one call of a `wrap_model_call` hook."""

    def __init__(self, request: ModelRequest[Any], handler: Any, retries: Iterator[int]) -> None:
        self._request = request
        self._handler = handler
        self._retries = retries
        self._has_called = False
        self._replies: list[Any] = []
        self._system = [request.system_message] if request.system_message else []
        self._stored: Any = request.state["messages"]

        lists = {"stored": self._stored}
        if request.messages is not self._stored:
            lists["request"] = request.messages
        self.exchange = Exchange(*lists.values())
        self.data = self.exchange.write(system=self._system, **lists)

    def call_model(self, text: str) -> str:
        """Answer the code's call of `handler`."""
        if self._has_called and next(self._retries) >= MAX_MODEL_CALLS:
            raise Refused("It may call handler {limit} times at most.", limit=MAX_MODEL_CALLS)
        self._has_called = True
        with refusing_bad_data():
            items, prompt = self.exchange.read(text)
            messages = self.exchange.messages(items)
            system = self.exchange.messages([prompt] if prompt else [])
            if any(isinstance(message, RemoveMessage) for message in messages):
                raise TypeError("a request cannot hold a RemoveMessage")
            if system and not isinstance(system[0], SystemMessage):
                raise TypeError("system_message must be a SystemMessage")
        check_growth([*self._system, *self._request.messages], [*system, *messages])
        request = self._request.override(
            messages=messages, system_message=system[0] if system else None
        )
        self._replies = list(self._handler(request).result)
        return self.exchange.write(answer=self._replies)

    def to_response(self, items: Any) -> ModelResponse[Any]:
        """Check what the hook returned, and return it as LangChain's response."""
        result = self.exchange.messages(items or [])
        if not any(isinstance(message, AIMessage) for message in result):
            raise Refused("A wrapper returns what handler returned, or an AIMessage.")
        check_growth(self._replies, result)
        with refusing_bad_data():
            add_messages(self._stored, result)
        return ModelResponse(result)


@lru_cache(maxsize=128)
def _load_hooks(text: str) -> list[_SandboxedHook]:
    """Run the code's top level in the sandbox, and return the hooks that its decorators made."""
    code = prepare(text)
    code.check_annotations()
    functions = "{" + ", ".join(f"{name!r}: {name}" for name in code.functions) + "}"
    hooks = SandboxRun(code, line=1).call("_describe_hooks", functions, partial(_read_hooks, code))
    if not hooks:
        raise CodeProblem(
            "The code has no hook. Put @before_model, @after_model or @wrap_model_call above a"
            " function."
        )
    if len(hooks) > MAX_HOOKS:
        raise CodeProblem("The code can have at most {limit} hooks.", limit=MAX_HOOKS)
    for hook in hooks:
        if not hook.name.isidentifier() or len(hook.name) > _LONGEST_NAME:
            raise at_line(hook.line, unsupported(f"name={hook.name!r}"))
        # A jump back could loop, and store the whole history each time round.
        if hook.can_jump_to not in ([], ["end"]):
            raise at_line(hook.line, unsupported(f"can_jump_to={hook.can_jump_to}"))
    return hooks


def _read_hooks(code: PreparedCode, text: str) -> list[_SandboxedHook]:
    hooks = []
    with refusing_bad_data():
        described, decorated_count = parse_output(text)
        for function, fields in described.items():
            name, jumps = str(fields["name"] or function), list(fields["can_jump_to"])
            hooks.append(_SandboxedHook(code, function, str(fields["kind"]), name, jumps))
        hooks.sort(key=lambda hook: hook.line)
    if decorated_count != len(hooks):
        raise CodeProblem("Write each hook as a decorated top-level function with its own name.")
    return hooks
