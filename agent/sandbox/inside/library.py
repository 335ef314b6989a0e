"""The parts of Python and of its library that hooks use and Monty lacks."""

import datetime
from collections import deque
from functools import partial
from typing import Any

from .core import EXPORTS, Namespace, Property
from .messages import random_uuid
from .middleware import originals


def defines(kind: Any, name: str) -> bool:
    """Return whether the class has the attribute, and not only from a base."""
    value = getattr(kind, name, None)
    inherited = [getattr(base, name, None) for base in kind.__bases__]
    return value is not None and not [other for other in inherited if other is value]


def inherited_attribute(kind: Any, owner: Any, name: str) -> Any:
    """Take the place of `super().name` in a method of `kind`."""
    order = list(type(owner).__mro__)
    for base in order[order.index(kind) + 1 : -1]:
        if defines(base, name):
            value = getattr(base, name)
            return value.compute(owner) if isinstance(value, Property) else partial(value, owner)
    if name.startswith(("__init__", "before_", "after_")):
        return do_nothing
    raise AttributeError(f"'super' object has no attribute '{name}'")


def do_nothing(*_: Any, **__: Any) -> None:
    return None


def class_method(function: Any) -> Property:
    return Property(lambda o: partial(function, o if isinstance(o, type) else type(o)))


def is_callable(value: Any) -> bool:
    kind = type(value).__name__
    if "function" in kind or "method" in kind or "partial" in kind:
        return True
    return isinstance(value, type) or hasattr(value, "__call__")  # noqa: B004


class Hint:
    """A name from `typing`, which only other hints and aliases use."""

    def __getitem__(self, _: Any) -> Any:
        return self

    def __or__(self, _: Any) -> Any:
        return self

    def __call__(self, *_: Any, **__: Any) -> Any:
        return self


class UUID:
    def __init__(self) -> None:
        self._text = random_uuid()
        self.hex = self._text.replace("-", "")

    def __str__(self) -> str:
        return self._text


def log(level: str, message: Any, *args: Any, **_: Any) -> None:
    try:
        print(f"{level}: {str(message) % args if args else message}")
    except (TypeError, ValueError):  # A log never fails its caller.
        print(f"{level}: {message}", *args)


LEVELS = {"DEBUG": 10, "INFO": 20, "WARNING": 30, "ERROR": 40, "CRITICAL": 50}
LOGGING: Any = {level.lower(): partial(log, level) for level in LEVELS}
LOGGING.update(debug=do_nothing, exception=LOGGING["error"], warn=LOGGING["warning"])
LOGGING.update(log=lambda _, *args, **options: log("LOG", *args, **options))
LOGGER = Namespace(setLevel=do_nothing, isEnabledFor=lambda level: level > 10, **LOGGING)
LOWER = "abcdefghijklmnopqrstuvwxyz"


def wraps(wrapped: Any) -> Any:
    def note(wrapper: Any) -> Any:
        originals[wrapper] = wrapped
        return wrapper

    return note


def unchanged(value: Any) -> Any:
    return value


EXPORTS.update(
    callable=is_callable,
    classmethod=class_method,
    staticmethod=lambda function: Property(lambda _: function),
    _hint=Hint(),
    _super=inherited_attribute,
    abc=Namespace(ABC=object, abstractmethod=unchanged),
    logging=Namespace(getLogger=lambda *_: LOGGER, basicConfig=do_nothing, **LOGGING, **LEVELS),
    operator=Namespace(
        add=lambda a, b: a + b,
        itemgetter=lambda key: lambda item: item[key],
        attrgetter=lambda name: lambda item: EXPORTS["getattr"](item, name),
    ),
    pprint=Namespace(pprint=lambda value, **_: print(repr(value))),
    string=Namespace(
        ascii_letters=LOWER + LOWER.upper(),
        ascii_lowercase=LOWER,
        ascii_uppercase=LOWER.upper(),
        digits="0123456789",
        hexdigits="0123456789abcdefABCDEF",
        punctuation="!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~",
        whitespace=" \t\n\r\x0b\x0c",
    ),
    uuid=Namespace(uuid4=UUID),
    warnings=Namespace(warn=lambda text, *_, **__: log("WARNING", text)),
    _typing={
        "TYPE_CHECKING": False,
        "final": unchanged,
        "override": unchanged,
        "TypedDict": object,
        "Dict": dict,
        "List": list,
        "Mapping": dict,
        "Sequence": (list, tuple, str, deque),
    },
    _extras={"OrderedDict": dict, "UTC": datetime.timezone.utc, "wraps": wraps},  # noqa: UP017
)
