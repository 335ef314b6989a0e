"""LangChain's functions of messages. The host runs the real ones."""

from functools import partial
from typing import Any

from .core import EXPORTS, Namespace
from .messages import ask_with_messages

TYPE_OPTIONS = ("start_on", "end_on", "include_types", "exclude_types")


def plain_options(options: dict[str, Any]) -> dict[str, Any]:
    """A class cannot leave the sandbox, so the host gets the name of its type."""
    for name in TYPE_OPTIONS:
        if kinds := options.get(name):
            if not isinstance(kinds, (list, tuple)):
                kinds = [kinds]
            options[name] = [getattr(kind, "type", kind) for kind in kinds]
    return options


def run_on_host(function: str, messages: Any, **options: Any) -> Any:
    return ask_with_messages("function", function, list(messages), plain_options(options))


count_tokens_approximately = partial(run_on_host, "count_tokens_approximately")


def check_counter(counter: Any) -> None:
    if hasattr(counter, "ainvoke"):  # A model would download a tokenizer, or ask its provider.
        raise NotImplementedError("token_counter=model → token_counter=count_tokens_approximately")


def trim_messages(messages: Any = None, *, token_counter: Any, **options: Any) -> Any:
    if messages is None:
        return Namespace(invoke=partial(trim_messages, token_counter=token_counter, **options))
    check_counter(token_counter)
    counts: Any = []
    if token_counter is len:
        counts = "len"
    elif token_counter in (count_tokens_approximately, "approximate"):
        counts = "approximate"
    while True:
        # The host cannot call the code's own counter, so it asks for one more count at a time.
        answer = ask_with_messages("trim_messages", list(messages), counts, plain_options(options))
        if answer is not None:
            return answer
        counts.append(token_counter(ask_with_messages("uncounted")))


EXPORTS.update(
    count_tokens_approximately=count_tokens_approximately,
    filter_messages=partial(run_on_host, "filter_messages"),
    get_buffer_string=partial(run_on_host, "get_buffer_string"),
    merge_message_runs=partial(run_on_host, "merge_message_runs"),
    convert_to_messages=partial(run_on_host, "convert_to_messages"),
    trim_messages=trim_messages,
)
