"""A lesson gives a verdict and a moral only where its run bears them out."""

import html
import re

import pytest
from streamlit.testing.v1 import AppTest

from tests.models.fake_provider import FakeProvider
from tests.ui.catalog import ROOT
from threadglass.agent.hosting import host
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.workspace.columns.workbench import editing, load_workbench


class Visit:
    def __init__(self, lesson):
        self.app = AppTest.from_file(str(ROOT / "app.py"), default_timeout=60)
        self.app.switch_page("pages/lessons.py").query_params.update(lesson=lesson, lang="en")
        self.app.run()
        self.session = self.app.session_state["session"]
        self.workspace = host.visitor(self.session.visitor).lessons

    def use(self, provider):
        self.session.model = ModelChoice("openai:gpt-6-luna", "sk-key", provider.url)

    def change(self, at, **fields):
        with editing(self.workspace) as workbench:
            workbench.change(workbench.columns[at].key, **fields)

    def say(self, at, text):
        key = load_workbench(self.workspace).columns[at].key
        self.app.chat_input(key=f"say-{key}").set_value(text).run()
        self.workspace.queue.wait(None)

    def step(self, times=1):
        for _ in range(times):
            self.app.button(key="step").click().run()
            self.workspace.queue.wait(None)

    def finish(self):
        workbench = load_workbench(self.workspace)
        self.step(len(workbench.rounds) - workbench.position)
        self.app.run()
        assert not self.app.exception
        (self.reveal,) = (e.proto.body for e in self.app.get("html") if "tg reveal" in e.proto.body)
        self.reveal = html.unescape(self.reveal)

    def part(self, name):
        found = re.search(f'class="{name}">(.*?)<', self.reveal)
        return found and found[1]

    def assert_withheld(self, reason):
        assert (self.part("verdict"), self.part("moral")) == (None, None)
        assert reason in self.reveal


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")
    with FakeProvider() as provider:
        yield provider


@pytest.mark.parametrize(
    "lesson", ["no-memory", "isolation", "resend", "blind-cut", "long-tool-turn", "trim"]
)
def test_a_rejected_key_gives_no_verdict(lesson, provider):
    visit = Visit(lesson)
    visit.use(provider)
    provider.fail(*["401"] * 10)
    visit.finish()
    visit.assert_withheld("rejected the API key")


def test_one_failed_turn_in_the_middle_gives_no_verdict(provider):
    visit = Visit("own-history")
    visit.use(provider)
    visit.step()
    provider.fail("401")
    visit.finish()
    visit.assert_withheld("Turn 2 failed")


@pytest.mark.parametrize(
    ("lesson", "verdict"),
    [("blind-cut", "No"), ("long-tool-turn", "Crash"), ("no-thread-id", "An error")],
)
def test_the_failure_that_a_lesson_is_about_counts_with_a_real_client(lesson, verdict, provider):
    visit = Visit(lesson)
    visit.use(provider)
    visit.finish()
    assert visit.part("verdict") == verdict
    assert visit.part("moral")


def test_a_real_models_other_answer_is_reported_without_the_moral(provider):
    provider.answer = lambda _: "I would guess Anna."
    visit = Visit("no-memory")
    visit.use(provider)
    visit.finish()
    assert (visit.part("verdict"), visit.part("moral")) == ("Yes", None)
    assert "I would guess Anna." in visit.reveal


def test_a_name_that_was_sent_survived_the_restart_whatever_the_model_says(provider):
    provider.answer = lambda _: "I would rather not say."
    visit = Visit("restart")
    visit.use(provider)
    visit.finish()
    assert visit.part("verdict") == "Only Boris's"


def test_a_summary_that_was_never_written_is_not_said_never_to_pay(provider):
    provider.answer = lambda _: "Fine."
    visit = Visit("payback")
    visit.use(provider)
    visit.finish()
    visit.assert_withheld("No summary was written.")


def test_a_change_of_model_on_the_way_gives_no_verdict(provider):
    visit = Visit("no-memory")
    visit.step()
    visit.use(provider)
    visit.finish()
    visit.assert_withheld("The model was changed")


@pytest.mark.parametrize(
    ("lesson", "at", "fields", "reason"),
    [
        ("summarize", 0, {"policy": "none"}, "The policy of anna-1 was changed."),
        ("long-tool-turn", 0, {"policy": "none"}, "The policy of anna-1 was changed."),
        ("no-memory", 0, {"memory": "sqlite"}, "The memory of anna-1 was changed."),
        ("new-thread", 1, {"thread": "anna-1"}, "A changed thread_id"),
    ],
)
def test_a_setting_that_the_question_rests_on_was_changed(lesson, at, fields, reason):
    visit = Visit(lesson)
    visit.change(at, **fields)
    visit.finish()
    visit.assert_withheld(reason)


def test_a_policy_that_was_changed_and_changed_back_still_counts():
    visit = Visit("summarize")
    policy = load_workbench(visit.workspace).columns[0].policy
    visit.change(0, policy="none")
    visit.step(4)
    visit.change(0, policy=policy)
    visit.finish()
    visit.assert_withheld("The policy of anna-1 was changed.")


def test_a_question_that_fits_any_policy_is_answered_without_the_moral():
    visit = Visit("trim")
    visit.change(0, policy="none")
    visit.finish()
    assert (visit.part("verdict"), visit.part("moral")) == ("Never", None)


def test_a_loss_in_a_typed_turn_is_dated_to_that_turn():
    visit = Visit("trim")
    visit.step(3)
    visit.say(0, "I like tea.")
    visit.finish()
    assert visit.part("verdict") == "4"


def test_a_name_typed_into_the_other_thread_is_not_called_a_leak():
    visit = Visit("isolation")
    visit.say(1, "My name is Anna.")
    visit.finish()
    visit.assert_withheld("Lines of your own came among the lesson's in boris-1.")


def test_a_line_typed_after_the_lesson_leaves_its_verdict():
    visit = Visit("checkpointer")
    visit.finish()
    visit.say(0, "How much can I spend?")
    visit.finish()
    assert visit.part("verdict") == "4"
    assert visit.part("moral")


def test_lines_that_were_erased_on_the_way_give_no_verdict():
    visit = Visit("checkpointer")
    visit.step()
    visit.workspace.erase("sqlite", "anna-1")
    visit.finish()
    visit.assert_withheld("do not hold all of the lesson's lines")


_HIDING = """
from langchain.agents.middleware import wrap_model_call

@wrap_model_call
def hide(request, handler):
    return handler(request.override(messages=request.messages[-3:]))
"""


@pytest.mark.parametrize(
    ("edit", "verdict"),
    [
        (lambda hook: hook.replace("LIMIT = 6", "LIMIT = 4"), "3"),
        (lambda hook: hook.replace("LIMIT = 6", "LIMIT = 8"), "Never"),
        (lambda hook: hook.replace("LIMIT = 6", "LIMIT = 2"), None),
        (lambda hook: hook.replace("[clear, *last[at:]]", "[clear, *last[at:]][:]"), "4"),
        (lambda hook: hook.replace("last[at:]", "last[99]"), None),
        (lambda hook: _HIDING, "3"),
    ],
)
def test_a_changed_hook_gets_the_verdict_of_its_own_run_and_no_moral(edit, verdict):
    visit = Visit("trim")
    visit.change(0, code=edit(load_workbench(visit.workspace).columns[0].code))
    visit.finish()
    assert (visit.part("verdict"), visit.part("moral")) == (verdict, None)
    next(b for b in visit.app.button if b.label == "Run the lesson's hook").click().run()
    visit.finish()
    assert visit.part("verdict") == "4"
    assert visit.part("moral")


def test_an_edit_that_was_not_run_leaves_the_verdict_even_if_it_does_not_parse():
    visit = Visit("trim")
    visit.finish()
    visit.change(0, code="def (")
    visit.finish()
    assert visit.part("moral")
    assert not visit.app.code


def test_a_name_in_the_system_prompt_is_not_called_memory():
    visit = Visit("no-memory")
    visit.change(0, system="The user's name is Anna.")
    visit.finish()
    visit.assert_withheld("The code or the system prompt of anna-1 was changed.")


def test_a_fact_that_is_trimmed_in_a_turn_whose_call_fails_is_lost(provider):
    visit = Visit("trim")
    visit.step(3)
    visit.use(provider)
    provider.fail("401")
    visit.say(0, "What is my name?")
    visit.app.run()
    drawn = "".join(element.proto.body for element in visit.app.get("html"))
    assert re.findall(r'class="fact (\w+)"', drawn)[0] == "lost"
    assert "lost in turn 4" in drawn
