"""The host's side of a hook's `runtime`: its context, and its calls of the real Store."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore, Item
from pydantic import Field, validate_call
from pydantic_core import to_json

from .exchange import parse_output, refusing_bad_data
from .faults import Refused

MAX_STORE_CALLS = 50
MAX_WRITTEN_BYTES = 20_000
MAX_READ_BYTES = 500_000

_Namespace = tuple[str, ...]
_Count = Annotated[int, Field(ge=0, lt=2**31)]


class RuntimeCalls:
    """What one call of a hook asks of its runtime. Each method takes JSON and gives JSON."""

    def __init__(self, runtime: Runtime[Any] | None) -> None:
        self._runtime = runtime or Runtime()
        self._calls = 0
        self._written = 0
        self._read = 0

    def functions(self) -> dict[str, Callable[[str], str]]:
        return {"runtime": self.runtime, "get_config": self.get_config, "store": self.store}

    def runtime(self, _: str) -> str:
        has_store = self._runtime.store is not None
        return to_json([self._runtime.context, has_store], fallback=str).decode()

    def get_config(self, _: str) -> str:
        """Give only the two ids. The rest of a config is the host's own."""
        configurable = get_config().get("configurable", {})
        ids = {key: configurable[key] for key in ("thread_id", "user_id") if key in configurable}
        return to_json({"configurable": ids}, fallback=str).decode()

    def store(self, text: str) -> str:
        self._calls += 1
        if self._calls > MAX_STORE_CALLS:
            raise Refused("One call may use the Store {limit} times.", limit=MAX_STORE_CALLS)
        self._written += len(text.encode())
        if self._written > MAX_WRITTEN_BYTES:
            raise Refused("One call may send the Store {limit} bytes.", limit=MAX_WRITTEN_BYTES)
        with refusing_bad_data():
            method, arguments = parse_output(text)
            result = _STORE_METHODS[method](self._runtime.store, **arguments)
            answer = to_json(result, fallback=_item_fields)
        self._read += len(answer)
        if self._read > MAX_READ_BYTES:
            raise Refused("One call may read {limit} bytes of the Store.", limit=MAX_READ_BYTES)
        return answer.decode()


def _item_fields(item: Item) -> dict[str, Any]:
    return item.dict()


_checked = validate_call(config={"arbitrary_types_allowed": True, "defer_build": True})


@_checked
def get(store: BaseStore, /, namespace: _Namespace, key: str) -> Any:
    return store.get(namespace, key)


@_checked
def put(
    store: BaseStore,
    /,
    namespace: _Namespace,
    key: str,
    value: dict[str, Any],
    index: Literal[False] | list[str] | None,
) -> None:
    store.put(namespace, key, value, index)


@_checked
def delete(store: BaseStore, /, namespace: _Namespace, key: str) -> None:
    store.delete(namespace, key)


@_checked
def search(
    store: BaseStore,
    /,
    namespace: _Namespace,
    query: str | None = None,
    filter: dict[str, Any] | None = None,
    limit: _Count = 10,
    offset: _Count = 0,
) -> Any:
    return store.search(namespace, query=query, filter=filter, limit=limit, offset=offset)


@_checked
def list_namespaces(
    store: BaseStore,
    /,
    prefix: _Namespace | None = None,
    suffix: _Namespace | None = None,
    max_depth: _Count | None = None,
    limit: _Count = 100,
    offset: _Count = 0,
) -> Any:
    return store.list_namespaces(
        prefix=prefix, suffix=suffix, max_depth=max_depth, limit=limit, offset=offset
    )


_STORE_METHODS: dict[str, Any] = {
    method.__name__: method for method in (get, put, delete, search, list_namespaces)
}
