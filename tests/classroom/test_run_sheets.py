"""The English and Russian run sheets give the same plan."""

import re
from pathlib import Path

import pytest

from tests.ui.catalog import source_messages
from tests.ui.test_lessons import worded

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


def test_the_controls_that_they_name_are_the_apps():
    english, russian = (
        re.findall(r"\*\*[↓↑ ]*([^*:]+):?\*\*", (DOCS / name).read_text(encoding="utf-8"))
        for name in ("run-sheet.md", "run-sheet.ru.md")
    )
    labels = source_messages()
    assert {name for name in english if name not in labels} == {"They write"}
    # A Russian sentence may change a label's last letter.
    expected = {worded(name, "ru")[:-1] for name in english if name in labels}
    assert expected <= {name[:-1] for name in russian}
