import json

import pytest

from threadglass.agent.analysis.matching import check_fact, mentions, spans
from threadglass.agent.problems import Problem


@pytest.mark.parametrize(
    ("fact", "hits", "misses"),
    [
        ("1042", "#1042.|(1042)|$1042.00|order_1042|订单1042号", "10425|21042|1042.5|3.1042|A1042"),
        ("500", "$500, or|1042,500|[100,500,200]|2, 500", "1,500|12 500|500,000|500\u00a0000"),
        ("1,500", "1,500 dollars", "21,500|1,500,000"),
        ("#1042", "1042|№1042|#1042", "#10425"),
        ("anna", "ANNA|Anna's|I am Anna.", "Hannah|Annabel|Joanna"),
        ("New  York", "new york|New\nYork", "New Yorker"),
        ("a+b (c)", "is a+b (c)?", "aab c"),
        ("café", "CAFE\u0301", "cafés"),
        ("Анна", "анна|АННЫ|Анне|Анну|с Анной", "Аня|Ани|Жанна|ванна|анналы|Антон"),
        ("Анной", "Анна|Анне", "Аня"),
        ("Аня", "Ане|Аню|Аней", "Анна|баня"),
        ("Иван", "Ивана|Ивану|Иваном", "Иванов|Иванова|диван|ива"),
        ("Петров", "Петрова|Петровым", "Пётр|Петра"),
        ("Сергей", "Сергея|Сергеем", "серьги|Сергеев"),
        ("Мария", "Марии|Марией", "Марина|март"),
        ("Павел", "Павла|Павлом", "павлин"),
        ("Артём", "Артем|Артёма", "артист"),
        ("заказ 1042", "заказа 1042|Заказов 1042", "заказчик 1042|заказ 10425"),
        ("Нижний Новгород", "в Нижнем Новгороде", "Великий Новгород"),
    ],
)
def test_whole_words_in_any_case_and_inflection(fact, hits, misses):
    assert [text for text in f"{hits}|{misses}".split("|") if mentions(text, fact)] == hits.split(
        "|"
    )


def test_a_fact_is_found_in_escaped_json():
    assert mentions(json.dumps({"note": "для\nАнны"}), "Анна")


def test_spans_point_into_the_text():
    assert spans("Анне, не Ане, а АННЕ", "Анна") == [(0, 4), (16, 20)]


@pytest.mark.parametrize("fact", ["", " \n", "x" * 201])
def test_an_empty_or_huge_fact_is_refused(fact):
    with pytest.raises(Problem, match="1 to 200 characters"):
        check_fact(fact)


@pytest.mark.parametrize("at", range(99_994, 100_003))
def test_a_long_text_is_searched_across_the_edges_of_its_windows(at):
    for word, expected in (("1042", [(at, at + 4)]), ("10425", []), ("51042", [])):
        text = " " * at + word + " " * 5_000
        assert (mentions(text, "1042"), spans(text, "1042")) == (bool(expected), expected)
    assert mentions(" " * at + r"\u0410\u043d\u043d\u0430" + " " * 5_000, "Анна")
