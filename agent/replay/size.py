"""What a public server does not replay, since it takes many times its size in memory."""

from ..problems import Problem
from .needed import texts
from .transcripts.assembly import PUBLIC_MESSAGE_MB
from .transcripts.conversation import Conversation

MAX_MESSAGE_CHARS = PUBLIC_MESSAGE_MB * 1_000_000
MAX_PARALLEL_CALLS = 500
MAX_ARGUMENT_VALUES = 300_000


class SizeCheck:
    """Passes on the conversations of one comparison."""

    def __init__(self) -> None:
        self._values = 0

    def __call__(self, conversation: Conversation) -> Conversation:
        for message in conversation.messages:
            if sum(map(len, texts([message]))) > MAX_MESSAGE_CHARS:
                cause = Problem("A message has over {limit} characters.", limit=MAX_MESSAGE_CHARS)
                raise _refusal(conversation, cause)
            if len(message.tool_calls) > MAX_PARALLEL_CALLS:
                cause = Problem("A reply makes over {limit} tool calls.", limit=MAX_PARALLEL_CALLS)
                raise _refusal(conversation, cause)
            # Each JSON value follows one of these, and counting them needs no parsing.
            self._values += sum(c.arguments.count(s) for c in message.tool_calls for s in ",[{")
            if self._values > MAX_ARGUMENT_VALUES:
                cause = Problem(
                    "The tool calls up to here hold over {limit} values.", limit=MAX_ARGUMENT_VALUES
                )
                raise _refusal(conversation, cause)
        return conversation


def _refusal(conversation: Conversation, cause: Problem) -> Problem:
    return Problem(
        "Conversation “{name}” is too large for this server. {cause}"
        " Run Threadglass on your own machine to compare it.",
        name=conversation.name,
        cause=cause,
    )
