"""Policy specs, such as `trim:messages=6+clear-tools`, and the values that they stand for."""

import pkgutil
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path

from pydantic import ValidationError

from ..problems import Problem, Sentence
from .code import Code
from .recall import Recall
from .rule import Rule

MAX_RULES = 8

_COUNT = re.compile(r"[0-9]{1,9}")  # Nine digits reach `LARGEST_OPTION`.
_TRIMMERS = ("trim", "naive-trim", "summarize")
_REPLACED_BY_RECALL = (*_TRIMMERS, "pin", "clear-tools")


@dataclass(frozen=True, slots=True)
class FileRule:
    """The user's own middleware, or a list of them, in a Python file."""

    path: str
    name: str

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"


@dataclass(frozen=True, slots=True)
class Policy:
    """A chain of rules. Its string is its spec, with every default filled in."""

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
        """Return the built-in rules by middleware name. A repeat is numbered: `TrimMiddleware2`."""
        named: dict[str, Rule] = {}
        for rule in self.rules:
            if isinstance(rule, Rule):
                named[unused_name(rule.middleware_name, named)] = rule
        return named


@cache
def kinds() -> dict[str, type[Rule]]:
    """Return the built-in policies by name: each `Rule` that a file in this folder defines."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)], f"{__package__}."):
        import_module(module.name)
    ordered = sorted(Rule.__subclasses__(), key=lambda rule: (rule.position, rule.kind))
    return {rule.kind: rule for rule in ordered}


def unused_name(name: str, taken: Collection[str]) -> str:
    """Return the name itself if it is free, and otherwise the name with a number from 2 on."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}{number}"
    return candidate


def parse_policy(spec: str, *, allow_files: bool = False, code: str = "") -> Policy:
    """Parse a spec that is about to run. `code` is the source text for the rule `code`."""
    policy = _parse(spec, allow_files, code)
    if any(isinstance(rule, Recall) and not rule.threshold for rule in policy.rules):
        raise Problem(
            "recall needs a limit, and now does the trimming itself. Remove the trimmer or"
            " summarizer before it, and write recall:tokens=2000 or recall:messages=6."
        )
    return policy


def parse_recorded(spec: str) -> Policy:
    """Parse the spec that a stored turn ran under. The policy is for reading, and may not run."""
    return _parse(spec, allow_files=True, code="")


def upgraded(spec: str) -> str:
    """Open a stored spec in which `recall` has no limit, because it once followed a trimmer.

    `recall` takes the trimmer's place and its limit, and a bare `pin` gets its options. Any other
    spec is returned as it is, even a faulty one.
    """
    if "recall" not in spec.lower() and "pin" not in spec.lower():
        return spec
    try:
        rules = parse_recorded(spec).rules
    except Problem:
        return spec
    old_recalls = [rule for rule in rules if isinstance(rule, Recall) and not rule.threshold]
    if not old_recalls:
        return str(Policy(rules))
    replaced = [r for r in rules if isinstance(r, Rule) and r.kind in _REPLACED_BY_RECALL]
    others = [rule for rule in rules if rule not in old_recalls and rule not in replaced]
    return str(Policy((*others, _recall_in_place_of(replaced, old_recalls[0].budget))))


def _recall_in_place_of(replaced: list[Rule], budget: int) -> Recall:
    for rule in replaced:
        if rule.kind in _TRIMMERS:
            tokens = rule.options.get("tokens")
            if tokens is not None:
                tokens += budget  # The quotation used to come on top of the trimmer's tokens.
            return Recall(tokens=tokens, messages=rule.options.get("messages"), budget=budget)
    return Recall(budget=budget)


@lru_cache(maxsize=128)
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
        path, variable = file.groups()
        if not allow_files:
            raise Problem("A Python file can be a policy only when you name it in local mode.")
        if not variable:
            raise Problem("Name the middleware in the file: {path}:name.", path=path)
        return FileRule(path, variable)

    name, _, options = (part.strip() for part in text.lower().partition(":"))
    if name != "none" and name not in kinds():
        known = ", ".join(["none", *kinds()])
        raise Problem("Unknown policy “{name}”. Choose from: {known}.", name=name, known=known)
    if name == "none" or (options and not kinds()[name].model_fields):
        raise Problem("The policy {name} takes no options.", name=name)
    return _validate(kinds()[name], options)


def _validate(kind: type[Rule], options: str) -> Rule:
    """Make the rule from `key=value,key=value`, or raise a `Problem` that names the fault."""
    given = _split_options(kind, options) if options else {}
    values: dict[str, str | int | None] = {}
    # `recall` takes no default limit, so that the old pair `trim+recall` can be told and refused.
    if kind is Recall or any(trigger in given for trigger in kind.triggers):
        values = dict.fromkeys(kind.triggers)
    for key, text in given.items():
        is_number = kind.words(key) is None and _COUNT.fullmatch(text)
        values[key] = int(text) if is_number else text
    try:
        rule = kind.model_validate(values, strict=True)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        raise Problem(
            "The option {key} of {name} must be {allowed}, not “{value}”.",
            key=key,
            name=kind.kind,
            allowed=_describe_allowed(kind, key),
            value=given[key],
        ) from None
    if conflict := rule.conflict():
        raise conflict
    return rule


def _split_options(kind: type[Rule], options: str) -> dict[str, str]:
    given: dict[str, str] = {}
    for option in options.split(","):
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


def _describe_allowed(kind: type[Rule], key: str) -> Sentence:
    if words := kind.words(key):
        return Problem("one of these: {words}", words=", ".join(words))
    schema = kind.model_json_schema()["properties"][key]
    if "anyOf" in schema:  # The option may also be `None`.
        schema = schema["anyOf"][0]
    if "pattern" in schema:
        return Problem("a word that matches {pattern}", pattern=schema["pattern"])
    return Problem("a whole number from {least}", least=schema["minimum"])
