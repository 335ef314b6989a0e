"""A visitor's decorated functions as real middleware, whose hooks call into the sandbox."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

from langchain.agents import middleware
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.callbacks import dispatch_custom_event
from langchain_core.messages import AIMessage, RemoveMessage, SystemMessage
from langgraph.graph import add_messages

from ..problems import Problem
from .exchange import Exchange, check_growth, checking, parsed
from .faults import CodeProblem, at_line, unsupported
from .source import Source, prepare
from .workers import Host, Refused, Run, check_allowed

MAX_HOOKS = 6
MAX_MODEL_CALLS = 3
PRINTED = "threadglass.printed"
"""The custom event that carries a hook's output."""

_NODES = ("before_agent", "before_model", "after_model", "after_agent")
_repeats: ContextVar[Iterator[int] | None] = ContextVar("repeats", default=None)
"""The further model calls that nested wrappers share, or their limits would multiply."""


@dataclass(frozen=True, slots=True)
class _Hook:
    source: Source
    function: str
    kind: str
    name: str
    can_jump_to: list[Any]

    def as_middleware(self) -> AgentMiddleware[Any, Any, Any]:
        if self.kind not in _NODES:
            return middleware.wrap_model_call(name=self.name)(self._wrap)
        decorator = getattr(middleware, self.kind)(name=self.name, can_jump_to=self.can_jump_to)
        return decorator(self._node)  # type: ignore[no-any-return]

    def _node(self, state: Any, _runtime: Any) -> dict[str, Any] | None:
        stored = state["messages"]
        exchange = Exchange(stored)

        def checked(update: Any) -> dict[str, Any] | None:
            if update is None:
                return None
            if not isinstance(update, dict) or update.keys() - {"messages", "jump_to"}:
                raise Refused(
                    Problem("A hook returns None, or {shape}.", shape='{"messages": [...]}')
                )
            if update.get("jump_to") not in (None, *self.can_jump_to):
                raise Refused(Problem('To jump, give the decorator can_jump_to=["end"].'))
            if "messages" in update:
                update["messages"] = exchange.messages(update["messages"])
                # Now, since a write that the reducer refuses would be stored, and fail again.
                with checking():
                    check_growth(stored, add_messages(stored, update["messages"]))  # type: ignore[arg-type]
            return update

        return self._run(exchange, exchange.write(stored=stored), checked, {})  # type: ignore[no-any-return]

    def _wrap(self, request: ModelRequest[Any], handler: Any) -> Any:
        lists = {"stored": request.state["messages"]}
        if request.messages is not lists["stored"]:
            lists["request"] = request.messages
        exchange = Exchange(*lists.values())
        replies: list[Any] = []
        system = [request.system_message] if request.system_message else []
        repeats = _repeats.get() or iter(range(MAX_MODEL_CALLS - 1))
        calls = chain([0], repeats)

        def call_model(text: str) -> str:
            if next(calls, None) is None:
                limit = MAX_MODEL_CALLS
                raise Refused(Problem("It may call handler {limit} times at most.", limit=limit))
            with checking():
                items, prompt = exchange.read(text)
                messages, prompts = (
                    exchange.messages(items),
                    exchange.messages([prompt] * bool(prompt)),
                )
                if any(isinstance(message, RemoveMessage) for message in messages):
                    raise TypeError("a request cannot hold a RemoveMessage")
                if not all(isinstance(message, SystemMessage) for message in prompts):
                    raise TypeError("system_message must be a SystemMessage")
            check_growth([*system, *request.messages], [*prompts, *messages])
            changed = request.override(messages=messages, system_message=next(iter(prompts), None))
            replies[:] = handler(changed).result
            return exchange.write(answer=replies)

        def checked(items: Any) -> ModelResponse[Any]:
            result = exchange.messages(items or [])
            if not any(isinstance(message, AIMessage) for message in result):
                raise Refused(Problem("A wrapper returns what handler returned, or an AIMessage."))
            check_growth(replies, result)
            with checking():
                add_messages(lists["stored"], result)  # type: ignore[arg-type]
            return ModelResponse(result)

        data = exchange.write(system=system, **lists)
        token = _repeats.set(repeats)
        try:
            return self._run(exchange, data, checked, {"handler": call_model})
        finally:
            _repeats.reset(token)

    def _run(self, exchange: Exchange, data: str, checked: Callable[[Any], Any], more: Host) -> Any:
        run = Run(self.source, self.source.functions[self.function], data)
        host = {
            "trim_messages": exchange.trim_messages,
            "count_tokens_approximately": exchange.count_tokens_approximately,
        }
        try:
            return checked(exchange.read(run.call("_run_hook", self.function, host | dict(more))))
        except Refused as refusal:
            raise run.failed(refusal.args[0]) from None
        finally:
            if run.printed:
                with suppress(RuntimeError):  # Outside a graph, nobody listens.
                    dispatch_custom_event(PRINTED, (self.name, run.printed))


def sandboxed_hooks(code: str) -> list[AgentMiddleware[Any, Any, Any]]:
    """In the order in which they are written."""
    check_allowed()
    return [hook.as_middleware() for hook in _hooks(code)]


def hook_functions(code: str) -> list[tuple[str, str]]:
    """Each one's name as middleware, and its name in the code."""
    return [(hook.name, hook.function) for hook in _hooks(code)]


@lru_cache(maxsize=128)
def _hooks(code: str) -> list[_Hook]:
    source = prepare(code)
    source.check_annotations()
    run = Run(source, 1)
    functions = "{" + ", ".join(f"{name!r}: {name}" for name in source.functions) + "}"
    try:
        with checking():
            found, made = parsed(run.call("_describe_hooks", functions))
            hooks = [
                _Hook(source, f, str(h["kind"]), str(h["name"] or f), list(h["can_jump_to"]))
                for f, h in sorted(found.items(), key=lambda pair: source.functions[pair[0]])
            ]
    except Refused as refusal:
        raise run.failed(refusal.args[0]) from None
    if made != len(hooks):
        raise CodeProblem("Write each hook as a decorated top-level function with its own name.")
    if not hooks:
        raise CodeProblem(
            "The code has no hook. Put @before_model, @after_model or @wrap_model_call above a"
            " function."
        )
    if len(hooks) > MAX_HOOKS:
        raise CodeProblem("The code can have at most {limit} hooks.", limit=MAX_HOOKS)
    for hook in hooks:
        line = source.functions[hook.function]
        if not hook.name.isidentifier() or len(hook.name) > 100:
            raise at_line(line, unsupported(f"name={hook.name!r}"))
        # A jump back could loop, and store the whole history each time round.
        if hook.can_jump_to not in ([], ["end"]):
            raise at_line(line, unsupported(f"can_jump_to={hook.can_jump_to}"))
    return hooks
