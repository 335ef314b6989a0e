"""The Python script that a lesson shows: it builds a user's agent and says their lines to it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from ...classroom.translated import Language
from ...demo.agent import BLIND_CUT, system_prompt
from ...models.providers import ModelChoice, langchain_name
from ...policies.build import PolicyCode, bracketed, literal, merged_imports
from ...policies.spec import parse_policy
from ...problems import Sentence
from ..turns.request import with_user_id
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

# A hook cannot reach the Store or the user's id without one of these words.
_ACROSS_THREADS = re.compile("store|context|user_id")
_STORE_IMPORTS = (
    "from langgraph.store.memory import InMemoryStore",
    "from threadglass.agent import Context",
)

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


def by_agent(users: Iterable[User]) -> list[list[User]]:
    """Group the users who need one script, because their agents are alike and share a Store."""
    groups: dict[object, list[User]] = {}
    for position, user in enumerate(users):
        agent = (user.policy, user.code, user.system, user.memory, user.mistake, user.store)
        groups.setdefault(agent if _uses_store(user) else position, []).append(user)
    return list(groups.values())


def agent_source(
    user: User,
    model: ModelChoice,
    file: str,
    restart_after: int | None = None,
    *,
    others: Sequence[User] = (),
    language: Language = "en",
    word: Callable[[Sentence], str] = str,
) -> str:
    """Return the script. If the agent has a SQLite database, it is `file` with `.db` added.

    `others` talk to the same agent. `language` is the default prompt's, and `word` translates the
    comments.
    """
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
    if _uses_store(user):
        imports += _STORE_IMPORTS
    body += [model_line, _agent_code(user, middleware, saver, language), _say_code(user)]
    restart = f"agent.checkpointer = {saver}  # {word(Sentence('A restart.'))}"
    body += _conversation([user, *others], restart_after, restart)

    extra = _EXTRAS.get(langchain_name(model).partition(":")[0])
    requirement = f'".[{extra}]"' if extra else "."
    command = f"pip install {requirement}"
    comments = [Sentence("To install, in a clone of Threadglass: {command}", command=command)]
    if user.memory == "sqlite":
        comments.append(Sentence("Threads stay in {file}.db. Delete it to start again.", file=file))
    if _uses_store(user):
        comments.append(Sentence("InMemoryStore ends with the process. PostgresStore lasts."))
    head = [f"# {word(comment)}" for comment in comments]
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


def _agent_code(user: User, middleware: list[str], saver: str, language: Language) -> str:
    arguments = ["model", "DEMO_TOOLS"]
    system = system_prompt(user.system, language)
    if system:
        arguments.append(f"system_prompt={literal(system)}")
    if middleware:
        arguments.append("middleware=" + bracketed("[", middleware, "]"))
    arguments.append(f"checkpointer={saver}")
    if _uses_store(user):
        arguments.append("store=InMemoryStore()")
    return bracketed("agent = create_agent(", arguments, ")")


def _uses_store(user: User) -> bool:
    policy = parse_policy(user.policy, allow_files=True)
    return policy.has_file or (policy.has_code and _ACROSS_THREADS.search(user.code) is not None)


def _passes_thread(user: User) -> bool:
    return user.memory != "none" and user.mistake != "no-thread-id"


def _say_code(user: User) -> str:
    """Return the function `say`, which reads the variables that `_speaker_code` sets."""
    template = _SAY_RESENDING if user.mistake == "resend-history" else _SAY
    arguments = ", config" if _passes_thread(user) else ""
    if _uses_store(user):
        arguments += ", context=context"
    return template.format(config=arguments)


def _conversation(users: Sequence[User], restart_after: int | None, restart: str) -> Iterator[str]:
    """Yield the lines of code that say the users' lines, in the order in which they are played."""
    speaker = None
    for round_ in range(max(len(user.lines) for user in users)):
        if round_ == restart_after:
            yield restart
        for user in users:
            if round_ >= len(user.lines) or not user.lines[round_].strip():
                continue
            if user is not speaker:
                yield from _speaker_code(user)
                speaker = user
            yield f"print(say({literal(user.lines[round_])}))"
    if speaker is None:
        yield from _speaker_code(users[0])


def _speaker_code(user: User) -> Iterator[str]:
    yield ""
    context = with_user_id(user.context, user.user_id or user.thread)
    if _passes_thread(user):
        ids = f'"thread_id": {literal(user.thread)}'
        if _uses_store(user) and "configurable" in user.code:
            ids += f', "user_id": {literal(context["user_id"])}'
        yield f'config = {{"configurable": {{{ids}}}}}'
    if _uses_store(user):
        fields = ", ".join(f"{literal(name)}: {literal(value)}" for name, value in context.items())
        yield f"context = Context({{{fields}}})"
