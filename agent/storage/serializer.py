"""How our own savers encode values."""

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


class PassingSerializer(StrictSerializer):
    """For copying. Objects stay encoded, since building each message is what takes the time."""

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if data[0] != "msgpack":
            return super().loads_typed(data)
        return ormsgpack.unpackb(data[1], ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS)
