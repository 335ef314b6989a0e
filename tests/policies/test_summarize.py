from langchain_core.messages import AIMessage, HumanMessage

from tests.middleware.agents import Chat, Listener, text, tool_round, turns
from threadglass.agent import SummarizationMiddleware


def test_the_summarizer_is_shown_the_oldest_facts():
    summarizer = Listener()
    history = turns("My locker is 7731.", *["word " * 300] * 25)
    Chat(SummarizationMiddleware(summarizer, trigger=("tokens", 6000), keep=("messages", 2))).say(
        [*history, HumanMessage("Go on.")]
    )
    assert "7731" in text(summarizer.calls[0])


def test_a_summary_is_not_summarized_alone():
    summarizer = Listener()
    middleware = SummarizationMiddleware(summarizer, trigger=("tokens", 50), keep=("messages", 3))
    call, _ = tool_round("")
    calls = [call.tool_calls[0] | {"id": f"c{n}"} for n in range(9)]
    results = [
        tool_round("row " * 50)[1].model_copy(update={"tool_call_id": c["id"]}) for c in calls
    ]
    chat = Chat(middleware)
    chat.say([HumanMessage("Look."), AIMessage("", tool_calls=calls), *results], "Thanks.")
    assert len(chat.model.calls) == 2
    assert len(summarizer.calls) == 1
