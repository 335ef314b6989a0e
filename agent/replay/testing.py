"""What an exported policy's tests call. Messages are dicts in OpenAI's chat format."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel

from ..messages import to_message, to_openai
from ..models.providers import ModelChoice, build_model
from ..policies.build import Middleware
from ..policies.spec import Policy
from ..values import Message
from .bench import Bench, Job
from .compare import add_up
from .player import Player
from .scores import Score
from .script import script_of
from .tally import mentioned
from .transcripts.conversation import Conversation

Messages = Sequence[dict[str, Any]]


def replay(messages: Messages, middleware: Sequence[Middleware]) -> list[Messages]:
    """What the model is sent for each recorded assistant message."""
    prompts: list[list[Message]] = []
    script = script_of([to_message(message) for message in messages])
    Player(middleware, checkpoints=True).play(script, prompts.append)
    return [[to_openai(message) for message in prompt] for prompt in prompts]


def facts_in(messages: Messages, facts: Sequence[str]) -> set[str]:
    """Those of `facts` that the messages mention."""
    return set(mentioned(map(to_message, messages), facts))


def score(
    conversations: Sequence[Mapping[str, Any]],
    middleware: Sequence[Middleware],
    watch: Sequence[str],
) -> Score:
    """Counted as a comparison counts. Each conversation has a `name` and `messages`."""
    job = Job((Policy(),), summarizer(), ModelChoice(), tuple(watch), keeps_prompts=False)
    bench = Bench(job, players=[Player(middleware, checkpoints=True)])
    read = (Conversation(c["name"], tuple(map(to_message, c["messages"]))) for c in conversations)
    return add_up(job, bench.run_all(read))[0]


def summarizer(name: str = "offline", base_url: str = "") -> BaseChatModel:
    """The key comes from the provider's environment variable."""
    return build_model(ModelChoice(name, base_url=base_url), local=True)
