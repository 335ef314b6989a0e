"""Short ways to write a conversation and to run it through a real graph."""

import json
from itertools import count

from hypothesis import strategies as st

from threadglass.agent.compare.player import Player, script_of
from threadglass.agent.compare.transcripts.conversation import Conversation
from threadglass.agent.middleware.messages import compact_json
from threadglass.agent.middleware.values import Message, ToolCall
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.policies.build import build_middleware
from threadglass.agent.policies.spec import parse_policy

_ids = count()


def system(text):
    return Message("", "system", text)


def user(text):
    return Message("", "user", text)


def assistant(text="Noted."):
    return Message("", "assistant", text)


def calls(*made, call_id=None):
    """An assistant message that makes the `(name, arguments, result)` calls, and their results."""
    asked = [ToolCall(call_id or f"c{next(_ids)}", name, compact_json(a)) for name, a, _ in made]
    texts = [result if isinstance(result, str) else json.dumps(result) for *_, result in made]
    results = [
        Message("", "tool", text, tool_call_id=call.id, name=call.name)
        for call, text in zip(asked, texts, strict=True)
    ]
    return [Message("", "assistant", "", tuple(asked)), *results]


def lookup(name, arguments, result):
    """A whole turn with one tool call."""
    return [user("Look it up."), *calls((name, arguments, result)), assistant()]


def small_talk(turns, words=30):
    return [m for _ in range(turns) for m in (user("Go on."), assistant("word " * words))]


def conversation(*messages, name="chat"):
    return Conversation(name, messages)


def prompts(messages, policy):
    """What the model is sent at each call, under a spec or a list of middleware."""
    if isinstance(policy, str):
        policy = build_middleware(parse_policy(policy, allow_files=True), OfflineChatModel())
    sent = []
    Player(policy, checkpoints=False).play(script_of(messages), sent.append)
    return sent


def texts(messages):
    return [message.full_text for message in messages]


_text = st.text(min_size=1, max_size=60).filter(str.strip)
_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=20),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["", "id", "args", "result", "group", "a b"]), inner)
    ),
    max_leaves=15,
)
_call = st.tuples(st.just("find"), st.dictionaries(_text, _json, max_size=2), _json | _text)
_round = st.lists(_call, min_size=1, max_size=3).map(lambda made: calls(*made))
_turn = st.tuples(_text, st.lists(_round, max_size=2), _text).map(
    lambda turn: [user(turn[0]), *(m for done in turn[1] for m in done), assistant(turn[2])]
)
chats = st.lists(_turn, min_size=2, max_size=4).map(lambda turns: [m for t in turns for m in t])
