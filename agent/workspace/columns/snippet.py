"""A script that builds a user's agent, and says their lines to it."""

from ...demo.agent import BLIND_CUT, SYSTEM_PROMPT
from ...models.providers import ModelChoice, provider_id
from ...policies.source import PolicyCode, bracketed, literal, merged_imports
from ...policies.spec import parse_policy
from ...problems import Problem
from ..scenarios.files import User

_SAVERS = {
    "none": ("None", ()),
    "memory": ("InMemorySaver()", ("from langgraph.checkpoint.memory import InMemorySaver",)),
    "sqlite": (
        'SqliteSaver(sqlite3.connect("{file}.db", check_same_thread=False))',
        ("import sqlite3", "from langgraph.checkpoint.sqlite import SqliteSaver"),
    ),
}

_EXTRAS = {"anthropic": "anthropic", "google_genai": "gemini", "ollama": "ollama"}

_BLIND_CUT_IMPORTS = (
    "from langchain.agents.middleware import before_model",
    "from langchain.messages import RemoveMessage",
    "from langgraph.graph.message import REMOVE_ALL_MESSAGES",
)
_BLIND_CUT = f"""
@before_model
def blind_cut(state, runtime):
    if len(state["messages"]) > {BLIND_CUT}:
        kept = state["messages"][-{BLIND_CUT}:]
        return {{"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *kept]}}

"""

_SAY = """\
def say(text):
    result = agent.invoke({{"messages": [{{"role": "user", "content": text}}]}}{config})
    return result["messages"][-1].text
"""
_SAY_RESENDING = """\
history = []


def say(text):
    history.append({{"role": "user", "content": text}})
    reply = agent.invoke({{"messages": history}}{config})["messages"][-1].text
    history.append({{"role": "assistant", "content": reply}})
    return reply
"""


def agent_source(
    user: User, model: ModelChoice, file: str, restart_after: int | None = None
) -> str:
    """`file` names the SQLite database, if the agent has one."""
    source = PolicyCode(parse_policy(user.policy, allow_files=True, code=user.code))
    saver, saver_imports = _SAVERS[user.memory]
    saver = saver.format(file=file)
    imports = ["from langchain.agents import create_agent", *source.imports, *saver_imports]
    imports.append("from threadglass.agent import DEMO_TOOLS")
    middleware = list(source.expressions)
    if model.is_offline:
        imports.append("from threadglass.agent import OfflineChatModel")
        is_default = model.context_window == ModelChoice().context_window
        window = "" if is_default else f"context_window={model.context_window}"
        body = [f"model = OfflineChatModel({window})"]
    else:
        imports.append("from langchain.chat_models import init_chat_model")
        body = [f"model = init_chat_model({literal(_langchain_name(model))})"]
    if user.mistake == "blind-cut":
        imports += _BLIND_CUT_IMPORTS
        middleware.append("blind_cut")
        body.insert(0, _BLIND_CUT)

    system = SYSTEM_PROMPT if user.system is None else user.system
    arguments = ["model", "DEMO_TOOLS"] + [f"system_prompt={literal(system)}"] * bool(system)
    arguments += [f"middleware={bracketed('[', middleware, ']')}"] if middleware else []
    body.append(bracketed("agent = create_agent(", [*arguments, f"checkpointer={saver}"], ")"))
    has_config = user.memory != "none" and user.mistake != "no-thread-id"
    if has_config:
        body.append(f'config = {{"configurable": {{"thread_id": {literal(user.thread)}}}}}')
    say = _SAY_RESENDING if user.mistake == "resend-history" else _SAY
    body.append("\n\n" * (say is _SAY) + say.format(config=", config" * has_config))
    body.append("")
    for round_, line in enumerate(user.lines):
        if round_ == restart_after:
            body.append(f"agent.checkpointer = {saver}  # A restart.")
        if line.strip():
            body.append(f"print(say({literal(line)}))")
    head = [f"# To install, in a clone of Threadglass: pip install {_requirement(model)}"]
    if user.memory == "sqlite":
        head.append(f"# The thread stays in {file}.db. Delete that file to start again.")
    # The hooks go first and whole, with their own imports, as they are in the editor.
    head.append(f"{source.definitions}\n\n" if source.definitions else "")
    return "\n".join([*head, *merged_imports(imports), "", *body]).rstrip() + "\n"


def _requirement(model: ModelChoice) -> str:
    extra = _EXTRAS.get(_langchain_name(model).partition(":")[0])
    return f'".[{extra}]"' if extra else "."


def _langchain_name(model: ModelChoice) -> str:
    """LangChain calls Gemini `google_genai`, and takes no bare name for a compatible server."""
    try:
        provider = provider_id(model)
    except Problem:
        return model.name
    prefix, _, rest = model.name.strip().partition(":")
    return f"{provider}:{rest if prefix.lower() in (provider, 'gemini') else model.name.strip()}"
