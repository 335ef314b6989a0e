"""What a public server does not replay, since it takes many times its size in memory."""

from collections.abc import Iterable, Iterator

from ..middleware.values import Message
from ..policies.spec import Policy
from ..problems import Problem
from .needed import texts
from .transcripts.assembly import PUBLIC_MESSAGE_MB
from .transcripts.conversation import Conversation

MAX_MESSAGE_CHARS = PUBLIC_MESSAGE_MB * 1_000_000
MAX_PARALLEL_CALLS = 500
MAX_ARGUMENT_VALUES = 300_000
MAX_RECALL_TOKENS = 1_000_000


def within_limits(conversations: Iterable[Conversation]) -> Iterator[Conversation]:
    values = 0
    for conversation in conversations:
        for message in conversation.messages:
            # Each JSON value follows one of these, and counting them needs no parsing.
            values += sum(call.arguments.count(s) for call in message.tool_calls for s in ",[{")
            if cause := _excess(message, values):
                raise Problem(
                    "Conversation “{name}” is too large for this server. {cause}"
                    " Run Threadglass on your own machine to compare it.",
                    name=conversation.name,
                    cause=cause,
                )
        yield conversation


def check_recall(policy: Policy, tokens: int) -> None:
    if policy.has_recall and tokens > MAX_RECALL_TOKENS:
        raise Problem(
            "On this server, recall takes conversations of up to {limit} tokens."
            " Run Threadglass on your own machine for longer ones.",
            limit=MAX_RECALL_TOKENS,
        )


def _excess(message: Message, values: int) -> Problem | None:
    if sum(map(len, texts([message]))) > (limit := MAX_MESSAGE_CHARS):
        return Problem("A message has over {limit} characters.", limit=limit)
    if len(message.tool_calls) > (limit := MAX_PARALLEL_CALLS):
        return Problem("A reply makes over {limit} tool calls.", limit=limit)
    if values > (limit := MAX_ARGUMENT_VALUES):
        return Problem("The tool calls up to here hold over {limit} values.", limit=limit)
    return None
