"""A state value that is kept compressed until somebody looks at it."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import ormsgpack


@dataclass(frozen=True, slots=True)
class Packed:
    """Two are equal if their values are. Neither is unpacked to find that out."""

    compressed: bytes = field(repr=False)
    objects: Mapping[bytes, Any] = field(repr=False, compare=False)
    """The messages and other objects within it, by the marks that stand for them."""


def unpacked(value: Any) -> Any:
    """What a step's field, write, interrupt or error holds, whether or not it is `Packed`."""
    if not isinstance(value, Packed):
        return value
    return ormsgpack.unpackb(
        zlib.decompress(value.compressed),
        ext_hook=lambda _, mark: value.objects[mark],
        option=ormsgpack.OPT_NON_STR_KEYS,
    )
