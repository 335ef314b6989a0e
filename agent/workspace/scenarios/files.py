"""Scenario files: simulated users, their policies and their lines, in TOML."""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from ...analysis.matching import check_fact
from ...classroom.translated import Language, in_language
from ...decoding import as_utf8, even_lines, guess_note
from ...demo.agent import Mistake
from ...policies.spec import parse_policy
from ...policies.upgrade import upgraded
from ...problems import Problem
from ...sandbox.source import MAX_CHARS
from ..turns.request import MemoryKind, check_thread_id

MAX_USERS = 6
MAX_FACTS = 8
MAX_NAME_CHARS = 40
MAX_SYSTEM_CHARS = 4_000
MAX_CONTEXT_WINDOW = 10_000_000
MAX_BYTES = 2_000_000
LIBRARY = Path(__file__).with_name("library")


def _checked(check: Any) -> AfterValidator:
    def validate(value: str) -> str:
        try:
            return str(check(value))
        except Problem as problem:
            raise ValueError(problem) from None

    return AfterValidator(validate)


StoredSpec = Annotated[str, AfterValidator(upgraded)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, validate_assignment=True)


class Change(Strict):
    round: int = Field(ge=1)
    policy: StoredSpec


class User(Strict):
    name: str = Field(min_length=1, max_length=MAX_NAME_CHARS)
    thread: Annotated[str, _checked(check_thread_id)]
    policy: StoredSpec = "none"
    memory: MemoryKind = "sqlite"
    mistake: Mistake | None = None
    system: str | None = Field(default=None, max_length=MAX_SYSTEM_CHARS)
    code: str = Field(default="", max_length=MAX_CHARS)
    """The hooks of the policy `code`."""
    context: dict[str, JsonValue] = Field(default={}, max_length=50)
    """For the agent that `--agent` names."""
    watch: list[Annotated[str, _checked(check_fact)]] = Field(default=[], max_length=MAX_FACTS)
    lines: list[str] = Field(default=[], max_length=2_000)
    """One a round. An empty line sits the round out."""
    changes: list[Change] = Field(default=[], max_length=2_001)
    """Other policies, each from its round on."""


class Scenario(Strict):
    format: Literal[1] = 1
    title: str = Field(default="", max_length=100)
    context_window: int = Field(default=128_000, ge=1, le=MAX_CONTEXT_WINDOW)
    restart_after: int | None = Field(default=None, ge=1)
    users: list[User] = Field(min_length=1, max_length=MAX_USERS)

    @model_validator(mode="after")
    def _one_memory_a_thread(self) -> Self:
        if len({(u.thread, u.memory) for u in self.users}) > len({u.thread for u in self.users}):
            raise ValueError(Problem("Users on one thread must have the same memory."))
        return self


def built_in(name: str, language: Language) -> Scenario:
    if name not in built_in_names():
        raise Problem("There is no scenario “{name}”.", name=name)
    return _parse((LIBRARY / f"{name}.toml").read_text(encoding="utf-8"), language)


def built_in_names() -> list[str]:
    return sorted(path.stem for path in LIBRARY.glob("*.toml"))


def read_scenario(
    content: bytes, language: Language = "en", tell: Callable[[Problem], object] = lambda _: None
) -> Scenario:
    if len(content) > MAX_BYTES:
        raise Problem("A scenario file can have at most {limit} bytes.", limit=MAX_BYTES)
    text, encoding = as_utf8(content, "strict")
    if note := guess_note(encoding):
        tell(note)
    return _parse(even_lines(text).decode(), language)


def _parse(content: str, language: Language) -> Scenario:
    try:
        data = in_language(tomllib.loads(content), language)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise Problem(
            "Line {line} is not valid TOML: {cause}.",
            line=line[1] if line else content.rstrip().count("\n") + 1,
            cause=str(error).partition(" (at ")[0],
        ) from None
    except ValueError:  # Python's own limit on the digits of an integer.
        raise Problem("The file holds a number that is too long.") from None
    except RecursionError:
        raise Problem("The file is nested too deeply.") from None
    try:
        scenario = Scenario.model_validate(data)
    except ValidationError as error:
        raise field_problem(error) from None
    for number, user in enumerate(scenario.users, 1):
        holders: dict[str, User | Change] = {f"users[{number}]": user}
        holders |= {f"users[{number}].changes[{at}]": c for at, c in enumerate(user.changes, 1)}
        for place, holder in holders.items():
            try:
                # Never a Python file, in any mode: scenario files are passed around.
                policy = parse_policy(holder.policy)
                if policy.has_code and not user.code.strip():
                    raise Problem("The policy code needs the user's field code.")
                holder.policy = str(policy)
            except Problem as cause:
                field = f"{place}.policy"
                raise Problem("Field {field}: {cause}", field=field, cause=cause) from None
    return scenario


def write_scenario(scenario: Scenario) -> str:
    data = {"format": scenario.format} | scenario.model_dump(exclude_defaults=True)
    content = tomli_w.dumps(data)
    if len(content.encode()) > MAX_BYTES:
        raise Problem("A scenario file can have at most {limit} bytes.", limit=MAX_BYTES)
    return content


def field_problem(error: ValidationError) -> Problem:
    # A misspelt field is both unknown and missing, and the unknown name is the better clue.
    # Better still is a later format, which explains any unknown field.
    first = min(
        error.errors(), key=lambda f: (f["loc"] != ("format",), f["type"] != "extra_forbidden")
    )
    context = first.get("ctx", {})
    parts = (f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
    match first["type"]:
        case "value_error":
            cause = context["error"].args[0]
        case "missing":
            cause = Problem("It is missing.")
        case "extra_forbidden":
            cause = Problem("There is no such field.")
        case "literal_error":
            allowed = context["expected"].replace(" or ", ", ")
            cause = Problem("It must be one of: {allowed}.", allowed=allowed)
        case "too_long" | "string_too_long" | "less_than_equal":
            limit = context.get("max_length", context.get("le"))
            cause = Problem("It is over the limit of {limit}.", limit=limit)
        case "too_short" | "string_too_short":
            cause = Problem("It cannot be empty.")
        case "string_type":
            cause = Problem("It must be text in quotes.")
        case "int_type" | "greater_than_equal":
            cause = Problem("It must be a whole number from 1.")
        case "model_type" | "dict_type":
            cause = Problem("It must be a table, such as [[users]].")
        case "list_type":
            cause = Problem("It must be a list.")
        case _:
            cause = Problem("{kind}: {cause}", kind=first["type"], cause=first["msg"])
    field = "".join(parts).lstrip(".") or "users"
    return Problem("Field {field}: {cause}", field=field, cause=cause)
