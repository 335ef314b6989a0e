"""Policy specs, such as `trim:messages=6+clear-tools`, and the values that they stand for."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from pydantic import ValidationError

from ..problems import Problem, Sentence
from .code import Code
from .recall import Recall
from .registry import kinds
from .rule import LARGEST_OPTION, Rule

MAX_RULES = 8


@dataclass(frozen=True, slots=True)
class FileRule:
    """The user's own middleware, or a list of them, in a Python file."""

    path: str
    name: str

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"


@dataclass(frozen=True, slots=True)
class Policy:
    rules: tuple[Rule | FileRule, ...] = ()

    def __str__(self) -> str:
        return "+".join(map(str, self.rules)) or "none"

    @property
    def has_file(self) -> bool:
        return any(isinstance(rule, FileRule) for rule in self.rules)

    @property
    def has_code(self) -> bool:
        return any(isinstance(rule, Code) for rule in self.rules)

    @property
    def has_recall(self) -> bool:
        return any(isinstance(rule, Recall) for rule in self.rules)

    def named_rules(self) -> dict[str, Rule]:
        """The built-in rules by middleware name. A repeat is numbered: `TrimMiddleware2`."""
        named: dict[str, Rule] = {}
        for rule in self.rules:
            if isinstance(rule, Rule):
                named[unused_name(rule.middleware_name, named)] = rule
        return named


def unused_name(name: str, taken: Collection[str]) -> str:
    candidates = (name, *(f"{name}{number}" for number in range(2, len(taken) + 3)))
    return next(candidate for candidate in candidates if candidate not in taken)


def parse_policy(spec: str, *, allow_files: bool = False, code: str = "") -> Policy:
    """`code` is the source of the policy of that name."""
    policy = _parse(spec, allow_files, code)
    if any(isinstance(rule, Recall) and not rule.threshold for rule in policy.rules):
        raise Problem(
            "recall needs a limit, and now does the trimming itself. Remove the trimmer or"
            " summarizer before it, and write recall:tokens=2000 or recall:messages=6."
        )
    return policy


def parse_recorded(spec: str) -> Policy:
    """The policy that a stored turn ran under. It is for reading: it may no longer run."""
    return _parse(spec, allow_files=True, code="")


def _parse(spec: str, allow_files: bool, code: str) -> Policy:
    parts = [part.strip() for part in spec.split("+")]
    if len(parts) > MAX_RULES:
        raise Problem("A policy can chain at most {limit} middlewares.", limit=MAX_RULES)
    rules = [_parse_rule(part, allow_files) for part in parts if part.lower() != "none"]
    if rules.count(Code()) > 1:
        raise Problem("A policy can have code only once. Put all the hooks in its text.")
    return Policy(tuple(Code.of(code) if isinstance(rule, Code) else rule for rule in rules))


def _parse_rule(text: str, allow_files: bool) -> Rule | FileRule:
    if file := re.fullmatch(r"(.+\.py)(?::(\w*))?", text):
        if not allow_files:
            raise Problem("A Python file can be a policy only when you name it in local mode.")
        if not file[2]:
            raise Problem("Name the middleware in the file: {path}:name.", path=file[1])
        return FileRule(file[1], file[2])
    name, _, listed = (part.strip() for part in text.lower().partition(":"))
    if name != "none" and name not in kinds():
        known = ", ".join(["none", *kinds()])
        raise Problem("Unknown policy “{name}”. Choose from: {known}.", name=name, known=known)
    if name == "none" or (listed and not kinds()[name].model_fields):
        raise Problem("The policy {name} takes no options.", name=name)
    kind, given = kinds()[name], _given(kinds()[name], listed)
    # `recall` takes no default limit: with one, it would pass for its old self after a trimmer.
    has_own_limits = kind is Recall or given.keys() & kind.triggers
    dropped = dict.fromkeys(kind.triggers if has_own_limits else ())
    numbers = {k: int(v) for k, v in given.items() if _is_count(v) and kind.words(k) is None}
    try:
        return kind.model_validate(dropped | given | numbers, strict=True)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        raise Problem(
            "The option {key} of {name} must be {allowed}, not “{value}”.",
            key=key,
            name=name,
            allowed=_allowed(kind, key),
            value=given[key],
        ) from None


def _given(kind: type[Rule], listed: str) -> dict[str, str]:
    given: dict[str, str] = {}
    for option in listed.split(",") if listed else ():
        key, _, value = (part.strip() for part in option.partition("="))
        if key not in kind.model_fields:
            raise Problem(
                "The policy {name} has no option “{key}”. It takes: {known}.",
                name=kind.kind,
                key=key,
                known=", ".join(kind.model_fields),
            )
        if key in given:
            raise Problem("The option {key} of {name} is given twice.", key=key, name=kind.kind)
        given[key] = value
    return given


def _is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= len(str(LARGEST_OPTION))


def _allowed(kind: type[Rule], key: str) -> Sentence:
    schema = kind.model_json_schema()["properties"][key]
    schema = schema.get("anyOf", [schema])[0]
    if words := kind.words(key):
        return Problem("one of these: {words}", words=", ".join(words))
    if "pattern" in schema:
        return Problem("a word that matches {pattern}", pattern=schema["pattern"])
    return Problem("a whole number from {least}", least=schema["minimum"])
