import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage

from threadglass.agent.demo.agent import RepairMiddleware
from threadglass.agent.middleware.thinking import bound
from threadglass.agent.models.offline.model import OfflineChatModel

BLOCKS = [{"type": "thinking", "thinking": "Hm.", "signature": "x"}, {"type": "text", "text": "Hi"}]


@pytest.mark.parametrize(("provider", "expected"), [("openai", "Hi"), ("anthropic", BLOCKS)])
def test_only_another_providers_reply_is_sent_as_text(provider, expected):
    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **kwargs):
            sent.append(messages[0][1].content)

    sent = []
    agent = create_agent(OfflineChatModel(), middleware=[RepairMiddleware(provider)])
    reply = AIMessage(BLOCKS, response_metadata={"model_provider": "anthropic"})
    messages = ["Hello", bound(reply, [HumanMessage("Hello")]), "Go on"]
    state = agent.invoke({"messages": messages}, {"callbacks": [Listener()]})
    assert sent == [expected]
    assert state["messages"][1].content == BLOCKS
