"""Scenario files: simulated users, their policies and their lines, in TOML."""

import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

import tomli_w
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from ...analysis.matching import check_fact
from ...analysis.probes import Probe, read_probe
from ...classroom.translated import Language, in_language
from ...decoding import as_utf8, even_lines
from ...demo.agent import Mistake
from ...policies.spec import parse_policy, upgraded
from ...problems import Problem
from ...sandbox.source import MAX_CHARS
from ..turns.request import MAX_THREAD_CHARS, MemoryKind, check_thread_id, check_user_id

MAX_USERS = 6
MAX_FACTS = 8
MAX_PROBES = 200
MAX_NAME_CHARS = 40
MAX_TITLE_CHARS = 100
MAX_SYSTEM_CHARS = 4_000
MAX_CONTEXT_WINDOW = 10_000_000
MAX_BYTES = 2_000_000
LIBRARY = Path(__file__).with_name("library")


def _checked(check: Callable[[str], object]) -> AfterValidator:
    """Return a validator that runs `check`. `field_problem` unwraps its `Problem` again."""

    def validate(value: str) -> str:
        try:
            return str(check(value))
        except Problem as problem:
            raise ValueError(problem) from None

    return AfterValidator(validate)


def _probe_from(given: object) -> Probe:
    try:
        return given if isinstance(given, Probe) else read_probe(given)
    except Problem as problem:
        raise ValueError(problem) from None


StoredProbe = Annotated[Probe, PlainValidator(_probe_from), PlainSerializer(asdict)]
StoredSpec = Annotated[str, AfterValidator(upgraded)]
"""A policy's spec. One that an earlier release wrote is brought up to date as it is read."""
UserId = Annotated[str, Field(max_length=MAX_THREAD_CHARS), _checked(check_user_id)]


class Strict(BaseModel):
    """A model that refuses unknown fields and converts no types."""

    model_config = ConfigDict(extra="forbid", strict=True, validate_assignment=True)


class PolicyChange(Strict):
    """A policy that a user switches to, from that round on."""

    round: int = Field(ge=1)
    policy: StoredSpec


class User(Strict):
    name: str = Field(min_length=1, max_length=MAX_NAME_CHARS)
    thread: Annotated[str, _checked(check_thread_id)]
    user_id: UserId | None = None
    """By default it follows from the name."""
    store: str = Field(default="", max_length=MAX_NAME_CHARS)
    """Only users with the same name here share a Store. A fork gets a name of its own."""
    policy: StoredSpec = "none"
    memory: MemoryKind = "sqlite"
    mistake: Mistake | None = None
    system: str | None = Field(default=None, max_length=MAX_SYSTEM_CHARS)
    code: str = Field(default="", max_length=MAX_CHARS)
    """The hooks of the policy `code`."""
    context: dict[str, JsonValue] = Field(default={}, max_length=50)
    """What the agent finds in `runtime.context`, beside the `user_id`."""
    watch: list[Annotated[str, _checked(check_fact)]] = Field(default=[], max_length=MAX_FACTS)
    lines: list[str] = Field(default=[], max_length=2_000)
    """One line for each round. With an empty line, the user says nothing in that round."""
    changes: list[PolicyChange] = Field(default=[], max_length=2_001)
    probes: list[StoredProbe] = Field(default=[], max_length=MAX_PROBES)
    """What `threadglass check` asks after the last round."""


class Scenario(Strict):
    format: Literal[1] = 1
    title: str = Field(default="", max_length=MAX_TITLE_CHARS)
    context_window: int = Field(default=128_000, ge=1, le=MAX_CONTEXT_WINDOW)
    restart_after: int | None = Field(default=None, ge=1)
    code: str = Field(default="", max_length=MAX_CHARS)
    """The hooks of each user who has none of their own."""
    users: list[User] = Field(min_length=1, max_length=MAX_USERS)

    @model_validator(mode="after")
    def _check_one_memory_per_thread(self) -> Self:
        memories: dict[str, MemoryKind] = {}
        for user in self.users:
            if memories.setdefault(user.thread, user.memory) != user.memory:
                raise ValueError(Problem("Users on one thread must have the same memory."))
        return self


def built_in(name: str, language: Language) -> Scenario:
    if name not in built_in_names():
        raise Problem("There is no scenario “{name}”.", name=name)
    return _read_built_in(name, language).model_copy(deep=True)


@cache
def _read_built_in(name: str, language: Language) -> Scenario:
    return _parse((LIBRARY / f"{name}.toml").read_text(encoding="utf-8"), language)


@cache
def built_in_names() -> Sequence[str]:
    return sorted(path.stem for path in LIBRARY.glob("*.toml"))


def read_scenario(
    content: bytes, language: Language = "en", tell: Callable[[Problem], object] = lambda _: None
) -> Scenario:
    """Read a scenario file. `tell` gets a warning if the file's encoding had to be guessed."""
    _check_size(content)
    text, _, note = as_utf8(content, "strict")
    if note:
        tell(note)
    return _parse(even_lines(text).decode(), language)


def write_scenario(scenario: Scenario) -> str:
    data = {"format": scenario.format} | scenario.model_dump(exclude_defaults=True)
    content = tomli_w.dumps(data)
    _check_size(content.encode())  # A larger file could not be loaded again.
    return content


def _check_size(content: bytes) -> None:
    if len(content) > MAX_BYTES:
        raise Problem("A scenario file can have at most {limit} bytes.", limit=MAX_BYTES)


def _parse(content: str, language: Language) -> Scenario:
    try:
        scenario = Scenario.model_validate(in_language(tomllib.loads(content), language))
    except ValidationError as error:
        raise field_problem(error) from None
    except tomllib.TOMLDecodeError as error:
        # The error names no line if the fault is at the end of the file.
        line = re.search(r"at line (\d+)", str(error))
        raise Problem(
            "Line {line} is not valid TOML: {cause}.",
            line=line[1] if line else content.rstrip().count("\n") + 1,
            cause=str(error).partition(" (at ")[0],
        ) from None
    except ValueError:  # Python limits the digits of an integer.
        raise Problem("The file holds a number that is too long.") from None
    except RecursionError:
        raise Problem("The file is nested too deeply.") from None
    for user_number, user in enumerate(scenario.users, 1):
        field = f"users[{user_number}]"
        user.code = user.code or scenario.code
        _complete_policy(user, user.code, field)
        for number, change in enumerate(user.changes, 1):
            _complete_policy(change, user.code, f"{field}.changes[{number}]")
    return scenario


def _complete_policy(owner: User | PolicyChange, code: str, field: str) -> None:
    """Check a policy's spec, and write its defaults out."""
    try:
        # Scenario files are passed around, so they cannot name a Python file even in local mode.
        policy = parse_policy(owner.policy)
        if policy.has_code and not code.strip():
            raise Problem("The policy code needs the user's field code.")
    except Problem as cause:
        raise Problem("Field {field}: {cause}", field=f"{field}.policy", cause=cause) from None
    owner.policy = str(policy)


def field_problem(error: ValidationError) -> Problem:
    """Return the most helpful of pydantic's errors, as a `Problem` that names the field."""
    details = min(error.errors(), key=_rank)
    field = ""
    for part in details["loc"]:
        field += f"[{part + 1}]" if isinstance(part, int) else f".{part}"
    field = field.lstrip(".") or "users"
    return Problem("Field {field}: {cause}", field=field, cause=_cause(details))


def _rank(details: ErrorDetails) -> int:
    if details["loc"] == ("format",):
        return 0  # A later format explains any unknown field.
    if details["type"] == "extra_forbidden":
        return 1  # A misspelt field is also missing, but the unknown name is the better clue.
    return 2


def _cause(details: ErrorDetails) -> object:
    context = details.get("ctx", {})
    match details["type"]:
        case "value_error":
            return context["error"].args[0]
        case "missing":
            return Problem("It is missing.")
        case "extra_forbidden":
            return Problem("There is no such field.")
        case "literal_error":
            allowed = context["expected"].replace(" or ", ", ")
            return Problem("It must be one of: {allowed}.", allowed=allowed)
        case "too_long" | "string_too_long" | "less_than_equal":
            limit = context.get("max_length", context.get("le"))
            return Problem("It is over the limit of {limit}.", limit=limit)
        case "too_short" | "string_too_short":
            return Problem("It cannot be empty.")
        case "string_type":
            return Problem("It must be text in quotes.")
        case "int_type" | "greater_than_equal":
            return Problem("It must be a whole number from 1.")
        case "model_type" | "dict_type":
            return Problem("It must be a table, such as [[users]].")
        case "list_type":
            return Problem("It must be a list.")
        case _:
            return Problem("{kind}: {cause}", kind=details["type"], cause=details["msg"])
