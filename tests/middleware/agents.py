"""An agent whose model notes what it is sent, and short ways to write a history."""

import json
from itertools import count

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver

FILLER = [f"Topic{n} is on the agenda." for n in range(60)]
PICTURE = {"type": "image", "base64": "aB3+" * 100, "mime_type": "image/png"}
THREAD = {"configurable": {"thread_id": "anna"}}
_ids = count()


class Listener(BaseChatModel):
    """It gives its `replies` in order, raising any that is an error, and then says "Noted."."""

    calls: list = []  # noqa: RUF012
    replies: list = []  # noqa: RUF012
    _llm_type = property(lambda self: "listener")

    def bind_tools(self, tools, **options):
        return self.bind(
            tools=[t if isinstance(t, dict) else convert_to_openai_tool(t) for t in tools]
        )

    def _generate(self, messages, *args, **kwargs):
        self.calls.append(messages)
        reply = self.replies.pop(0) if self.replies else AIMessage("Noted.")
        if isinstance(reply, Exception):
            raise reply
        return ChatResult(generations=[ChatGeneration(message=reply)])


class Chat:
    def __init__(self, *middleware, saver=None, **options):
        self.model = Listener()
        saver = saver or InMemorySaver()
        self.agent = create_agent(self.model, middleware=middleware, checkpointer=saver, **options)

    def say(self, *lines, thread="anna", callbacks=(), **address):
        """Return the text of the last call."""
        config = {"configurable": {"thread_id": thread, **address}, "callbacks": list(callbacks)}
        for line in lines:
            said = [("user", line)] if isinstance(line, str) else line
            self.agent.invoke({"messages": said}, config)
        return text(self.model.calls[-1])

    def stored(self, thread="anna"):
        return self.agent.get_state({"configurable": {"thread_id": thread}}).values["messages"]


def text(messages):
    return "\n".join(message.text for message in messages)


def turns(*lines):
    return [message for line in lines for message in (HumanMessage(line), AIMessage("Noted."))]


def asking(name="find", said="", **arguments):
    return AIMessage(said, tool_calls=[{"name": name, "args": arguments, "id": f"c{next(_ids)}"}])


def tool_round(result, name="find", said="", **arguments):
    call = asking(name, said, **arguments)
    content = result if isinstance(result, str) else json.dumps(result)
    return [call, ToolMessage(content, name=name, tool_call_id=call.tool_calls[0]["id"])]


def is_added(message):
    return "lc_source" in message.additional_kwargs


def assert_paired(messages):
    """Each call is followed by its result, and each result follows its call."""
    waiting = []
    for message in messages:
        if message.type == "tool":
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting
            waiting = [call["id"] for call in getattr(message, "tool_calls", ())]
    assert not waiting
