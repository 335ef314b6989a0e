"""The Python script that a lesson shows: it builds a user's agent and says their lines to it."""

from ...demo.agent import BLIND_CUT, SYSTEM_PROMPT
from ...models.providers import ModelChoice, langchain_name
from ...policies.build import PolicyCode, bracketed, literal, merged_imports
from ...policies.spec import parse_policy
from .files import User

# For each kind of memory: the expression that makes its saver, and the imports for that.
_SAVERS = {
    "none": ("None", ()),
    "memory": ("InMemorySaver()", ("from langgraph.checkpoint.memory import InMemorySaver",)),
    "sqlite": (
        'SqliteSaver(sqlite3.connect("{file}.db", check_same_thread=False))',
        ("import sqlite3", "from langgraph.checkpoint.sqlite import SqliteSaver"),
    ),
}

# For each provider, the extra of this package that installs it.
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

_SAY = """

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
    """Return the script. If the agent has a SQLite database, it is `file` with `.db` added."""
    policy = PolicyCode(parse_policy(user.policy, allow_files=True, code=user.code))
    saver_template, saver_imports = _SAVERS[user.memory]
    saver = saver_template.format(file=file)
    model_import, model_line = _model_code(model)
    imports = [
        "from langchain.agents import create_agent",
        "from threadglass.agent import DEMO_TOOLS",
        model_import,
        *policy.imports,
        *saver_imports,
    ]
    middleware = list(policy.expressions)
    body = []
    if user.mistake == "blind-cut":
        imports += _BLIND_CUT_IMPORTS
        middleware.append("blind_cut")
        body.append(_BLIND_CUT)
    body += [model_line, _agent_code(user, middleware, saver), _say_code(user), ""]
    for round_, line in enumerate(user.lines):
        if round_ == restart_after:
            body.append(f"agent.checkpointer = {saver}  # A restart.")
        if line.strip():
            body.append(f"print(say({literal(line)}))")

    extra = _EXTRAS.get(langchain_name(model).partition(":")[0])
    requirement = f'".[{extra}]"' if extra else "."
    head = [f"# To install, in a clone of Threadglass: pip install {requirement}"]
    if user.memory == "sqlite":
        head.append(f"# The thread stays in {file}.db. Delete that file to start again.")
    # The hooks go first and whole, with their own imports, as they are in the editor.
    head.append(f"{policy.definitions}\n\n" if policy.definitions else "")
    return "\n".join([*head, *merged_imports(imports), "", *body]).rstrip() + "\n"


def _model_code(model: ModelChoice) -> tuple[str, str]:
    """Return an import, and the line that makes the model."""
    if not model.is_offline:
        line = f"model = init_chat_model({literal(langchain_name(model))})"
        return "from langchain.chat_models import init_chat_model", line
    is_default = model.context_window == ModelChoice().context_window
    window = "" if is_default else f"context_window={model.context_window}"
    return "from threadglass.agent import OfflineChatModel", f"model = OfflineChatModel({window})"


def _agent_code(user: User, middleware: list[str], saver: str) -> str:
    arguments = ["model", "DEMO_TOOLS"]
    system = SYSTEM_PROMPT if user.system is None else user.system
    if system:
        arguments.append(f"system_prompt={literal(system)}")
    if middleware:
        arguments.append("middleware=" + bracketed("[", middleware, "]"))
    arguments.append(f"checkpointer={saver}")
    return bracketed("agent = create_agent(", arguments, ")")


def _say_code(user: User) -> str:
    """Return the function `say`, after the thread's config if the agent is given one."""
    template = _SAY_RESENDING if user.mistake == "resend-history" else _SAY
    if user.memory == "none" or user.mistake == "no-thread-id":
        return template.format(config="")
    config = f'config = {{"configurable": {{"thread_id": {literal(user.thread)}}}}}'
    return config + "\n" + template.format(config=", config")
