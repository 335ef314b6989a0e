"""A student's field on the ticket's card, and the node that they write to fill it."""

import ast
import json
import keyword
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from ...problems import Problem
from ...sandbox.faults import CodeProblem, at_line
from ...sandbox.source import check_annotations, parse
from ...sandbox.workers import call_function
from ..translated import Language
from .wording import FIELDS, fill, templates, wording

MAX_NAME_CHARS = 24
MAX_UPDATE_CHARS = 10_000

# The card's other fields steer the loop, or have a shape that the built-in nodes rely on.
_WRITABLE_FIELDS = {"category": str, "draft": str, "notes": list[str]}
# Our reader of checkpoints gives `messages` a meaning, and LangGraph reserves the other names.
_RESERVED = ("messages", "configurable", "checkpoint_id", "checkpoint_map", "checkpoint_ns")
_QUOTED_WORD = re.compile(r"""(?<=["'])\w+(?=["'])""")


def starter_code(field: str, language: Language) -> str:
    return fill(templates()["own"]["starter"], language, field=field)


def is_starter(code: str, field: str) -> bool:
    """Return whether the code is an unedited starter, in any language."""
    starters = [starter_code(field, language) for language in get_args(Language)]
    return code in (*starters, fill(templates()["own"]["earlier_starter"], "ru", field=field))


def name_is_taken(name: str) -> Problem:
    return Problem("The name {name} is taken. Choose another.", name=name)


def checked_field(typed: str) -> str:
    """Return the name as Python reads it. Raise `Problem` if the card cannot have such a field."""
    field = unicodedata.normalize("NFKC", typed.strip())
    is_name = field.isidentifier() and not keyword.iskeyword(field)
    if not is_name or field.startswith("_") or len(field) > MAX_NAME_CHARS:
        raise Problem(
            "A field's name starts with a letter, has up to {limit} letters, digits and"
            " underscores, and is not a Python keyword.",
            limit=MAX_NAME_CHARS,
        )
    if field in (*FIELDS, *_card_fields("ru"), *_RESERVED):
        raise name_is_taken(field)
    return field


class OwnNode(BaseModel):
    """The workspace stores this as JSON, so the names of its fields cannot change."""

    model_config = ConfigDict(frozen=True)

    field: str = "dlina"
    reducer: bool = False
    code: str = starter_code(field, "ru")

    @property
    def field_source(self) -> str:
        annotation = "Annotated[list, operator.add]" if self.reducer else "list"
        return f"{self.field}: {annotation}"

    @property
    def name(self) -> str:
        """The name of the function that is the node. Raise `CodeProblem` if there is none."""
        return _node_function(self.code, self.field)[0]

    def at_definition(self, cause: Problem) -> CodeProblem:
        """Return the problem, placed at the line that defines the node's function."""
        return at_line(_node_function(self.code, self.field)[1], cause)

    def foreign_names(self, language: Language) -> dict[str, str]:
        """Return the other language's names that the code quotes, each with its name here."""
        quoted = set(_QUOTED_WORD.findall(self.code)) - {self.field}
        russian = {key: wording("ru")[key] for key in (*FIELDS, "redraft") if key != "verdict"}
        if language == "en":
            return {name: english for english, name in russian.items() if name in quoted}
        if quoted & set(russian.values()):
            return {}  # The code knows the Russian card, so a word such as "draft" is its own.
        return {english: name for english, name in russian.items() if english in quoted}

    def for_card(self, language: Language) -> "OwnNode":
        """Return the node as it runs on that language's card. Every line keeps its number."""
        # Another language's card, or an earlier release's, may have left this name free.
        if self.field in _card_fields(language):
            raise CodeProblem("The name {name} is taken. Choose another.", name=self.field)
        names = self.foreign_names(language)
        code = _QUOTED_WORD.sub(lambda word: names.get(word[0], word[0]), self.code)
        return self.model_copy(update={"code": code})

    def function(
        self, language: Language, on_print: Callable[[str], object]
    ) -> Callable[[Any], Any]:
        """Return a graph node that runs the code in the sandbox and checks its update.

        `on_print` is called once for each call of the node, even if the code printed nothing.
        """

        def node(state: Any) -> Any:
            try:
                called = call_function(self.code, self.name, state)
            except CodeProblem as problem:
                on_print(problem.printed)
                raise
            on_print(called.printed)
            try:
                self._check_update(called.value, language)
            except Problem as problem:
                raise self.at_definition(problem) from None
            return called.value

        return node

    def _check_update(self, update: object, language: Language) -> None:
        if update is None:
            return
        if not isinstance(update, dict):
            raise Problem(
                "A node returns a dict of the fields that it changed, or None. This one returned"
                " {kind}.",
                kind=type(update).__name__,
            )
        if len(json.dumps(update, ensure_ascii=False)) > MAX_UPDATE_CHARS:
            raise Problem("The update is over {limit} characters.", limit=MAX_UPDATE_CHARS)
        types: dict[str, Any] = {self.field: list if self.reducer else Any}
        types |= {wording(language)[key]: kind for key, kind in _WRITABLE_FIELDS.items()}
        for name, value in update.items():
            if name not in types:
                raise Problem(
                    "The node returned “{name}”. Here it can write only: {fields}.",
                    name=name[:MAX_NAME_CHARS],
                    fields=", ".join(types),
                )
            expected = types[name]
            try:
                TypeAdapter(expected).validate_python(value, strict=True)
            except ValidationError:
                raise Problem(
                    "The field {name} takes {kind}, and the node returned {value}.",
                    name=name,
                    kind=expected.__name__ if isinstance(expected, type) else str(expected),
                    value=repr(value)[:60],
                ) from None


def _card_fields(language: Language) -> list[str]:
    return [wording(language)[key] for key in FIELDS]


@lru_cache(maxsize=128)
def _node_function(code: str, field: str) -> tuple[str, int]:
    """Return the name and the line of the function that is the node, wherever it stands."""
    tree = parse(code)
    check_annotations(tree, known=["Card"])
    # As in Python, the last definition of a name is the one that counts.
    defined = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    functions = list(defined.values())
    if not functions:
        raise CodeProblem("The code defines no function.")

    taking_state = [function for function in functions if _takes_one_argument(function)]
    helpers = {
        node.id
        for function in taking_state
        for node in ast.walk(function)
        if isinstance(node, ast.Name) and node.id != function.name
    }
    starter_names = [wording(language)["measure"] for language in get_args(Language)]
    # Each sign, from the surest on, narrows the choice if any function that is left has it.
    signs: list[Callable[[ast.FunctionDef], bool]] = [
        lambda function: function in taking_state,
        lambda function: function.name not in helpers,
        lambda function: function.name in starter_names,
        lambda function: field in _QUOTED_WORD.findall(ast.unparse(function)),
        lambda function: any(argument.arg == "state" for argument in function.args.args),
    ]
    for sign in signs:
        functions = [function for function in functions if sign(function)] or functions

    node = functions[0]
    if len(functions) > 1:
        unclear = Problem(
            "Both {first} and {second} could be the node. Remove one, or call it from the other.",
            first=node.name,
            second=functions[1].name,
        )
        raise at_line(functions[1].lineno, unclear)
    if node.name in _RESERVED or node.name.startswith("__"):
        raise at_line(node.lineno, name_is_taken(node.name))
    return node.name, node.lineno


def _takes_one_argument(function: ast.FunctionDef) -> bool:
    arguments = [*function.args.posonlyargs, *function.args.args]
    return len(arguments) - len(function.args.defaults) <= 1 <= len(arguments)
