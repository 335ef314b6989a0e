"""How our own savers encode values."""

import sys
from functools import lru_cache
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer


class StrictSerializer(JsonPlusSerializer):
    """LangGraph's default calls whatever a stored value names; this one builds only safe types."""

    def __init__(self) -> None:
        super().__init__(allowed_msgpack_modules=None)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        # LangGraph stores a failed node's error, and a provider's error can quote the key.
        return super().dumps_typed(type(obj).__name__ if isinstance(obj, BaseException) else obj)


class DataClassSerializer(StrictSerializer):
    """It also builds the imported classes that hold only data, as a user's state may have them."""

    def __init__(self, revision: str) -> None:
        allowed = _data_classes(revision, len(sys.modules))
        JsonPlusSerializer.__init__(self, allowed_msgpack_modules=allowed)


@lru_cache(maxsize=1)
def _data_classes(_revision: str, _modules: int) -> frozenset[tuple[str, str]]:
    seen: dict[int, type] = {}  # By id, since a metaclass can take a class's hash away.
    waiting = [object]
    while waiting:
        new = {id(c): c for c in type.__subclasses__(waiting.pop()) if id(c) not in seen}
        seen |= new
        waiting += new.values()
    markers = {"__dataclass_fields__", "__pydantic_fields__", "_fields", "_member_map_"}
    return frozenset((c.__module__, c.__name__) for c in seen.values() if markers & vars(c).keys())


class PassingSerializer(StrictSerializer):
    """For copying. Objects stay encoded, since building each message is what takes the time."""

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if data[0] != "msgpack":
            return super().loads_typed(data)
        return ormsgpack.unpackb(data[1], ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS)
