"""The sentences that the source words, and the Russian catalog."""

import ast
from pathlib import Path

from babel.messages.pofile import read_po

ROOT = Path(__file__).parents[2]
_WORDING = {"ngettext": 2, "Plural": 2} | dict.fromkeys(
    ("_", "Sentence", "Problem", "NoTables", "TooLarge"), 1
)


def wording_calls():
    """Each call that words a sentence, with its file and its text arguments."""
    for folder in ("agent", "ui", "pages"):
        for path in sorted((ROOT / folder).rglob("*.py")):
            calls = (n for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.Call))
            for call in sorted(calls, key=lambda call: call.lineno):
                if count := _WORDING.get(getattr(call.func, "id", "")):
                    yield path.relative_to(ROOT), call.args[:count]


def source_messages():
    """By first English form: all English forms. The commands speak English only."""
    return {
        texts[0].value: [text.value for text in texts]
        for path, texts in wording_calls()
        if "cli" not in path.parts and isinstance(texts[0], ast.Constant)
    }


def russian():
    """By first English form: all Russian forms."""
    with (ROOT / "ui/locales/ru.po").open("rb") as file:
        return {
            (m.id[0] if m.pluralizable else m.id): list(m.string) if m.pluralizable else [m.string]
            for m in read_po(file)
            if m.id
        }
