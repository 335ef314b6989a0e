"""Sentences that a page can translate, and the one exception for faults that a user can mend."""

from typing import Any, NamedTuple, Self


class Sentence:
    """A literal English template and the values that fill it.

    The two stay apart so that a page can translate the template and show the values as plain
    text. A value may be another `Sentence`.
    """

    def __init__(self, template: str, /, **values: object) -> None:
        self.template = template
        self.values = values

    def __str__(self) -> str:
        return self.template.format(**self.values)


class Plural(NamedTuple):
    """The English forms of a count. Each has `{n}` in the number's place."""

    one: str
    many: str


class Problem(Sentence, Exception):
    """A fault to show to the user. A page translates it, and a command prints it.

    A failed turn stores its template, which is translated when it is shown. So rewording a
    template leaves the stored ones in English.
    """

    def to_data(self) -> dict[str, Any]:
        """Return the problem as JSON data, which `from_data` reads."""
        values = {
            name: value.to_data() if isinstance(value, Problem) else str(value)
            for name, value in self.values.items()
        }
        return {"template": self.template, "values": values}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        values = {
            name: cls.from_data(value) if isinstance(value, dict) else value
            for name, value in data["values"].items()
        }
        return cls(data["template"], **values)
