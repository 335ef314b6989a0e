"""Every lesson, played on its page in both languages. Its point is checked in the checkpoints."""

import html
import re
import tomllib
import warnings
from contextlib import nullcontext

import pytest
from langchain_core.exceptions import ContextOverflowError
from streamlit.testing.v1 import AppTest

from tests.released.pages import visit
from tests.ui.catalog import ROOT, russian
from threadglass.agent.analysis.window.bars import tokens_sent
from threadglass.agent.hosting import host
from threadglass.agent.middleware.messages import to_message
from threadglass.agent.middleware.tokens import count_tokens, tool_tokens
from threadglass.agent.workspace.columns.progress import outcomes, payback_turn
from threadglass.agent.workspace.columns.workbench import editing, load_workbench
from threadglass.agent.workspace.scenarios.files import built_in_names

NAMES = {"en": ("Anna", "Boris"), "ru": ("Анна", "Борис")}
TEXTS = tomllib.loads((ROOT / "ui/lessons/lessons.toml").read_text(encoding="utf-8"))


def no_memory(names, anna):
    assert not anna.answered_with(names[0])
    assert [len(call.sent) for call in anna.calls] == [2, 2]
    return "No"


def checkpointer(names, anna):
    assert anna.answered_with(names[0], 1)
    assert anna.stored[1] == 4
    assert anna.answered_with("1042")
    return "4"


def isolation(names, anna, boris):
    assert anna.answered_with(names[0])
    assert boris.trace(names[0]).status == "never_seen"
    return "No"


def restart(names, anna, boris):
    assert anna.stored == [2]
    assert not anna.answered_with(names[0])
    assert boris.answered_with(names[1])
    return "Only Boris's"


def cost(names, whole, trimmed):
    sent = [tokens_sent(bars) for bars in whole.bars if tokens_sent(bars)]
    assert sent == sorted(set(sent))
    assert "context window" in str(whole.failure[1])
    assert trimmed.failure is None
    assert sum(sent[:6]) > 2.2 * sum(sent[:3])
    return "It more than doubles"


def trim(names, anna):
    assert anna.stored == [2, 4, 6, 6]
    marker, *kept = anna.first_cut.returned[0].value
    assert (marker.role, kept[0].role) == ("remove", "user")
    assert anna.trace(names[0]).reason == "trimmed"
    assert not anna.answered_with(names[0])
    return "4"


def summarize(names, anna):
    assert anna.first_cut.after[0].summary
    assert anna.answered_with(names[0])
    assert anna.trace("1042").status == "summarized"
    return "Yes"


def recall(names, trimmed, summarized, recalled):
    assert [who.answered_with(names[0]) for who in (trimmed, summarized, recalled)] == [0, 1, 1]
    assert recalled.trace(names[0]).reason == "request_edited"
    assert [m.summary for m in recalled.calls[-1].sent if names[0] in m.text] == ["recall"]
    return "Yes"


def payback(names, whole, summarized):
    cut = summarized.first_cut
    assert cut.after[0].summary
    assert len(cut.after) == 11
    assert summarized.answered_with(names[0], -2)
    assert summarized.answered_with("1042")
    assert payback_turn(whole, summarized) > cut.turn
    return "In a later turn"


def choice(names, trimmed, summarized):
    assert trimmed.totals[-1] < summarized.totals[-1]
    assert [user.answered_with(names[0]) for user in (trimmed, summarized)] == [False, True]
    return "Trimming"


def own_history(names, anna):
    assert len(anna.calls[-1].sent) == 6
    return "The whole history"


def no_thread_id(names, anna):
    assert "thread_id" in str(anna.failure[1])
    return "An error"


def one_thread(names, anna, boris):
    assert boris.answered_with("1042")
    return "Yes"


def resend(names, anna):
    assert anna.stored == [2, 6, 12]
    return "12"


def blind_cut(names, anna):
    assert {(v.rule, v.message.role) for v in anna.violations} == {("result_without_call", "tool")}
    return "No"


def old_checkpoints(names, anna):
    assert anna.trace("555-0142").status == "lost"
    assert anna.holding("555-0142") == (10, 12)
    return "Yes"


def long_tool_turn(names, naive, careful):
    assert "IndexError" in str(naive.failure[1])
    assert (careful.failure, careful.stored[-1]) == (None, 8)
    return "Crash"


def summarizer_input(names, limited, unlimited):
    assert limited.trace(names[0]).reason == "not_shown_to_summarizer"
    assert unlimited.answered_with(names[0])
    return "No"


def store(names, first, second, boris):
    (write,) = [write for step in first.steps[1] for write in step.store_writes]
    assert write.namespace == "users.anna"
    assert (write.before, write.after) == (
        {"facts": [first.turns[0].text]},
        {"facts": [turn.text for turn in first.turns]},
    )
    for fact in (names[0], "1042"):
        assert second.answered_with(fact)
        assert not boris.last_sent(fact)
    return "Only Anna"


def one_namespace(names, first, second, boris):
    assert boris.answered_with(names[0])
    assert boris.answered_with("1042")
    return "Anna and Boris"


def overwritten_profile(names, first, second):
    assert second.trace(names[0]).reason == "store_overwritten"
    assert not second.last_sent(names[0])
    return "Only the order"


def cache(names, whole, trimmed, stepped):
    assert trimmed.totals[-1] < stepped.totals[-1] < whole.totals[-1]
    assert bill(stepped) < bill(whole) < bill(trimmed)
    return "Trimming in steps"


def bill(user):
    """The rule `last-message`, worked out from the requests and not from their bars."""
    total, cached = 0, {}
    for call in user.calls:
        prompt = tuple(message.full_text for message in call.sent)
        size = count_tokens(call.sent) + tool_tokens(call.tools)
        read = max((n for start, n in cached.items() if prompt[: len(start)] == start), default=0)
        if size < 1024:
            total += size
        else:
            total += 0.1 * read + 1.25 * (size - read)
            cached[prompt] = size
    return total


POINTS = {
    "no-memory": no_memory,
    "checkpointer": checkpointer,
    "isolation": isolation,
    "new-thread": isolation,
    "restart": restart,
    "cost": cost,
    "trim": trim,
    "summarize": summarize,
    "payback": payback,
    "choice": choice,
    "recall": recall,
    "own-history": own_history,
    "no-thread-id": no_thread_id,
    "one-thread": one_thread,
    "resend": resend,
    "blind-cut": blind_cut,
    "old-checkpoints": old_checkpoints,
    "long-tool-turn": long_tool_turn,
    "summarizer-input": summarizer_input,
    "store": store,
    "one-namespace": one_namespace,
    "overwritten-profile": overwritten_profile,
    "cache": cache,
}
MENDED = {
    "no-thread-id": "It answers, and remembers",
    "one-thread": "No",
    "resend": "6",
    "blind-cut": "Yes",
}


def play(lesson, language):
    app = AppTest.from_file(str(ROOT / "app.py"), default_timeout=60)
    app.switch_page("pages/lessons.py").query_params.update(lesson=lesson, lang=language)
    app.run()
    while not app.button(key="step").disabled:
        assert verdict(app) is None
        app.button(key="step").click().run()
    assert not app.exception
    return app, host.visitor(app.session_state["session"].visitor).lessons


def verdict(app):
    page = "".join(element.proto.body for element in app.get("html"))
    found = re.search('class="verdict">(.*?)<', page)
    return found and html.unescape(found[1])


def worded(text, language):
    """A lesson's option, or a sentence of the catalog, as that language has it."""
    options = (forms(label) for lesson in TEXTS.values() for label in lesson["options"].values())
    translated = russian() | {option[0]: option[-1:] for option in options}
    return translated.get(text, [text])[0] if language == "ru" else text


def forms(text):
    return [text] if isinstance(text, str) else [text["en"], text["ru"]]


def check_snippets(app, workspace):
    """Each displayed snippet, run as it is, must answer and store what the column's agent did."""
    workbench = load_workbench(workspace)
    played = outcomes(workspace, workbench)
    if TEXTS[workbench.source].get("shares_hook"):
        (snippet,) = app.code
        replies = []
        exec(snippet.value, {"print": replies.append})
        assert replies == [reply for who in played for reply in who.replies]
        return
    for column, snippet, who in zip(workbench.columns, app.code, played, strict=True):
        replies = []
        scope = {"print": replies.append}
        with (
            pytest.raises((ValueError, IndexError, ContextOverflowError))
            if who.failure
            else nullcontext()
        ):
            exec(snippet.value, scope)
        assert all(line in snippet.value for line in column.lines)
        if who.failure:
            assert replies == who.replies[: who.replies.index("")]
            continue
        assert replies[-len(who.replies) :] == who.replies
        sharing = [other for other in workbench.columns if other.thread == column.thread]
        if column.memory != "none" and column is sharing[-1]:
            stored = scope["agent"].get_state(scope["config"]).values["messages"]
            expected = workspace.memory(column.memory).messages(column.thread)
            assert [to_message(m).full_text for m in stored] == [m.full_text for m in expected]


def test_every_lesson_has_its_point_checked():
    app, _ = play("no-memory", "en")
    assert len(app.selectbox[0].options) == len(POINTS)
    assert set(POINTS) <= set(built_in_names())


@pytest.mark.parametrize("language", ["en", "ru"])
@pytest.mark.parametrize("lesson", POINTS)
def test_a_lesson_makes_its_point(lesson, language, tmp_path, monkeypatch):
    app, workspace = play(lesson, language)
    answer = POINTS[lesson](NAMES[language], *outcomes(workspace, load_workbench(workspace)))
    assert verdict(app) == worded(answer, language)
    monkeypatch.chdir(tmp_path)
    warnings.simplefilter("ignore", ResourceWarning)
    check_snippets(app, workspace)
    for snippet in app.code:
        for words in re.findall(r"(?:# |system_prompt=)(.*)", snippet.value):
            assert bool(re.search("[а-я]", words)) == (language == "ru"), words
    if lesson in MENDED:
        (tmp_path / "mended").mkdir()
        monkeypatch.chdir(tmp_path / "mended")
        app.toggle(key="mistake").set_value(False).run()
        assert verdict(app) == worded(MENDED[lesson], language)
        check_snippets(app, workspace)


def reveal(app):
    return next(each.proto.body for each in app.get("html") if 'class="verdict"' in each.proto.body)


def test_the_cache_lesson_shows_each_threads_tokens_and_bill_and_names_its_rule():
    app, workspace = play("cache", "en")
    users = outcomes(workspace, load_workbench(workspace))
    shown = [int(n.replace(",", "")) for n in re.findall(r"(\d+,\d{3})<", reveal(app))]
    expected = [int(n.replace(",", "")) for n in column_totals(app)] + [
        bill(user) for user in users
    ]
    assert shown == pytest.approx(expected, abs=1)
    assert "last-message" in reveal(app)


def column_totals(app):
    page = "".join(element.proto.body for element in app.get("html"))
    return re.findall(r'class="total">≈?([\d,]+) tokens', page)


def test_the_cost_lessons_sentences_and_chart_have_the_columns_totals():
    app, _ = play("cost", "en")
    whole, trimmed = column_totals(app)
    charted = re.findall(r'title="([\d,]+) / ([\d,]+)"', reveal(app))
    assert charted[-1][0] == whole
    assert f"By turn {len(charted)}: {whole}, or" in reveal(app)
    assert f"{charted[-1][1]}. In all: {trimmed}." in reveal(app)


def test_the_payback_lessons_chart_ends_on_the_columns_totals():
    app, _ = play("payback", "en")
    assert re.findall(r'title="([\d,]+ / [\d,]+)"', reveal(app))[-1] == " / ".join(
        column_totals(app)
    )


def test_the_reveal_follows_the_run_and_not_the_script():
    app, workspace = play("trim", "en")
    key = load_workbench(workspace).columns[0].key
    app.text_input(key=f"id-{key}").set_value("elsewhere").run()
    assert verdict(app) is None
    with editing(workspace) as workbench:
        workbench.change(key, policy="none")
    app.button(key="reset").click().run()
    for _ in range(4):
        app.button(key="step").click().run()
    assert verdict(app) == "Never"


def test_a_column_moved_onto_another_thread_does_not_borrow_its_answers():
    app, workspace = play("new-thread", "en")
    app.text_input(key=f"id-{load_workbench(workspace).columns[1].key}").set_value("anna-1").run()
    assert verdict(app) is None


def test_the_new_thread_lesson_gives_the_store_lessons_number():
    for moral in forms(TEXTS["new-thread"]["moral"]):
        assert re.findall(r"\d+", moral) == [str(list(TEXTS).index("store") + 1)]


def lesson_texts():
    for lesson in TEXTS.values():
        yield from (lesson["text"], lesson["question"], lesson["moral"])
        yield from lesson["options"].values()


def test_every_text_of_a_lesson_is_in_both_languages():
    for text in lesson_texts():
        assert text.isdecimal() if isinstance(text, str) else re.search("[а-я]", text["ru"]), text


def test_a_guess_outlives_a_reload():
    app = visit("lessons", lesson="no-memory", projector="1")
    app.button(key="guess-A").click().run()
    for _ in range(2):
        app.button(key="forward").click().run()
    assert verdict(visit("lessons", projector="1")) == "No — your guess was “Yes”"


def test_no_text_places_a_column_on_the_left_or_right():
    # A phone stacks them.
    sides = re.compile(r"\b(?:the (?:left|right)|слева|справа|лев(?:ый|ой|ом|ая))\b", re.IGNORECASE)
    texts = [text for english, translated in russian().items() for text in (english, *translated)]
    texts += [form for text in lesson_texts() for form in forms(text)]
    assert [text for text in texts if sides.search(text)] == []
