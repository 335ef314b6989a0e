"""How our own savers encode values."""

import sys
from functools import lru_cache
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer


class StrictSerializer(JsonPlusSerializer):
    """Builds only safe types. LangGraph's default would call whatever a stored value names."""

    def __init__(self) -> None:
        super().__init__(allowed_msgpack_modules=None)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        # LangGraph stores a failed node's error, and a provider's error can quote the key.
        if isinstance(obj, BaseException):
            obj = type(obj).__name__
        return super().dumps_typed(obj)


class DataClassSerializer(StrictSerializer):
    """Also builds the imported classes that hold only data, which a user's state may contain."""

    def __init__(self, revision: str) -> None:
        allowed = _data_classes(revision, len(sys.modules))
        JsonPlusSerializer.__init__(self, allowed_msgpack_modules=allowed)


@lru_cache(maxsize=1)
def _data_classes(_revision: str, _modules: int) -> frozenset[tuple[str, str]]:
    """Return the module and name of every dataclass, pydantic model, named tuple and enum.

    The arguments only key the cache, since a reload or an import can bring new classes.
    """
    seen: dict[int, type] = {}  # The key is the id, since a metaclass can make a class unhashable.
    waiting: list[type] = [object]
    while waiting:
        subclasses: list[type] = type.__subclasses__(waiting.pop())
        for subclass in subclasses:
            if id(subclass) not in seen:
                seen[id(subclass)] = subclass
                waiting.append(subclass)
    markers = {"__dataclass_fields__", "__pydantic_fields__", "_fields", "_member_map_"}
    return frozenset(
        (found.__module__, found.__name__)
        for found in seen.values()
        if markers & vars(found).keys()
    )


class PassingSerializer(StrictSerializer):
    """Leaves objects encoded, for copying. Building each message is what would take the time."""

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        encoding, content = data
        if encoding != "msgpack":
            return super().loads_typed(data)
        return ormsgpack.unpackb(content, ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS)
