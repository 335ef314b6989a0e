"""What a built-in policy declares. Its parser, form, header, help and export derive from that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field

from ..middleware.tokens import count_tokens
from ..middleware.values import Message
from ..problems import Plural, Sentence
from ..values import Step

LARGEST_OPTION = 999_999_999
Count = Annotated[int, Field(ge=1)]
CountOrZero = Annotated[int, Field(ge=0)]
Remark = tuple[Literal["info", "warning"], Sentence]

MODEL = object()
"""In a `Call`, it stands for the column's model."""


@dataclass(frozen=True, slots=True)
class Option:
    label: Sentence
    unit: Plural | None = None
    """With one, a column's header shows the number. It always shows a word."""


MESSAGES = Option(Sentence("Messages"), Plural("{n} message", "{n} messages"))
TOKENS = Option(Sentence("Tokens"), Plural("{n} token", "{n} tokens"))
KEEP = Option(Sentence("Keep"))


class Call:
    """A call that has not been made, so that it can be made or be written as Python."""

    def __init__(self, function: Callable[..., Any], /, *args: object, **kwargs: object) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs


class Rule(BaseModel):
    """One middleware of a policy. A subclass's fields are its options, each with an `Option`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: ClassVar[str]
    description: ClassVar[Sentence]
    position: ClassVar[int] = 100
    """Where lists show it."""
    triggers: ClassVar[tuple[str, ...]] = ()
    """Alternatives: naming one drops the others' defaults."""
    sweep: ClassVar[tuple[str, ...]] = ()
    """Compare's sweep varies the first of these that is set."""
    bounds_history: ClassVar[bool] = False
    """Whether its calls stop growing, however long the conversation."""
    only_selects: ClassVar[bool] = False
    """Whether all that it does is in the request, so that a column should open on that."""

    def constructor(self) -> Call:
        raise NotImplementedError

    def remarks(self, step: Step) -> Iterator[Remark]:  # noqa: ARG002
        """About a step of its own, where the lists alone do not show it."""
        yield from ()

    def why_idle(self, seen: Sequence[Message]) -> Sentence | None:  # noqa: ARG002
        """Why it left those messages alone, if it can tell."""
        return None

    def why_failed(self, error: str) -> Sentence | None:  # noqa: ARG002
        """What to do about an error of that class in its hook."""
        return None

    @property
    def middleware_name(self) -> str:
        """What its graph nodes' names start with."""
        return self.constructor().function.__name__

    @property
    def calls_model(self) -> bool:
        return MODEL in self.constructor().args

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    @property
    def threshold(self) -> str | None:
        """The option that a sweep varies."""
        return next((option for option in self.sweep if option in self.options), None)

    @classmethod
    def option(cls, name: str) -> Option:
        return next(m for m in cls.model_fields[name].metadata if isinstance(m, Option))

    @classmethod
    def words(cls, name: str) -> tuple[str, ...] | None:
        """An option's closed list. Empty if it has a pattern instead, and `None` for a number."""
        annotation = cls.model_fields[name].annotation
        if get_origin(annotation) is Literal:
            return get_args(annotation)
        return () if str in (annotation, *get_args(annotation)) else None

    def __str__(self) -> str:
        return spec_of(self.kind, self.options)


def spec_of(kind: str, options: dict[str, Any]) -> str:
    listed = ",".join(f"{name}={value}" for name, value in options.items() if value is not None)
    return f"{kind}:{listed}" if listed else kind


def under_limits(
    seen: Sequence[Message], messages: int | None, tokens: int | None, *, fires_at: bool = False
) -> Sentence | None:
    """The nearest limit, if none is passed. With `fires_at`, to reach one is to pass it."""
    size, cost = len(seen), count_tokens(seen)
    measured = [
        (size, messages, Sentence("messages: {value}, and its limit is {limit}")),
        (cost, tokens, Sentence("tokens: {value}, and its limit is {limit}")),
    ]
    limited = [(value, limit, said) for value, limit, said in measured if limit is not None]
    if any(value + fires_at > limit for value, limit, _ in limited):
        return None
    value, limit, said = max(limited, key=lambda entry: entry[0] / max(entry[1], 1))
    said.values = {"value": value, "limit": limit}
    return said
