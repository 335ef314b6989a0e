"""A runtime's context and Store. Each call goes to the real Store, through `runtime.py`."""

import datetime
from typing import Any

from .core import EXPORTS, ask_host


class ColumnContext:
    """The context, which code reads both as a dict and by attribute."""

    def __init__(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            setattr(self, name, value)
        self._values = values
        self.get = lambda key, default=None: values.get(key, default)
        self.keys = lambda: values.keys()
        self.values = lambda: values.values()
        self.items = lambda: values.items()

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __iter__(self) -> Any:
        return iter(self._values)

    def __eq__(self, other: object) -> bool:
        return self is other or self._values == other

    def __repr__(self) -> str:
        return repr(self._values)


class Item:
    def __init__(self, fields: Any) -> None:
        self._fields = fields
        self.value = fields["value"]
        self.key = fields["key"]
        self.namespace = tuple(fields["namespace"])
        self.created_at = datetime.datetime.fromisoformat(fields["created_at"])
        self.updated_at = datetime.datetime.fromisoformat(fields["updated_at"])
        if "score" in fields:
            self.score = fields["score"]

    def dict(self) -> Any:
        return self._fields | {"value": self.value}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Item) and self.dict() == other.dict()

    def __repr__(self) -> str:
        return "Item(" + ", ".join([f"{k}={v!r}" for k, v in self.dict().items()]) + ")"


def call_store(method: str, **arguments: Any) -> Any:
    return ask_host("store", method, arguments)


class BaseStore:
    def get(self, namespace: Any, key: Any) -> Any:
        fields = call_store("get", namespace=namespace, key=str(key))
        return Item(fields) if fields else None

    def put(self, namespace: Any, key: Any, value: Any, index: Any = None) -> None:
        call_store("put", namespace=namespace, key=str(key), value=value, index=index)

    def delete(self, namespace: Any, key: Any) -> None:
        call_store("delete", namespace=namespace, key=str(key))

    def search(self, namespace_prefix: Any, /, **options: Any) -> Any:
        found = call_store("search", namespace=namespace_prefix, **options)
        return [Item(fields) for fields in found]

    def list_namespaces(self, **options: Any) -> Any:
        return [tuple(namespace) for namespace in call_store("list_namespaces", **options)]

    async def aget(self, *args: Any, **kwargs: Any) -> Any:
        return self.get(*args, **kwargs)

    async def aput(self, *args: Any, **kwargs: Any) -> None:
        self.put(*args, **kwargs)

    async def adelete(self, *args: Any, **kwargs: Any) -> None:
        self.delete(*args, **kwargs)

    async def asearch(self, *args: Any, **kwargs: Any) -> Any:
        return self.search(*args, **kwargs)

    async def alist_namespaces(self, **options: Any) -> Any:
        return self.list_namespaces(**options)


def fill_runtime(runtime: Any, schema: Any) -> None:
    context, has_store = ask_host("runtime")
    if schema and isinstance(context, dict):
        # The code's dataclass gives the defaults.
        names = [name for name in schema.__annotations__ if hasattr(schema, name)]
        context = {name: getattr(schema, name) for name in names} | context
    runtime.context = ColumnContext(context) if context and isinstance(context, dict) else context
    runtime.store = BaseStore() if has_store else None


def get_store() -> Any:
    return BaseStore() if ask_host("runtime")[1] else None


def get_config() -> Any:
    return ask_host("get_config")


EXPORTS.update(
    BaseStore=BaseStore,
    get_config=get_config,
    get_store=get_store,
    get_stream_writer=lambda: lambda _: None,
    _fill_runtime=fill_runtime,
)
