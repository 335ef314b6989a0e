import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage

from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.models.repair import ProviderSwitchMiddleware

BLOCKS = [{"type": "thinking", "thinking": "Hm.", "signature": "x"}, {"type": "text", "text": "Hi"}]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("provider", "expected"), [("openai", "Hi"), ("anthropic", BLOCKS)])
def test_only_another_providers_reply_is_sent_as_text(provider, expected, is_async):
    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **kwargs):
            sent.append(messages[0][1].content)

    sent = []
    agent = create_agent(OfflineChatModel(), middleware=[ProviderSwitchMiddleware(provider)])
    reply = AIMessage(BLOCKS, response_metadata={"model_provider": "anthropic"})
    call = {"messages": ["Hello", reply, "Go on"]}, {"callbacks": [Listener()]}
    state = asyncio.run(agent.ainvoke(*call)) if is_async else agent.invoke(*call)
    assert sent == [expected]
    assert state["messages"][1].content == BLOCKS
