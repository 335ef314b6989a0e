"""Hooks as students write them. Each runs both in the sandbox and in real Python."""

IMPORTS = """\
import json
import re
from collections.abc import Callable
from typing import Any

from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    ModelRequest,  # A comment inside an import.
    ModelResponse,
    after_agent,
    after_model,
    before_agent,
    before_model,
    dynamic_prompt,
    hook_config,
    wrap_model_call,
)
from langchain.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, trim_messages
from langchain_core.messages import BaseMessage, RemoveMessage
from langchain_core.messages.utils import count_tokens_approximately
from langgraph.graph.message import REMOVE_ALL_MESSAGES as ALL
from langgraph.runtime import Runtime
"""

HOOKS = {
    "remove all, annotated": """
LIMIT: int = 6
@before_model
def trim(state: AgentState, runtime: Runtime) -> dict[str, Any] | None:
    messages = state["messages"]
    if len(messages) <= LIMIT:
        return None
    kept = messages[-LIMIT:]
    start = next(at for at, m in enumerate(kept) if isinstance(m, HumanMessage))
    return {"messages": [RemoveMessage(id=ALL), *kept[start:]]}
""",
    "remove by id, after the model": """
@after_model(name="forget")
def anything(state, runtime):
    last = next((m for m in reversed(state.get("messages", [])) if m.type == "human"), None)
    return {"messages": [RemoveMessage(id=m.id) for m in state["messages"][:state["messages"].index(last)]]}
""",
    "one marker, not in a list": """
@after_agent
def drop_the_answer(state, runtime):
    return {"messages": RemoveMessage(id=state["messages"][-1].id)}
""",
    "a copy with new content": r"""
@before_model
def redact(state, runtime):
    edited = [m.model_copy(update={"content": re.sub(r"\d{4}", "№", m.text)}) for m in state["messages"]]
    return {"messages": [m for m in edited if "№" in m.text and m.type == "human"]}
""",
    "a new message under an old id": """
@before_agent
def shout(state, runtime):
    last = state["messages"][-1]
    return {"messages": [HumanMessage(content=last.content.upper(), id=last.id, name="Anna")]}
""",
    "changed in place": """
@before_model
def mutate(state, runtime):
    for m in state["messages"]:
        m.content = "".join(c for c in m.content if c != "1")
        m.additional_kwargs["length"] = len(m.text)
    if len(state["messages"]) > 7:
        state["messages"].pop(0)
""",
    "dicts, pairs and blocks": """
@before_agent
def add(state, runtime):
    blocks = HumanMessage([{"type": "text", "text": "Меня зовут "}, "Вера."])
    pairs = [{"role": "assistant", "content": str(len(blocks.text))}, ("user", "Who am I?")]
    return {"messages": [blocks, *pairs]}
""",
    "a note in front": """
def names(messages):
    return [n for m in messages for n in re.findall(r"name is (\\w+)", m.content)]

@before_model
def keep_the_name(state, runtime):
    found, kept = names(state["messages"]), []
    for m in state["messages"]:
        match m:
            case HumanMessage():
                kept = [m]
            case AIMessage() | ToolMessage():
                kept.append(m)
    note = [SystemMessage(f"The user's name is {found[-1]}.")] if found else []
    return {"messages": [RemoveMessage(id=ALL)] + note + kept}
""",
    "tool calls and results": """
@before_model
def shorten(state, runtime):
    calls = {c["id"]: c for m in state["messages"] for c in getattr(m, "tool_calls", [])}
    results = [m for m in state["messages"][:-1] if hasattr(m, "tool_call_id")]
    return {"messages": [
        ToolMessage(json.dumps(calls[m.tool_call_id]["args"]), tool_call_id=m.tool_call_id, id=m.id)
        for m in results if isinstance(m, BaseMessage) and m.status == "success"
    ]}
""",
    "LangChain's trimmer": """
@before_model
def trim(state, runtime):
    budget = min(count_tokens_approximately(state["messages"]), 150)
    kept = trim_messages(state["messages"], max_tokens=budget, token_counter=count_tokens_approximately)
    kept = trim_messages(kept, max_tokens=5, token_counter=len, start_on=HumanMessage)
    return {"messages": [RemoveMessage(id=ALL), *kept]}
""",
    "a jump": """
@before_model(can_jump_to=["end"])
def enough(state, runtime):
    if len(state["messages"]) > 6:
        return {"messages": [AIMessage("Enough.")], "jump_to": "end"}
""",
    "a jump by hook_config": """
@before_model
@hook_config(can_jump_to=["end"])
def enough(state, runtime):
    return {"jump_to": "end", "messages": [AIMessage("No.")]} if len(state["messages"]) > 6 else None
""",
    "messages as text, and their equality": """
@before_model
def describe(state, runtime):
    made = [AIMessage("a"), HumanMessage("a", name="b"), ToolMessage("a", tool_call_id="1")]
    sizes = [[len(text.replace(m.id, "")) for text in (str(m), repr(m))] for m in made + state["messages"]]
    same = [AIMessage("a") == made[0], AIMessage("a", id="1") == made[0], made[1] in made]
    return {"messages": [HumanMessage(str([sizes, same]), id="note")]}
""",
    "a shorter request": """
@wrap_model_call
def window(request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
    start = max(at for at, m in enumerate(request.messages) if m.type == "human")
    prompt = f"{request.system_prompt} {len(request.state['messages'])}"
    return handler(request.override(messages=request.messages[start:], system_prompt=prompt))
""",
    "a wrapper that edits what is stored": """
@wrap_model_call
def careless(request, handler):
    request.messages[0].content += "!"
    response = handler(request)
    response.result[0].content += " :)"
    return response
""",
    "several, in order": """
@dynamic_prompt
def prompt(request):
    return f"Messages: {len(request.messages)}"

@wrap_model_call
def twice(request, handler):
    first = handler(request.override(system_message=None)).result[0]
    return first if first.tool_calls else handler(request)

@wrap_model_call
def canned(request, handler):
    return AIMessage("No.") if "Thanks" in request.messages[-1].text else handler(request)
""",
}
