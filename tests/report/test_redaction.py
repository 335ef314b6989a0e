"""What a middleware redacted is nowhere in a report, and what it merely dropped still is."""

import re

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    PIIDetectionError,
    PIIMiddleware,
    SummarizationMiddleware,
    before_model,
    wrap_model_call,
)
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from tests.checkpoints.graphs import chain, keep_three, on, say
from tests.report.reports import CARD, EMAIL, Shop, headline, report, words, write_thread
from threadglass.agent.inspection.masks import MaskFinder
from threadglass.agent.inspection.redaction import HIDDEN, Redactor
from threadglass.agent.middleware.values import Message

SAID = f"My order is 1042, and my email is {EMAIL}."
SOURCES = {"input": SAID, "output": "Tell me", "tool_results": "Look me up"}


def has_email(page):
    return EMAIL in words(page) or "example.com" in page


def masked(text):
    return text.replace(EMAIL, "[email]")


@pytest.mark.parametrize("source", SOURCES)
def test_an_address_that_nothing_redacts_is_shown(tmp_path, source):
    assert has_email(report(write_thread(tmp_path / "a.db", [SOURCES[source]])))


@pytest.mark.parametrize("record", [True, False])
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("strategy", ["redact", "mask", "hash"])
def test_langchains_redaction(tmp_path, strategy, source, record):
    applies = {"apply_to_input": False, f"apply_to_{source}": True}
    pii = PIIMiddleware("email", strategy=strategy, **applies)
    lines = ["My order is 2087.", SOURCES[source], "Hello.", "Bye."]
    path = write_thread(tmp_path / "a.db", lines, pii, keep_three, record=record)
    for options in ([], ["--fact", "2087"]):
        page = report(path, *options)
        assert not has_email(page)
        assert "My order is 2087." in words(page)


@pytest.mark.parametrize("source", SOURCES)
def test_what_was_blocked_is_hidden(tmp_path, source):
    applies = {"apply_to_input": False, f"apply_to_{source}": True}
    pii = PIIMiddleware("email", strategy="block", **applies)
    with pytest.raises(PIIDetectionError):
        write_thread(tmp_path / "a.db", ["My order is 2087.", SOURCES[source]], pii)
    page = report(tmp_path / "a.db")
    assert not has_email(page)
    assert "My order is 2087." in words(page)
    assert "It stopped on an error: PIIDetectionError" in words(page)


def test_a_message_that_an_unknown_detector_blocked_is_hidden_whole(tmp_path):
    pii = PIIMiddleware("passport", detector=r"P\d{6}", strategy="block")
    with pytest.raises(PIIDetectionError):
        write_thread(tmp_path / "a.db", ["My order is 2087.", "It is P445566."], pii)
    shown = words(report(tmp_path / "a.db"))
    assert ("P445566" in shown, "2087" in shown) == (False, True)


@before_model
def mask_stored(state, runtime):
    copies = [m.model_copy(update={"content": masked(m.text)}) for m in state["messages"]]
    return {"messages": copies}


@before_model
def mask_under_a_new_id(state, runtime):
    last = state["messages"][-1]
    return {"messages": [RemoveMessage(id=last.id), HumanMessage(masked(last.text))]}


@wrap_model_call
def mask_request(request, handler):
    copies = [m.model_copy(update={"content": masked(m.text)}) for m in request.messages]
    return handler(request.override(messages=copies))


@wrap_model_call
def mask_and_trim_new_messages(request, handler):
    copies = [type(m)(masked(m.text)) for m in request.messages[-3:]]
    return handler(request.override(messages=copies))


@pytest.mark.parametrize(
    "hook", [mask_stored, mask_under_a_new_id, mask_request, mask_and_trim_new_messages]
)
def test_a_hand_written_redaction(tmp_path, hook):
    path = write_thread(tmp_path / "a.db", ["I am Boris.", SAID, "Hello.", "Bye."], hook)
    for options in ([], ["--fact", "1042"], ["--fact", EMAIL.upper()]):
        page = report(path, *options)
        assert not has_email(page.lower())
        assert f"My order is 1042, and my email is {HIDDEN}." in words(page)
        assert "my email is [email]." in words(page)
        assert "I am Boris." in words(page)


class Profile(AgentState):
    profile: dict
    openai_api_key: str


def test_a_redacted_value_is_hidden_in_fields_and_however_it_is_written(tmp_path):
    profile = {"card": 4111111111111111, "note": "Paid by 4111-1111-1111-1111", "city": "Kazan"}
    lines = [{"messages": "Hello.", "profile": profile}, f"My card is {CARD}."]
    pii = PIIMiddleware("credit_card", strategy="mask")
    path = write_thread(tmp_path / "a.db", lines, pii, state_schema=Profile)
    page = report(path, "--fact", "4111")
    assert "4111" not in words(page)
    assert "Kazan" in words(page)
    assert "**** **** **** 1111" in words(page)
    assert HIDDEN in headline(page)


def test_a_url_is_hidden_without_the_comma_that_its_detector_took(tmp_path):
    line = {"messages": "See https://corp.io/a, please.", "profile": {"site": "https://corp.io/a"}}
    path = write_thread(tmp_path / "a.db", [line], PIIMiddleware("url"), state_schema=Profile)
    assert "corp.io" not in report(path)


def test_what_only_a_subgraph_redacted_is_hidden_in_its_caller(tmp_path):
    inner = create_agent(Shop(), middleware=[PIIMiddleware("email")])

    def ask(state):
        return {"messages": inner.invoke(state)["messages"][-1:]}

    with SqliteSaver.from_conn_string(str(tmp_path / "a.db")) as saver:
        say(chain(saver, ask=ask), SAID)
    assert not has_email(report(tmp_path / "a.db"))


@before_model
def cut_results(state, runtime):
    results = [m for m in state["messages"] if m.type == "tool"]
    return {"messages": [m.model_copy(update={"content": "[old result]"}) for m in results]}


@pytest.mark.parametrize(
    "middleware",
    [
        keep_three,
        cut_results,
        SummarizationMiddleware(Shop(), trigger=("messages", 5), keep=("messages", 1)),
        ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=0)]),
        ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=0, placeholder="***")]),
    ],
    ids=["trim", "cut", "summarize", "clear", "clear with stars"],
)
def test_a_dropped_fact_is_not_hidden(tmp_path, middleware):
    lines = ["Look me up", "Hello.", "Bye.", "What is my order?"]
    page = report(write_thread(tmp_path / "a.db", lines, middleware), "--fact", "ORD-7781")
    assert re.match("[✕◐] ORD-7781: (lost|hidden)", headline(page))
    assert f'{{"order":"ORD-7781","email":"{EMAIL}"}}' in words(page)
    assert words(page).count(HIDDEN) == 1  # The footer explains the sign.


@pytest.mark.parametrize(
    ("old", "new", "values"),
    [
        ("I am Anna Petrova, from Kazan", "I am <PERSON>, from <CITY>", {"Anna Petrova", "Kazan"}),
        ("Меня зовут Анна.", "Меня зовут [скрыто].", {"Анна"}),
        ("a@b.io, c@d.io", "[REDACTED_EMAIL], [REDACTED_EMAIL]", {"a@b.io", "c@d.io"}),
        ("Anna <a@b.io>", "Anna <[REDACTED_EMAIL]>", {"a@b.io", "<a@b.io>"}),
        ("pin:4471 ok", "pin:[PIN] ok", {"4471"}),
        ("The PIN is 4471", "The PIN is XXXX", {"4471"}),
        ("From 10.1.2.3 today", "From *.*.*.3 today", {"10.1.2.3"}),
        ("See https://a.io/x?k=1 now", "See [MASKED_URL] now", {"https://a.io/x?k=1"}),
        ("Call +7 912 555-01-02 now", "Call  now", {"+7 912 555-01-02"}),
        ("Write to a@b.io", "Write to user1@fake.invalid", {"a@b.io"}),
        ("All of this is secret", "[REDACTED]", {"All of this is secret"}),
        ("My order is 1042, thanks", "My order is… [truncated]", set()),
        ("My order is 1042, thanks", "My order is [12 more chars]", set()),
        ("My order is 1042, thanks", "My order", set()),
        ("My order is 1042, thanks", "My order *** truncated ***", set()),
        ("I am Anna, hello", "I am __NAME__, hello", {"Anna"}),
        ("My order is 1042", "My order is 2087", set()),
        ("My order is 1042", "My order is **1042**", set()),
        ("My order is 1042", "[memory] My order is 1042", set()),
        ("My order is 1042", "[REMOVED]", set()),
        ("a@b.io", "[cleared]", set()),
        ("Order 1042 for a@b.io is late", "The user asked about a delay.", set()),
    ],
)
def test_which_edits_are_redactions(old, new, values):
    finder = MaskFinder()
    finder.compare([Message("1", "user", old)], [Message("1", "user", new)])
    assert finder.values == values


def test_a_prompt_that_quotes_the_conversation_with_masks():
    finder = MaskFinder()
    stored = [Message("1", "user", "Call +79125550102."), Message("2", "user", SAID)]
    finder.compare(stored, [Message("", "system", f"Answer this.\nuser: {masked(SAID)}\nagent:")])
    assert finder.values == {EMAIL}


def test_a_trimmed_message_is_not_taken_for_the_original_of_a_masked_one():
    finder = MaskFinder()
    trimmed = [Message("1", "user", "My order is 1042")]
    finder.compare(trimmed, [Message("2", "user", "My email is [REDACTED_EMAIL]")])
    finder.compare(trimmed, [Message("2", "user", "[REDACTED_EMAIL]")])
    assert finder.values == set()


def test_keys_and_paths_are_left_out(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "from-the-environment")
    path = tmp_path / "private name.db"

    def customer() -> str:
        """Look the customer up."""
        raise OSError(f"{path}, /vault/keys.py, lib/hooks.py and http://gateway.corp:8/v1 failed")

    config = on()
    config["configurable"] |= {"service_token": "from-the-config", "region": "eu-north-7"}
    profile = {
        "auth": {"Authorization": "from-a-header"},
        "log": "Read /home/anna/shop/app.py and C:\\Users\\anna\\app.py, api_key=from-a-text",
        "db": "postgresql://anna:from-a-url@db.corp/shop",
    }
    lines = [
        {"messages": "Hello.", "profile": profile, "openai_api_key": "from-a-field"},
        "Try from-the-config, from-a-field, from-the-environment or sk-abcdefghijklmnop1234.",
        "My draft is /home/me/draft.txt",
        "Look me up",
    ]
    with pytest.raises(OSError, match="failed"):
        write_thread(path, lines, tools=[customer], config=config, state_schema=Profile)
    page = report(path)
    private = "from- sk-abc private vault hooks.py .corp anna eu-north"
    assert [part for part in [*private.split(), tmp_path.name] if part in words(page)] == []
    assert "It stopped on an error: OSError" in words(page)
    assert "My draft is /home/me/draft.txt" in words(page)


def test_a_workspaces_id_is_left_out_of_its_threads_name(tmp_path):
    thread = "0123456789abcdef\x1fanna-1"
    page = report(write_thread(tmp_path / "a.db", ["Hi."], config=on(thread)), thread=thread)
    assert "Thread anna-1" in page
    assert "0123456789abcdef" not in page


def test_a_blocked_message_hides_what_the_later_detectors_never_saw(tmp_path):
    guards = PIIMiddleware("email", strategy="block"), PIIMiddleware("credit_card")
    with pytest.raises(PIIDetectionError):
        write_thread(tmp_path / "a.db", [f"{SAID} My card is {CARD}."], *guards)
    shown = words(report(tmp_path / "a.db"))
    assert ("4111" in shown, "1042" in shown) == (False, True)


@pytest.mark.parametrize("notice", ["[Message removed: contained personal data]", None])
def test_a_message_that_a_guard_turned_away(tmp_path, notice):
    @before_model(can_jump_to=["end"])
    def guard(state, runtime):
        last = state["messages"][-1]
        if EMAIL not in last.text:
            return None
        if notice:
            return {"messages": [HumanMessage(notice, id=last.id)]}
        return {"messages": [RemoveMessage(id=last.id), ("ai", "No.")], "jump_to": "end"}

    page = report(write_thread(tmp_path / "a.db", ["Hi.", f"{SAID} Card {CARD}.", "Bye."], guard))
    assert (has_email(page), "4111" in words(page)) == (False, False)


@pytest.mark.parametrize("target", ["question", "clean", "messages"])
def test_a_text_field_that_a_node_scrubs(tmp_path, target):
    class State(MessagesState):
        question: str
        clean: str

    builder = StateGraph(State).add_node("scrub", lambda s: {target: masked(s["question"])})
    with SqliteSaver.from_conn_string(str(tmp_path / "a.db")) as saver:
        builder.add_edge(START, "scrub").compile(saver).invoke({"question": SAID}, on())
    page = report(tmp_path / "a.db")
    assert (has_email(page), "My order is 1042" in words(page)) == (False, True)


def test_a_lost_value_that_is_a_part_of_a_path_is_hidden(tmp_path):
    def customer() -> str:
        """Look the customer up."""
        return "Saved /home/bob/acme/q3_report.pdf for ORD-7781"

    lines = ["Look me up", "Hello.", "Bye."]
    page = report(write_thread(tmp_path / "a.db", lines, keep_three, tools=[customer]))
    assert ("acme" in page, "ORD-7781" in headline(page)) == (False, True)


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("DB_PASS=Zx81kkq0", "DB_PASS=#"),
        ("api.telegram.org/bot987654321:" + "Ab1" * 12 + "/getMe", "api.telegram.org/bot#/getMe"),
        ("Set-Cookie: sessionid=k2j4h5g6f7; Path=/", "Set-Cookie: sessionid=#; Path=/"),
        ("https://hooks.slack.com/services/T0/B0/xyz", "https://hooks.slack.com/#"),
        ("My password is Tr0ub4dor3. Пароль: Qwerty123x", "My password is #. Пароль: #"),
        ("The password is wrong.", "The password is wrong."),
        ("password = getpass(prompt)", "password = getpass(prompt)"),
        ('{"out":"/tmp/a.txt is for order 88123456"}', '{"out":"# is for order 88123456"}'),
    ],
)
def test_which_texts_are_keys_and_paths(text, clean):
    assert Redactor().text(text) == clean.replace("#", HIDDEN)


def test_an_error_in_the_middle_of_a_thread_is_at_its_step(tmp_path):
    def customer() -> str:
        """Look the customer up."""
        raise KeyError("no customer")

    with pytest.raises(KeyError):
        write_thread(tmp_path / "a.db", ["Look me up"], tools=[customer])
    page = report(write_thread(tmp_path / "a.db", ["Never mind."]))
    assert "It stopped on an error: KeyError('no customer')" in words(page)
