"""The sentences that the source words, and the Russian catalog."""

import ast
from pathlib import Path

from babel.messages.pofile import read_po

ROOT = Path(__file__).parents[2]


def wording_calls():
    """Each call that words a sentence, with its file and its text arguments."""
    paths = sorted(p for folder in ("agent", "ui", "pages") for p in (ROOT / folder).rglob("*.py"))
    nodes = [(path, node) for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]
    wording = {"ngettext": 2, "Plural": 2, "_": 1, "Sentence": 1, "Problem": 1}
    for _, node in nodes:
        if isinstance(node, ast.ClassDef) and wording.keys() & set(map(ast.unparse, node.bases)):
            wording[node.name] = 1
    for path, node in nodes:
        if isinstance(node, ast.Call) and (count := wording.get(ast.unparse(node.func))):
            yield path.relative_to(ROOT), node.args[:count]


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
