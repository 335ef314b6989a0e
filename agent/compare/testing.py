"""What an exported policy's tests call. Messages are dicts in OpenAI's chat format."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel

from ..analysis.probes import checked_probe
from ..middleware.messages import to_message, to_openai
from ..middleware.values import Message
from ..models.providers import ModelChoice, build_model
from ..policies.build import Middleware
from ..policies.spec import Policy
from .compare import compare
from .player import Player, script_of
from .scores import Score
from .transcripts.conversation import Conversation
from .transcripts.definitions import definitions_in

Messages = Sequence[dict[str, Any]]


def replay_prompts(messages: Messages, middleware: Sequence[Middleware]) -> list[Messages]:
    """Return what the model is sent for each recorded assistant message.

    Example:
        >>> from threadglass.agent import TrimMiddleware, replay_prompts
        >>> chat = [
        ...     {"role": "user", "content": "I am Anna."},
        ...     {"role": "assistant", "content": "Hello."},
        ...     {"role": "user", "content": "Who am I?"},
        ...     {"role": "assistant", "content": "Anna."},
        ... ]
        >>> replay_prompts(chat, [TrimMiddleware(messages=1)])[-1]
        [{'role': 'user', 'content': 'Who am I?'}]
    """
    prompts: list[list[Message]] = []
    script = script_of([to_message(message) for message in messages])
    Player(middleware, checkpoints=True).play(script, prompts.append)
    return [[to_openai(message) for message in prompt] for prompt in prompts]


def replay_score(
    conversations: Sequence[Mapping[str, Any]],
    middleware: Sequence[Middleware],
    watch: Sequence[str],
) -> Score:
    """Score the middleware as Compare would.

    A conversation has `name` and `messages`, and may have `probes` and the definitions of `tools`.

    Example:
        >>> from threadglass.agent import TrimMiddleware, replay_score
        >>> chat = [
        ...     {"role": "user", "content": "I am Anna."},
        ...     {"role": "assistant", "content": "Hello."},
        ...     {"role": "user", "content": "Who am I?"},
        ...     {"role": "assistant", "content": "I do not know."},
        ... ]
        >>> chats = [{"name": "short", "messages": chat}]
        >>> score = replay_score(chats, [TrimMiddleware(messages=1)], watch=["Anna"])
        >>> score.watched, score.watched_kept
        (1, 0)
    """
    parsed = [
        Conversation(
            conversation["name"],
            tuple(map(to_message, conversation["messages"])),
            tuple(checked_probe(p["ask"], p["expect"]) for p in conversation.get("probes", ())),
            definitions_in(list(conversation.get("tools", ()))),
        )
        for conversation in conversations
    ]
    players = [Player(middleware, checkpoints=True)]
    return compare(parsed, [Policy()], summarizer=summary_model, watch=watch, players=players)[0]


def summary_model(name: str = "offline", base_url: str = "") -> BaseChatModel:
    """Return a chat model to write summaries. Its key comes from the provider's variable."""
    return build_model(ModelChoice(name, base_url=base_url), local=True)
