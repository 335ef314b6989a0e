from itertools import pairwise

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from tests.middleware.agents import (
    FILLER,
    PICTURE,
    Chat,
    asking,
    assert_paired,
    is_added,
    text,
    tool_round,
    turns,
)
from threadglass_middleware import RecallMiddleware, count_tokens


@pytest.mark.parametrize("options", [{}, {"budget": 1500}])
def test_with_no_limit_it_fails_at_once_with_the_upgrade_step(options):
    with pytest.raises(ValueError, match=r"Remove the trimmer.*RecallMiddleware\(tokens=2000\)"):
        RecallMiddleware(**options)


def test_a_history_within_the_limit_is_sent_as_it_is():
    history = [*turns(*FILLER), HumanMessage("What about Topic1?")]
    assert RecallMiddleware(tokens=count_tokens(history)).shorten(history) == history
    assert RecallMiddleware(tokens=count_tokens(history) - 1).shorten(history) != history


def test_a_quotation_says_that_it_is_partial_and_how_long_ago_each_passage_was_said():
    said = ["I live in Lisbon.", *FILLER[:9], "We relocated to Porto in May.", *FILLER[9:15]]
    sent = RecallMiddleware(messages=2).shorten([*turns(*said), HumanMessage("Where do I live?")])
    header, *lines = sent[0].text.splitlines()
    assert header.startswith("Partial quotation")
    assert lines[:2] == ["17 turns ago:", "> User: I live in Lisbon."]


@pytest.mark.parametrize("limit", [400, 2000])
def test_one_turn_of_sixty_tool_calls_stays_within_the_limit(limit):
    def find(page: int):
        """Read a page."""
        return f"page {page}: " + "row " * 150

    chat = Chat(RecallMiddleware(tokens=limit), tools=[find])
    chat.model.replies = [asking(page=page) for page in range(60)]
    chat.say("Read every page.")
    assert len(chat.model.calls) == 61
    for page, sent in enumerate(chat.model.calls[1:]):
        assert count_tokens(sent) <= limit
        assert_paired(sent)
        assert "Read every page." in [message.text for message in sent]
        assert sent[-1].text == find(page)


def test_old_results_give_way_before_their_calls_and_can_be_quoted():
    results = ["The gate code is 7731.", *["row " * 300] * 9]
    rounds = [m for n, result in enumerate(results) for m in tool_round(result + " ok" * 9, page=n)]
    sent = RecallMiddleware(tokens=1500).shorten([HumanMessage("What is my gate code?"), *rounds])
    assert [m for m in sent if m.type == "ai"] == rounds[::2]
    assert sent[3].text == "[cleared]"
    assert "This turn:" in sent[0].text
    assert "7731" in sent[0].text


@pytest.mark.parametrize("added", [[PICTURE], "Here is the page, as text."])
def test_a_tool_that_adds_a_users_message_does_not_push_out_the_task(added):
    request, memory = (
        [*turns(*FILLER), HumanMessage("Book seat 14C.")],
        RecallMiddleware(tokens=500),
    )
    for page in range(30):
        request += [*tool_round("row " * 100, page=page), HumanMessage(added)]
        sent = memory.shorten(request)
        assert "Book seat 14C." in [message.text for message in sent]
        assert sent[-1] == request[-1]
        assert request[-2] in sent
        assert count_tokens(sent) <= 500


def test_a_long_document_gives_way_to_the_reply_about_it():
    reply = AIMessage("1. Pay now.\n2. Pay later.")
    history = [HumanMessage("clause " * 3000), reply, HumanMessage("The second one.")]
    assert text(RecallMiddleware(tokens=500).shorten(history)).endswith(text(history[1:]))


def test_most_requests_extend_the_one_before():
    lines = [f"My topic{n % 9} is v{n}, and what about topic{n % 7}?" for n in range(300)]
    history, memory = turns(*lines), RecallMiddleware(tokens=4000, budget=500)
    sent = [memory.shorten(history[:end]) for end in range(401, len(history), 2)]
    assert sum(is_added(message) for message in sent[-1]) > 0
    breaks = sum(later[: len(earlier)] != earlier for earlier, later in pairwise(sent))
    assert breaks < len(sent) / 4


def test_a_statement_is_not_quoted_after_its_correction_without_it():
    said = ["The spare key code is 1111.", *FILLER[:30], "Actually the gate code is 2222.", *FILLER]
    history = turns(*said, "Which gate?")
    sent = text(RecallMiddleware(tokens=1300).shorten([*history, HumanMessage("My key code?")]))
    assert 0 < sent.rfind("1111") < sent.rfind("2222")


def test_the_end_of_a_reply_that_is_too_long_to_send_is_quoted():
    draft = AIMessage("This clause is fine. " * 300 + "Shall I send it to legal or to sales?")
    sent = RecallMiddleware(tokens=1000).shorten([HumanMessage("Draft it."), draft, "The latter."])
    assert "to legal or to sales?" in sent[0].text
    assert 500 < count_tokens(sent) <= 1000


@pytest.mark.parametrize("limit", [{"messages": 6}, {"tokens": 600}])
def test_a_long_turn_keeps_the_reply_that_it_answers_and_its_quotation(limit):
    request = [*turns("I am allergic to peanuts.", *FILLER), HumanMessage("Plans?")]
    request += [AIMessage("Plan A or plan B?"), HumanMessage("The second. What is my allergy?")]
    for page in range(12):
        request += tool_round("row " * 60, page=page)
        # A hook may add a reminder to each request.
        sent = text(RecallMiddleware(**limit).shorten([*request, HumanMessage("Be polite.")]))
        assert "plan B" in sent
        assert "peanuts" in sent
