"""What a built-in policy declares. Its parsing, form, help and export all follow from that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field

from ..middleware.tokens import count_tokens
from ..middleware.values import Message
from ..problems import Plural, Problem, Sentence
from ..values import Step

LARGEST_OPTION = 999_999_999
Count = Annotated[int, Field(ge=1)]
CountOrZero = Annotated[int, Field(ge=0)]
Remark = tuple[Literal["info", "warning"], Sentence]

MODEL = object()
"""In a `Call`, this stands for the column's model."""


@dataclass(frozen=True, slots=True)
class Option:
    """How pages show one option of a rule."""

    label: Sentence
    unit: Plural | None = None
    """A column's header shows a number only if it has a unit. It always shows a word."""


MESSAGES = Option(Sentence("Messages"), Plural("{n} message", "{n} messages"))
TOKENS = Option(Sentence("Tokens"), Plural("{n} token", "{n} tokens"))
KEEP = Option(Sentence("Keep"))


class Call:
    """A function and its arguments. `build.py` makes the call, or writes it as Python."""

    def __init__(self, function: Callable[..., Any], /, *args: object, **kwargs: object) -> None:
        self.function = function
        self.args = args
        self.kwargs = kwargs


class Rule(BaseModel):
    """One middleware of a policy. A subclass's fields are its options, each with an `Option`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: ClassVar[str]
    """The rule's name in a spec."""
    description: ClassVar[Sentence]
    position: ClassVar[int] = 100
    """Menus and `--help` sort the rules by this number."""
    triggers: ClassVar[tuple[str, ...]] = ()
    """The rule acts past any of these limits. A spec that names one drops the others' defaults."""
    sweep: ClassVar[tuple[str, ...]] = ()
    """Compare's sweep varies the first of these options that is set."""
    bounds_history: ClassVar[bool] = False
    """True if the model's requests stop growing, however long the conversation."""
    only_selects: ClassVar[bool] = False
    """True if the rule changes only the request. A column then opens on what was sent."""

    def constructor(self) -> Call:
        """Return the call that builds the middleware."""
        raise NotImplementedError

    def conflict(self) -> Problem | None:
        """Say why the options do not go together, if they do not."""
        return None

    def at_threshold(self, value: int) -> "Rule":
        """Return the rule with that value for the option that a sweep varies."""
        return self.model_copy(update={str(self.threshold): value})

    def options_within(self, tokens: int) -> Iterator[dict[str, int | None]]:  # noqa: ARG002
        """Yield options that may hold a call's history to that many tokens, the roomiest first."""
        yield from ()

    def remarks(self, step: Step) -> Iterator[Remark]:  # noqa: ARG002
        """Yield notes on a step of this rule, about what its before and after do not show."""
        yield from ()

    def why_idle(self, seen: Sequence[Message]) -> Sentence | None:
        """Say why the rule left those messages alone, if the rule can tell."""
        limits = self.model_dump(include=set(self.triggers))
        return under_limits(seen, limits.get("messages"), limits.get("tokens")) if limits else None

    @property
    def middleware_name(self) -> str:
        """Return the name that the middleware's graph nodes start with."""
        return self.constructor().function.__name__

    @property
    def calls_model(self) -> bool:
        return MODEL in self.constructor().args

    @property
    def options(self) -> dict[str, Any]:
        """Return the options that are set."""
        return self.model_dump(exclude_none=True)

    @property
    def threshold(self) -> str | None:
        """Return the name of the option that a sweep varies."""
        return next((option for option in self.sweep if option in self.options), None)

    @classmethod
    def option(cls, name: str) -> Option:
        return next(item for item in cls.model_fields[name].metadata if isinstance(item, Option))

    @classmethod
    def is_optional(cls, name: str) -> bool:
        return type(None) in get_args(cls.model_fields[name].annotation)

    @classmethod
    def words(cls, name: str) -> tuple[str, ...] | None:
        """Return the words that an option allows: none for a pattern, and `None` for a number."""
        annotation = cls.model_fields[name].annotation
        if get_origin(annotation) is Literal:
            return get_args(annotation)
        if annotation is str or str in get_args(annotation):
            return ()
        return None

    def __str__(self) -> str:
        return spec_of(self.kind, self.options)


def shrinking(most: int) -> list[int]:
    """Return ever smaller values of an option, from `most` down, for `options_within`."""
    return [max(1, round(most * share)) for share in (1, 0.85, 0.7, 0.55, 0.4, 0.25, 0.1)]


def spec_of(kind: str, options: dict[str, Any]) -> str:
    listed = ",".join(f"{name}={value}" for name, value in options.items() if value is not None)
    return f"{kind}:{listed}" if listed else kind


def under_limits(
    seen: Sequence[Message], messages: int | None, tokens: int | None, *, fires_at: bool = False
) -> Sentence | None:
    """Describe the limit that the messages are nearest to. Return `None` if they pass a limit.

    With `fires_at`, reaching a limit counts as passing it.
    """
    shares: dict[Sentence, float] = {}
    for value, limit, wording in (
        (len(seen), messages, Sentence("messages: {value}, and its limit is {limit}")),
        (count_tokens(seen), tokens, Sentence("tokens: {value}, and its limit is {limit}")),
    ):
        if limit is None:
            continue
        if value > limit or (fires_at and value == limit):
            return None
        wording.values = {"value": value, "limit": limit}
        shares[wording] = value / max(limit, 1)
    return max(shares, key=lambda wording: shares[wording], default=None)
