import pytest

from tests.policies.chats import assistant, calls, system, user
from threadglass.agent.analysis.validity import violations
from threadglass.agent.middleware.values import Message

ASK = user("Find it.")
CALL, RESULT = calls(("find", {}, ""))
BOTH, FIRST, SECOND = calls(("find", {}, "a"), ("find", {}, "b"))


@pytest.mark.parametrize(
    ("history", "rules"),
    [
        ([ASK, CALL, RESULT], []),
        ([ASK, CALL, RESULT, CALL, RESULT], []),
        ([ASK, BOTH, SECOND, FIRST], []),
        ([assistant(), ASK, ASK], []),
        ([RESULT, ASK], ["result_without_call"]),
        ([ASK, CALL, RESULT, assistant(), RESULT], ["result_without_call"]),
        ([ASK, BOTH, FIRST], ["call_without_result"]),
        ([ASK, CALL, ASK], ["call_without_result"]),
        ([ASK, CALL, ASK, RESULT], ["message_between"]),
        ([ASK, CALL, RESULT, RESULT], ["duplicate_result"]),
        ([user(" ")], ["empty_content"]),
        ([Message("s", "system", ""), user("Hi")], []),
        ([ASK, assistant()], ["ends_with_assistant"]),
        ([system("Be kind.")], ["no_messages"]),
        ([], ["no_messages"]),
    ],
)
def test_a_request_is_checked_against_each_rule(history, rules):
    assert [violation.rule for violation in violations(history)] == rules


def test_a_stored_history_may_end_on_an_answer_or_an_open_call():
    assert not violations([ASK, assistant()], as_request=False)
    assert not violations([ASK, CALL], as_request=False)
    assert violations([ASK, CALL, ASK], as_request=False)[0].message == CALL
