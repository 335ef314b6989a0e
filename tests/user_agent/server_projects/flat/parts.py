from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph


class Echo(BaseChatModel):
    """Repeats everything that it was sent, except its own replies."""

    @property
    def _llm_type(self):
        return "echo"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        said = " ".join(message.text for message in messages if message.type != "ai")
        return ChatResult(generations=[ChatGeneration(message=AIMessage(said))])


def replying(reply, **options):
    """Return the builder of a graph that answers with `reply(state, runtime)`."""

    def answer(state, runtime):
        return {"messages": [AIMessage(reply(state, runtime))]}

    return StateGraph(MessagesState, **options).add_node(answer).add_edge(START, "answer")


def saying(text):
    return replying(lambda state, runtime: text).compile()
