"""Scripts in the shapes that courses publish. Each has an agent, so real Python can run it whole."""

TRIM = """
def last_turns(messages, count):
    starts = [at for at, m in enumerate(messages) if m.type == "human"][-count:]
    return {"messages": [RemoveMessage(id=m.id) for m in messages[: starts[0]]]}
"""

SCRIPTS = {
    "names from an earlier block": """
@before_model
def forget(state: AgentState, runtime: Runtime) -> dict[str, Any] | None:
    return last_turns(state["messages"], 2)

@after_model
def not_in_the_list(state, runtime):
    return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES)]}

agent = create_agent(model, tools=tools, checkpointer=InMemorySaver(), middleware=[forget])
messages = agent.invoke({"messages": "Hello"}, {"configurable": {"thread_id": "1"}})["messages"]
for m in messages:
    m.pretty_print()
""",
    "imports that nothing needs": """
from __future__ import annotations
import os, sqlite3, logging, string
from pprint import pprint
from typing import TYPE_CHECKING, Final, cast
from typing_extensions import override
from langchain_core.tools import tool
from langchain.agents.middleware import *
if TYPE_CHECKING:
    from somewhere.unknown import Thing
logger = logging.getLogger(__name__)
KEEP: Final[int] = int(os.getenv("NO_SUCH_SETTING", "1"))

@tool
def weather(city: str) -> str:
    '''Tell the weather.'''
    yield sqlite3.sqlite_version

def forget(state: Thing, runtime):
    del runtime
    logger.info("%d messages", len(state["messages"]))
    pprint(string.punctuation)
    return last_turns(cast(list, state["messages"]), KEEP)

create_agent("openai:gpt-5", [weather], middleware=[before_model(forget)])
""",
    "classes": """
from abc import ABC, abstractmethod
class Base(AgentMiddleware[AgentState, None], ABC):
    '''A docstring.'''
    mark: str = "#"
    def __init__(self, count, **more):
        super().__init__(**more)
        self._count = count
    @property
    def count(self):
        return self._count
    @abstractmethod
    def clean(self, text): ...
    def before_model(self, state, runtime):
        return last_turns(state["messages"], self.count)

class Loud:
    @staticmethod
    def shout(text):
        return text.upper()

class Mine(Loud, Base):
    mark = "№"
    def __init__(self, count=3):
        super(Mine, self).__init__(count - 1)
    @classmethod
    def usual(cls):
        return cls()
    @property
    def name(self):
        return f"{super().name}-{self.count}"
    def clean(self, text):
        return self.shout(re.sub(r"\\d", self.mark, text))
    def before_model(self, state, runtime):
        return super().before_model(state, runtime)
    def after_model(self, state):
        last = state["messages"][-1]
        return {**state, "messages": [last.copy(update={"content": self.clean(last.text())})], "x": 1}
    @hook_config(can_jump_to=["end"])
    def before_agent(self, state, runtime):
        if "Thanks" in state["messages"][-1].content_blocks[0]["text"]:
            return {"messages": [AIMessage(content_blocks=[{"type": "text", "text": self.name}])], "jump_to": "end"}

create_agent(model, middleware=[Mine.usual()])
""",
    "a dataclass": """
from dataclasses import dataclass, field
@dataclass
class Window(AgentMiddleware):
    size: int
    hidden: list[str] = field(default_factory=lambda: ["tool"])
    def wrap_model_call(self, request, handler):
        messages = list(request.messages)
        del messages[: max(at for at, m in enumerate(messages) if m.type == "human")]
        request.system_prompt = f"{request.system_prompt} {self.size} {self.hidden}"
        return handler(request.override(messages=messages))
create_agent(model, middleware=[Window(2)])
""",
    "async": """
async def turns():
    return 1
@before_model
async def forget(state, runtime):
    return last_turns(state["messages"], await turns())
@wrap_model_call
async def sign(request, handler):
    response = await handler(request)
    response.result[0].content += " (signed)"
    return response
class Short(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        result = await handler(request)
        return ToolMessage(result.content[:20], tool_call_id=request.tool_call["id"], name=result.name)
@dynamic_prompt
async def prompt(request):
    return f"Turns: {await turns()}"
create_agent(model, middleware=[forget, sign, Short(), prompt])
""",
    "a factory, inside functions": """
count = 5
def keeping(count):
    @before_model(name="keeper")
    def hook(state, runtime):
        return last_turns(state["messages"], count)
    return hook

def build(llm, count, extra=0):
    chain = []
    if count:
        chain.append(keeping(count + extra))
    print(llm.no_such_thing if not count else "")
    return create_agent(llm, middleware=chain)

def main():
    llm = init_chat_model("openai:gpt-5", base_url="http://nowhere.invalid")
    for size in (3, 1):
        agent = build(llm, size)
        agent.invoke({"messages": "Hello"})

if __name__ == "__main__":
    main()
""",
    "values that change before and after the agent": """
WORDS, RULES, MARK = ["Anna"], [], "?"
def rule(function):
    RULES.append(function)
    return function
@rule
def digits(text):
    return re.sub(r"\\d", MARK, text)
def configure():
    global MARK
    MARK = "*"
def add_to(words):
    words.append("order")

@before_agent
def hide(state, runtime):
    text = state["messages"][-1].content
    for each in RULES:
        text = each(text)
    for word in WORDS:
        text = text.replace(word, MARK)
    return {"messages": [HumanMessage(text, id=state["messages"][-1].id)]}

create_agent(model, middleware=[])
agent = create_agent(model, middleware=[hide])
same = WORDS
same.append("Thanks")
add_to(WORDS)
configure()
agent.invoke({"messages": WORDS})
""",
    "a state with more fields": """
import operator
from typing import Annotated, NotRequired
class Counted(AgentState):
    calls: NotRequired[int]
    sizes: Annotated[list[int], operator.add]
class Noted(AgentState):
    note: NotRequired[dict]
@before_model(state_schema=Counted)
def count(state, runtime):
    return {"calls": state.get("calls", 0) + 1, "sizes": [len(state["messages"])], "note": {"a": None}}
@dynamic_prompt
def prompt(request):
    return str([request.state.get(name) for name in ("calls", "sizes", "note")])
create_agent(model, state_schema=Noted, middleware=[count, prompt])
""",
    "a note made once, and the model": """
NOTE = SystemMessage("A note.")
judge = ChatOpenAI(model="gpt-5", api_key="none")
@after_agent
def recap(state, runtime):
    text = get_buffer_string(filter_messages(state["messages"], include_types=HumanMessage))
    return {"messages": [NOTE, AIMessage(judge.invoke(text).text)]}
create_agent(judge, middleware=[recap])
""",
    "counters of the code's own": """
def words(message: BaseMessage):
    return len(str(message.content).split())
@wrap_model_call
def window(request, handler):
    kept = trim_messages(request.messages, max_tokens=40, token_counter=words)
    trimmer = trim_messages(max_tokens=5, token_counter=lambda each: len(each), start_on="human")
    return handler(request.override(messages=trimmer.invoke(kept)))
create_agent(model, middleware=[window])
""",
    "the summarizer": """
create_agent(model, middleware=[
    SummarizationMiddleware("openai:gpt-5", trigger=[("messages", 5), {"tokens": 900}], keep=("messages", 2)),
])
""",
    "the summarizer, with a counter and a prompt": """
create_agent(model, middleware=[SummarizationMiddleware(
    model=init_chat_model("gpt-5"), trigger=("tokens", 40), keep=("tokens", 30),
    token_counter=lambda messages: 10 * len(messages), summary_prompt="Sum {{this}} up: {messages}",
)])
""",
    "personal data": """
def names(text):
    return [{"text": m.group(), "start": m.start(), "end": m.end()} for m in re.finditer("Anna", text)]
guards = [PIIMiddleware("name", detector=names, strategy="mask", apply_to_output=True)]
create_agent(model, middleware=[*guards, PIIMiddleware("order", detector=r"\\d{4}", strategy="hash")])
""",
    "other stock middleware": """
create_agent(model, middleware=[
    ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=10, keep=0, placeholder="gone")]),
    HumanInTheLoopMiddleware({"send_email": {"allowed_decisions": ["approve"]}}),
    ToolCallLimitMiddleware(thread_limit=1),
    ModelCallLimitMiddleware(thread_limit=6),
])
""",
}
