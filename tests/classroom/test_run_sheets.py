"""The English and Russian run sheets give the same plan."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    "pattern",
    [r"^(?:#+|\d\.|\|)", r"\d+", r"`.+?`", r"\]\((?!run-sheet).+?\)"],
    ids=["headings, steps and rows", "numbers", "code", "links"],
)
def test_both_run_sheets_have_the_same(pattern):
    english, russian = (
        re.findall(pattern, (DOCS / name).read_text(encoding="utf-8"), re.MULTILINE)
        for name in ("run-sheet.md", "run-sheet.ru.md")
    )
    assert english
    assert english == russian
