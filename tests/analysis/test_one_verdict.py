"""The trace, the audit, Compare and the highlighting agree on whether a text keeps a value."""

import json
import random
import re

import pytest

from tests.checkpoints.graphs import keep_three, write_file
from tests.policies.chats import assistant, calls, conversation, user
from threadglass.agent import OfflineChatModel
from threadglass.agent.analysis.audit.losses import audit_thread
from threadglass.agent.analysis.matching import spans
from threadglass.agent.analysis.probes import Probe
from threadglass.agent.analysis.trace import trace_thread
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.compare.compare import compare
from threadglass.agent.policies.spec import parse_policy

FRAMES = ["{}", "see {}.", "[{}]", "[1,{}]", '{{"a":[{},200]}}', "1,{}", "12 {}", "{},000", "{}.5"]
FRAMES += ["{},5", "{}.00", "#{}", "ORD-{}", "src/{}", "{}7", "x{}", "{} кг", "**{}**", "为{}号"]


def related_values(pick):
    """Return a statement's lead, and values that are equal, nearly equal or parts of each other."""
    a, b, c = pick.randint(1, 99), pick.randint(101, 999), pick.randint(11, 99)
    name = pick.choice(["Анна Анне Аня Анной", "Иван Ивану Иванов", "Павел Павла Павлов"]).split()
    return pick.choice(
        [
            ("My order is", [f"{a}{b}", f"{a},{b}", f"{a} {b}", f"{a},{b}.00", f"{b}"]),
            ("My total is", [f"{b}.{c}", f"{b},{c}", f"{b}.{c}1", f"{b}", f"{b}.0"]),
            ("My code is", [f"TK-{b}", f"tk-{b}", f"TK-{b}{a}", f"TK_{b}", f"A-TK-{b}"]),
            ("My file is", [f"log{a}.py", f"log{a}.pyc", f"log{a}@example.com"]),
            ("My phone is", [f"+7 900 {b}-{c}-08", f"7900{b}{c}08", f"+7 (900) {b} {c} 09"]),
            ("My exam is on", ["March 3", "March 3rd", "3 March", "March 30"]),
            ("My name is", ["Maria Lopez", "Maria", "Lopez Maria", "Maria Ruiz Lopez"]),
            ("Меня зовут", name),
        ]
    )


def verdicts(path, statement, value, later):
    """Trim the statement away, and ask each part whether the later text keeps the value."""
    write_file(path, statement, later, "go on", middleware=[keep_three])
    with open_database(str(path)) as history:
        status = trace_thread(history, "t", value).status
        lost = [text for loss in audit_thread(history, "t").losses for text in loss.values]
    assert status in ("present", "lost")

    def score(*last_turn, **asked):
        chat = conversation(user(statement), assistant(), user(later), assistant(), *last_turn)
        policy = parse_policy("trim:messages=3")
        return compare([chat], [policy], summarizer=OfflineChatModel(), **asked)[0]

    watched = score(user("go on"), assistant(), watch=[value])
    probed = score(probes=[Probe("well?", (value,))])
    needed = score(user("go on"), *calls(("find", {"value": value}, "ok")))
    assert (watched.watched, probed.probes, needed.needed) == (1, 1, 1)
    return {
        "trace": status == "present",
        "audit": value not in lost,
        "watched": watched.watched_kept == 1,
        "probe": probed.probes_kept == 1,
        "needed": needed.kept == 1,
    }


@pytest.mark.parametrize("seed", range(6))
def test_all_parts_give_one_verdict(tmp_path, seed):
    pick, seen = random.Random(seed), set()
    for case in range(25):
        lead, values = related_values(pick)
        value = pick.choice(values)
        later = pick.choice(FRAMES).format(pick.choice(values))
        if pick.random() < 0.2:
            later = json.dumps({"note": later})
        found = verdicts(tmp_path / f"{case}.db", f"{lead} {value}", value, later)
        if not re.search(r"\\u", later):  # Escaped text is found, but is not highlighted.
            found["highlighting"] = bool(spans(later, value))
        assert len(set(found.values())) == 1, (value, later, found)
        seen.update(found.values())
    assert seen == {True, False}


@pytest.mark.parametrize(
    ("value", "later", "is_kept"),
    [
        ("500", "it costs 1,500", False),
        ("1042", "about 1042.5", False),
        ("1500", "it costs 1,500", True),
        ("500", "[1,500]", True),
        ("1500", "[1,500]", False),
    ],
)
def test_a_number_is_read_whole(tmp_path, value, later, is_kept):
    found = verdicts(tmp_path / "a.db", f"My order is {value}", value, later)
    assert set(found.values()) == {is_kept}
