"""The one way to cut text into sentences, words and terms."""

import pytest

from threadglass_middleware.text import sentences_of, terms_of, words_of


@pytest.mark.parametrize(
    "sentences",
    [
        ["I live in St. Petersburg.", "Dr. I. Wu is my doctor!"],
        ["It is on Main St.", "Where is it?"],
        ["Живу на ул. Мира, кв. 5.", "Пришлите 1042.5 руб."],
        ["No.", "See a.py…", "Thanks"],
    ],
)
def test_an_abbreviation_ends_no_sentence_unless_another_plainly_starts(sentences):
    assert sentences_of("  ".join(sentences)) == sentences


def test_a_line_break_and_an_east_asian_stop_end_a_sentence():
    assert sentences_of("Main St.\n\nOslo\n你好。我叫李明。") == [
        "Main St.",
        "Oslo",
        "你好。",
        "我叫李明。",
    ]
    assert sentences_of("你好。我叫李明。", east_asian=False) == ["你好。我叫李明。"]


def test_an_identifier_is_one_word_and_several_terms():
    assert words_of("Don't ship TK-55.") == ["Don't", "ship", "TK-55"]
    assert terms_of("Don't ship TK-55.") == ["ship", "tk", "55"]
