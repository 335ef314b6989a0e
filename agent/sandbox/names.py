"""The names that a visitor's code can import, and what to write in place of some others."""

import ast
import re
from importlib import import_module

from ..problems import Problem
from .faults import instead, python_error, unsupported
from .needs import bound_names

STAND_INS = "_threadglass"
"""The name that the dict of the stand-ins' `EXPORTS` has inside the sandbox."""

HOOKS = (
    "before_agent",
    "before_model",
    "after_model",
    "after_agent",
    "wrap_model_call",
    "wrap_tool_call",
)
NODE_HOOKS = HOOKS[:4]
DECORATORS = (*HOOKS, "dynamic_prompt")

_BY_MODULE = {
    "langchain.agents.middleware": (
        f"{' '.join(DECORATORS)} hook_config AgentMiddleware AgentState ModelRequest ModelResponse"
        " ToolCallRequest ClearToolUsesEdit ContextEditingMiddleware HumanInTheLoopMiddleware"
        " ModelCallLimitMiddleware PIIMatch PIIMiddleware SummarizationMiddleware"
        " ToolCallLimitMiddleware"
    ),
    "langchain_core.language_models": "BaseChatModel",
    "langchain_core.messages": (
        "AIMessage BaseMessage HumanMessage RemoveMessage SystemMessage ToolMessage trim_messages"
        " convert_to_messages filter_messages get_buffer_string merge_message_runs"
        " AIMessageChunk FunctionMessage"
    ),
    "langchain_core.messages.utils": "count_tokens_approximately",
    "langgraph.config": "get_config get_store get_stream_writer",
    "langgraph.graph.message": "MessagesState REMOVE_ALL_MESSAGES",
    "langgraph.runtime": "Runtime",
    "langgraph.store.base": "BaseStore",
}
LANGCHAIN = {name: module for module, names in _BY_MODULE.items() for name in names.split()}
"""The module of each of LangChain's names that has a stand-in."""
LANGCHAIN_MODULES = (
    *_BY_MODULE,
    "langchain.agents",
    "langchain.agents.middleware.types",
    "langchain.messages",
    "langgraph.graph",
)
"""The modules that the host may import, to see whether they have a name."""

MONTY_MODULES = frozenset(
    [
        "asyncio",
        "base64",
        "binascii",
        "bisect",
        "collections",
        "copy",
        "csv",
        "dataclasses",
        "datetime",
        "decimal",
        "fnmatch",
        "functools",
        "hashlib",
        "itertools",
        "json",
        "math",
        "os",
        "pathlib",
        "random",
        "statistics",
        "sys",
        "time",
        "unicodedata",
    ]
)
STAND_IN_MODULES = ("abc", "logging", "operator", "pprint", "re", "string", "uuid", "warnings")
TYPING_MODULES = ("typing", "typing_extensions", "collections.abc")
EXTRAS = ("collections.OrderedDict", "datetime.UTC", "functools.wraps")
"""Names that the modules of Monty lack, and that have stand-ins."""

_INSTEAD = {
    "BaseModel": "@dataclass",
    "ChatPromptTemplate": 'model.invoke(f"...")',
    "Command": 'return {"messages": [...]}',
    "Enum": 'NAME = "value"',
    "ExtendedModelResponse": "@after_model",
    "InMemoryStore": "runtime.store",
    "Overwrite": "[RemoveMessage(id=REMOVE_ALL_MESSAGES), *kept]",
    "PIIDetectionError": 'raise ValueError("...")',
    "add_messages": 'return {"messages": [...]}',
    "langchain": "from langchain.agents.middleware import ...",
    "langchain_core": "from langchain_core.messages import ...",
    "langmem": "SummarizationMiddleware(model, trigger=...)",
    "rich": "print(...)",
    "tiktoken": "count_tokens_approximately(messages)",
    "transformers": "count_tokens_approximately(messages)",
}
_LOGGER = re.compile(r"(?i)logg(er|ing)|\b(log|structlog|loguru|logfire|logbook|colorlog)\b")


def rewritten_import(
    node: ast.Import | ast.ImportFrom, alias: ast.alias, causes: dict[str, Problem]
) -> str:
    """Return the statement that takes the place of one imported name.

    A name that the sandbox lacks is added to `causes`, with the reason.
    """
    name = alias.name
    (local,) = bound_names(alias)
    if isinstance(node, ast.Import):
        module = name
        if name in MONTY_MODULES or name == "typing":
            return ast.unparse(ast.Import([alias]))
        if name in STAND_IN_MODULES:
            return f"{local} = {STAND_INS}[{name!r}]"
    else:
        module = "." * node.level + (node.module or "")
        if module in TYPING_MODULES:
            return f"{local} = {STAND_INS}['_typing'].get({name!r}, {STAND_INS}['_hint'])"
        if f"{module}.{name}" in EXTRAS:
            return f"{local} = {STAND_INS}['_extras'][{name!r}]"
        if module in MONTY_MODULES:
            return ast.unparse(ast.ImportFrom(module, [alias], 0))
        if module in STAND_IN_MODULES and name != "*":
            return f"{local} = {STAND_INS}[{module!r}].{name}"
        if name == "logger":  # Whoever made it, it only writes a log.
            return f"{local} = {STAND_INS}['logging'].getLogger()"
        if _is_langchain(module):
            if module in LANGCHAIN_MODULES and not hasattr(import_module(module), name):
                error = f"ImportError: cannot import {name} from {module}"
                causes[local] = python_error(error)
                return "pass"
            if name in LANGCHAIN:
                return f"{local} = {STAND_INS}[{name!r}]"
    # The name stays undefined, so the code fails only if it comes to use it.
    causes[local] = _lacking(module, name)
    return "pass"


def _is_langchain(module: str) -> bool:
    return module.partition(".")[0] in ("langchain", "langchain_core", "langgraph")


def _lacking(module: str, name: str) -> Problem:
    """Return why the code cannot use a name from a module."""
    package = module.partition(".")[0]
    if _is_langchain(module) and name.endswith("Middleware"):
        return Problem(
            "{name} cannot run here: the model and the tools are the column's."
            " Remove it from the list.",
            name=name,
        )
    if replacement := _INSTEAD.get(name) or (not _is_langchain(module) and _INSTEAD.get(package)):
        return instead(name, replacement)
    if _LOGGER.search(f"{module}.{name}"):
        return instead(name, "logging.getLogger(__name__)")
    return unsupported(name if name == module else f"{module}.{name}")
