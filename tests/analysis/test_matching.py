import json
import random
import subprocess
import sys

import pytest

from threadglass.agent.analysis.matching import (
    FactFinder,
    IndexedText,
    check_fact,
    mentions,
    parse_fact,
    spans,
)
from threadglass.agent.problems import Problem


@pytest.mark.parametrize(
    ("fact", "hits", "misses"),
    [
        ("1042", "#1042.|(1042)|$1042.00|order_1042|订单1042号", "10425|21042|1042.5|3.1042|A1042"),
        ("500", "$500, or|1042,500|[100,500,200]|2, 500", "1,500|12 500|500,000|500\u00a0000"),
        ("500", '[1,500]|[-1,500]|[500,100.5]|{"a":[2,500,"x"]}|Ann,1,500', "[1,500 USD]|2.500"),
        ("1,500", "1,500 dollars|1500|1 500,00 ₽|[1500,200]", "21,500|1,500,000|[1,500]|1500.5"),
        ("1500", '$1,500.00|1\u202f500|{"sum":"1,500"}|[1,500 USD]', "1.500|15,00|1,5000"),
        ("12,5", "12.5|12,5 кг|12,5кг", "[12,5]|12, 5|125|112,5|12,55|1,12,5"),
        ("20", "20mg|at 20.|room 20-B", "2024-05-20|20:15|20,5|A20|20F"),
        ("3.1", "3.1|v 3.1.", "3.10|3.1.4|2.3.1"),
        ("1,042.50", '{"deposit":1042.5}|1 042,50', "1042.05|1042|10425"),
        ("19.9", "$19.90|19,90 ₽", "19.09|19.901|199"),
        ("2026-03-14", '"2026-03-14T10:00:00Z"|on 2026-03-14.', "2026-03-15T10:00|2026-03-140"),
        (
            "2026-03-14",
            "March 14|14 марта|Mar. 14th, 2026|the 14th of March 2026|14.03.2026|a_2026-03-14.log",
            "March 14, 2025|14 марта 2025 года|14 Mar. 2025|March 14-16, 2025|14.03.2025|March 15",
        ),
        (
            "March 14",
            "2026-03-14|2025-03-14T10:00|14-го марта|March 14, 2025|14.03.2026|14\u00a0March",
            "2026-04-14|2026-03-04|2026-03-140|14 мая|1.14.03.2026|14.03",
        ),
        ("May 4-6, 2026", "on May 4-6, 2026", "May 4, 2026"),
        ("4 сентября 2026 года", "2026-09-04|Sept 4|4 сентября 2026г.", "2027-09-04|Sept 4, 2027"),
        ("9:30", "09:30|9:30am|2026-03-14T09:30:00", "19:30|9:03"),
        ("555-123-4567", "+1 555-123-4567|555 123 4567|555.123.4567", "555-123-45678|555-123-4568"),
        ("916 123-45-67", "+7 916 123-45-67|8 (916) 123-45-67", "+7 917 123-45-67"),
        ("TK-55", "tk-55|X-TK-55|TK-55 500|a/TK-55.json", "TK-551|TK 55|ATK-55|TK-55.1"),
        ("092А", "поезд 092а", "092|092У"),
        ("o@example.com", "<O@example.com>.", "jo@example.com|o@example.org|o example com"),
        ("March 3", "march 3rd|the 3rd of March|3 Mar|Mar. 3", "March 30|3 marks|March, with 3"),
        ("room 12", "room 12 may be free|Room #12", "12 rooms|room 7, floor 12|room 120"),
        ("+7 900 555-31-08", "79005553108|+7 (900) 555 31 08", "+7 900 555-31-09"),
        ("555-31-08", "+7 900 555-31-08", "+7 900 555-31-09"),
        ("79005553108", "+7 900 555-31-08", "+7 900 555-31-0"),
        ("Maria Lopez", "MARIA LOPEZ's|Maria, Lopez", "Maria Ruiz and Ana Lopez|Lopez Maria"),
        ("C++", "c++|C++, Go", "plan C|C#"),
        ("北京", "我在北京住", "北方的京"),
        ("→", "a→b", "a->b"),
        ("Вася", "Васе|с Васей", "как вас зовут"),
        ("Вера", "с Верой|ВЕРЕ|вера|меня зовут вера|Имя: вера", "верю|Верю!|на веру|Верь|моя вера"),
        ("Верой", "Вера|я вера", "верой и правдой"),
        ("Марта", "о Марте|это марта|Марта, 3 марта", "в марте|Март|конец марта|с 8 Марта"),
        ("Надя", "Наде|с надей|спасибо, надя", "надо|Надо|над"),
        ("Тёма", "с Тёмой|я тёма|Теме", "по теме|тем|Тем"),
        ("Роман", "Романа|зовут роман", "читаю роман|в романе|Романов"),
        ("вера", "с Верой|моя вера", "верба"),
        ("Вера Ким", "для веры ким", "верю, Том"),
        ("Москва", "живу в москве", "москвич"),
        ("Том", "Тома|с Томом", "Томск"),
        ("#1042", "1042|№1042|#1042", "#10425"),
        ("anna", "ANNA|Anna's|I am Anna.", "Hannah|Annabel|Joanna"),
        ("New  York", "new york|New\nYork", "New Yorker"),
        ("a+b (c)", "is a+b (c)?", "aab c"),
        ("café", "CAFE\u0301", "cafés"),
        (
            "Анна",
            "меня зовут анна|АННЫ|Анне|Анну|с Анной|с анной",
            "Аня|Ани|Жанна|ванна|анналы|Антон",
        ),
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
def test_whole_words_and_numbers_in_any_spelling(fact, hits, misses):
    texts, finder = f"{hits}|{misses}".split("|"), FactFinder([parse_fact(fact)])
    assert [text for text in texts if mentions(text, fact)] == hits.split("|")
    assert [text for text in texts if spans(text, fact)] == hits.split("|")
    assert [text for text in texts if finder.found_in(IndexedText(text))] == hits.split("|")


@pytest.mark.parametrize(
    ("fact", "written"),
    [("Анна", "Анны"), ("Вера", "Веры"), ("1042", "1042"), ("Noël", "Noe\u0308l")],
)
@pytest.mark.parametrize("is_escaped", [True, False])
@pytest.mark.parametrize("repeats", [1, 2_000])
def test_a_fact_is_highlighted_where_folding_moves_it(fact, written, is_escaped, repeats):
    note = "Straße 🙂 для\n" * repeats + f"{written}, {written}"
    text = json.dumps({"note": note}, ensure_ascii=is_escaped)
    marked = [json.loads(f'"{text[start:end]}"') for start, end in spans(text, fact)]
    assert marked == [written, written]
    assert mentions(text, fact) and IndexedText(text).holds(parse_fact(fact))


def test_spans_point_into_the_text():
    assert spans("Анне, не Ане, а АННЕ", "Анна") == [(0, 4), (16, 20)]
    assert spans("pay $1,500.00 by 3 Mar", "1500") == [(5, 13)]
    assert spans("pay $1,500.00 by 3 Mar", "March 3") == [(17, 22)]


PIECES = "1 12 500 00 .5 , . - : / + ( ) [ ] _ # a c++ mg pm x é Mar 3rd of Иван Вас е ов л 北 →"
PIECES += " Вера вера Вер ой я марта 2026 2026-03-12 12.03.2025"


@pytest.mark.parametrize("seed", range(5))
def test_one_fact_and_many_facts_are_found_alike(seed):
    pick, hits = random.Random(seed), 0
    pieces = [*PIECES.split(), *" " * 8, "\n"]
    for _ in range(300):
        parts = pick.choices(pieces, k=14)
        text = "".join(parts)
        facts = {"".join(parts[at : at + pick.randint(1, 5)]).strip() for at in range(14)} - {""}
        found = FactFinder(map(parse_fact, facts)).found_in(IndexedText(text))
        assert {fact.text for fact in found} == {f for f in facts if mentions(text, f)}, text
        assert all(mentions(fact, fact) for fact in facts)
        hits += len(found)
    assert hits > 1_000


def test_the_analysis_imports_neither_langchain_nor_the_offline_model():
    code = """
import importlib, pkgutil, sys
from threadglass.agent import analysis
for module in pkgutil.walk_packages(analysis.__path__, f"{analysis.__name__}."):
    importlib.import_module(module.name)
print([name for name in sys.modules if name.startswith("langchain") or ".offline" in name])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_finder_tries_only_the_facts_that_a_text_could_hold(monkeypatch):
    tried = []
    monkeypatch.setattr(IndexedText, "holds", lambda _, fact: tried.append(fact.text))
    finder = FactFinder(parse_fact(f"order ORD-{number}") for number in range(2_000))
    finder.found_in(IndexedText("Your order ORD-1042 has left."))
    assert tried == ["order ORD-1042"]


@pytest.mark.parametrize("fact", ["", " \n", "x" * 201])
def test_an_empty_or_huge_fact_is_refused(fact):
    with pytest.raises(Problem, match="1 to 200 characters"):
        check_fact(fact)


@pytest.mark.parametrize("at", [*range(19_994, 20_003), *range(21_994, 22_003)])
def test_a_long_text_is_searched_across_the_edges_of_its_windows(at):
    for word, expected in (("1042", [(at, at + 4)]), ("10425", []), ("51042", [])):
        text = " " * at + word + " " * 5_000
        assert (mentions(text, "1042"), spans(text, "1042")) == (bool(expected), expected)
        assert IndexedText(text).holds(parse_fact("1042")) == bool(expected)
    escaped = " " * at + r"\u0410\u043d\u043d\u0430" + " " * 5_000
    assert mentions(escaped, "Анна") and IndexedText(escaped).holds(parse_fact("Анна"))
