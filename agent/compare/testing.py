"""What an exported policy's tests call. Messages are dicts in OpenAI's chat format."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel

from ..middleware.messages import to_message, to_openai
from ..middleware.values import Message
from ..models.providers import ModelChoice, build_model
from ..policies.build import Middleware
from ..policies.spec import Policy
from .compare import compare
from .player import Player
from .scores import Score
from .script import script_of
from .tally import mentioned
from .transcripts.conversation import Conversation
from .transcripts.probes import checked_probe

Messages = Sequence[dict[str, Any]]


def replay_prompts(messages: Messages, middleware: Sequence[Middleware]) -> list[Messages]:
    """What the model is sent for each recorded assistant message."""
    prompts: list[list[Message]] = []
    script = script_of([to_message(message) for message in messages])
    Player(middleware, checkpoints=True).play(script, prompts.append)
    return [[to_openai(message) for message in prompt] for prompt in prompts]


def facts_in(messages: Messages, facts: Sequence[str]) -> set[str]:
    """Those of `facts` that the messages mention."""
    return set(mentioned(map(to_message, messages), facts))


def replay_score(
    conversations: Sequence[Mapping[str, Any]],
    middleware: Sequence[Middleware],
    watch: Sequence[str],
) -> Score:
    """Counted as a comparison counts. A conversation has `name`, `messages` and any `probes`."""
    read = [
        Conversation(
            conversation["name"],
            tuple(map(to_message, conversation["messages"])),
            tuple(checked_probe(p["ask"], p["expect"]) for p in conversation.get("probes", ())),
        )
        for conversation in conversations
    ]
    players = [Player(middleware, checkpoints=True)]
    return compare(read, [Policy()], summarizer=summary_model, watch=watch, players=players)[0]


def summary_model(name: str = "offline", base_url: str = "") -> BaseChatModel:
    """The key comes from the provider's environment variable."""
    return build_model(ModelChoice(name, base_url=base_url), local=True)


# The names that earlier exports import.
replay, score, summarizer = replay_prompts, replay_score, summary_model
