"""From a policy to the Python that builds its middleware, for lessons and exports."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .build import load_file
from .spec import KINDS, FileRule, Policy, Rule, unused_name

_LANGCHAIN = "langchain.agents.middleware"
_OURS = "threadglass.agent"
_HOMES = {
    "ClearToolUsesEdit": _LANGCHAIN,
    "ContextEditingMiddleware": f"{_OURS}.policies.build",
    "SummarizationMiddleware": f"{_OURS}.policies.build",
    "run_file": f"{_OURS}.policies.build",
    "renamed": f"{_OURS}.policies.build",
}


@dataclass(frozen=True, slots=True)
class Source:
    imports: tuple[str, ...]
    expressions: tuple[str, ...]
    """One a middleware, in order. They may span lines, and may use a variable `model`."""


def middleware_source(policy: Policy) -> Source:
    used: set[str] = set()
    named: dict[str, str] = {}
    for rule in policy.rules:
        if isinstance(rule, FileRule):
            used.add("run_file")
            for own_name, expression in _file_items(rule):
                name = unused_name(own_name, named)
                if name != own_name:
                    used.add("renamed")
                named[name] = expression if name == own_name else f'renamed({expression}, "{name}")'
        else:
            base = KINDS[rule.kind].middleware
            name = unused_name(base, named)
            # `create_agent` refuses two of one name, and takes the name from the class.
            factory = base if name == base else f'type("{name}", ({base},), {{}})'
            arguments, helpers = _arguments(rule)
            used |= {base, *helpers}
            named[name] = _call(factory, arguments)
    return Source(_imports(used), tuple(named.values()))


def _arguments(rule: Rule) -> tuple[list[str], tuple[str, ...]]:
    """The constructor's arguments, and the names that they need imported."""
    options = rule.options
    counter = "token_counter=count_tokens"
    match rule.kind:
        case "summarize":
            triggers = [f'("{k}", {options[k]})' for k in ("tokens", "messages") if k in options]
            trigger = triggers[0] if len(triggers) == 1 else f"[{', '.join(triggers)}]"
            keep = f'keep=("messages", {options["keep"]})'
            limit = f"trim_tokens_to_summarize={options.get('input')}"
            return ["model", f"trigger={trigger}", keep, counter, limit], ("count_tokens",)
        case "clear-tools":
            edit = f"ClearToolUsesEdit(trigger={options['tokens']}, keep={options['keep']})"
            return [f"edits=[{edit}]", counter], ("ClearToolUsesEdit", "count_tokens")
        case _:
            return [f"{key}={value}" for key, value in options.items()], ()


def _file_items(rule: FileRule) -> Iterator[tuple[str, str]]:
    found, items = load_file(rule)
    whole = f"run_file({str(Path(rule.path).expanduser().resolve())!r})[{rule.name!r}]"
    for at, item in enumerate(items):
        written, expression = found, whole
        if isinstance(found, list | tuple):
            written, expression = found[at], f"{whole}[{at}]"
        yield item.name, expression + "()" * isinstance(written, type)


def _call(factory: str, arguments: list[str]) -> str:
    line = f"{factory}({', '.join(arguments)})"
    if len(line) <= 72:
        return line
    return "\n".join([f"{factory}(", *(f"    {argument}," for argument in arguments), ")"])


def _imports(names: set[str]) -> tuple[str, ...]:
    by_module: dict[str, list[str]] = {}
    for name in sorted(names):
        by_module.setdefault(_HOMES.get(name, _OURS), []).append(name)
    return tuple(
        f"from {module} import {', '.join(listed)}" for module, listed in sorted(by_module.items())
    )
