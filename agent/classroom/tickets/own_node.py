"""A student's own field on the card, and the node that fills it from inside the sandbox."""

import json
import keyword
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from ...problems import Problem
from ...sandbox.faults import CodeProblem, at_line
from ...sandbox.functions import call_function, function_name
from ...sandbox.source import prepare
from .card import FIELDS, OwnField
from .nodes import NODES

MAX_NAME_CHARS = 24
MAX_UPDATE_CHARS = 10_000

# The other fields steer the loop, or have a shape that the other nodes rely on.
_OPEN_FIELDS = {"kategoriya": str, "chernovik": str, "zametki": list[str]}
# The reader of checkpoints gives the first a meaning, and LangGraph reserves the others.
_RESERVED = ("messages", "configurable", "checkpoint_id", "checkpoint_map", "checkpoint_ns")
_STARTER = """\
def measure(state):
    words = state["chernovik"].split()
    print("popytki:", state["popytki"])
    return {{"{field}": [len(words)]}}
"""


class OwnNode(BaseModel):
    model_config = ConfigDict(frozen=True)

    field: str = "dlina"
    reducer: bool = False
    code: str = _STARTER.format(field=field)

    def renamed(self, field: str) -> "OwnNode":
        """Starter code follows its field's name."""
        is_name = field.isidentifier() and not keyword.iskeyword(field) and field[0] != "_"
        if not is_name or len(field) > MAX_NAME_CHARS:
            raise Problem(
                "A field's name starts with a letter, has up to {limit} letters, digits and"
                " underscores, and is not a Python keyword.",
                limit=MAX_NAME_CHARS,
            )
        if field in (*FIELDS, *_RESERVED):
            raise Problem("The name {name} is taken. Choose another.", name=field)
        code = starter_code(field) if self.code == starter_code(self.field) else self.code
        return OwnNode(field=field, reducer=self.reducer, code=code)

    @property
    def card_field(self) -> OwnField:
        return self.field, self.reducer

    @property
    def name(self) -> str:
        prepare(self.code).check_annotations(known=["Card"])
        name = function_name(self.code)
        if name in (*NODES, *_RESERVED) or name.startswith("__"):
            raise self._blamed(Problem("The name {name} is taken. Choose another.", name=name))
        return name

    def function(self, on_print: Callable[[str], object]) -> Callable[[Any], Any]:
        """The node. `on_print` gets what each call printed, even nothing."""

        def node(state: Any) -> Any:
            try:
                called = call_function(self.code, state)
            except CodeProblem as problem:
                on_print(problem.printed)
                raise
            on_print(called.printed)
            try:
                self._check(called.value)
            except Problem as problem:
                raise self._blamed(problem) from None
            return called.value

        return node

    def _blamed(self, cause: Problem) -> CodeProblem:
        return at_line(prepare(self.code).functions[function_name(self.code)], cause)

    def _check(self, update: object) -> None:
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
        kinds: dict[str, Any] = {self.field: list if self.reducer else Any, **_OPEN_FIELDS}
        for name, value in update.items():
            if name not in kinds:
                raise Problem(
                    "The node returned “{name}”. Here it can write only: {fields}.",
                    name=name[:MAX_NAME_CHARS],
                    fields=", ".join(kinds),
                )
            try:
                TypeAdapter(kinds[name]).validate_python(value, strict=True)
            except ValidationError:
                raise Problem(
                    "The field {name} takes {kind}, and the node returned {value}.",
                    name=name,
                    kind=kinds[name].__name__ if name != "zametki" else kinds[name],
                    value=repr(value)[:60],
                ) from None


def starter_code(field: str) -> str:
    return _STARTER.format(field=field)
