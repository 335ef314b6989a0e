import tracemalloc

import pytest

from tests.compare.test_compare import ORDER, run
from tests.policies.chats import assistant, calls, conversation, lookup, small_talk, user
from threadglass.agent.compare.player import Player, script_of
from threadglass.agent.compare.scores import LostValue
from threadglass.agent.compare.steps import REACH, steps_around
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.problems import Problem


def scenes(chat, spec, watch=()):
    (score,) = run([chat], spec, watch=watch)
    return [steps_around(loss, chat, score.policy, OfflineChatModel()) for loss in score.losses]


def test_a_loss_opens_at_the_step_that_caused_it():
    fact, value = scenes(ORDER, "trim", ["anna"])
    for scene in (fact, value):
        step = scene.steps[scene.cause]
        assert (step.nodes, step.turn, scene.turns) == (("TrimMiddleware.before_model",), 4, 5)
        assert step.before[2:] == step.after == tuple(step.returned[0].value[1:])
    assert [step.nodes[0] for step in value.steps if step.turn == 5] == [
        "__start__",
        "TrimMiddleware.before_model",
        "model",
        "tools",
        "TrimMiddleware.before_model",
        "model",
    ]


def test_a_loss_in_the_request_opens_at_the_call():
    found = calls(("find", {}, "X-77"), ("find", {}, "X-78"))
    chat = conversation(user("Go."), *found, *calls(("use", {"id": "X-77"}, "")))
    (scene,) = scenes(chat, "clear-tools:keep=0")
    step = scene.steps[scene.cause]
    assert [step.nodes for step in scene.steps] == [
        ("__start__",),
        ("model",),
        ("tools",),
        ("model",),
    ]
    assert (step.before[2].text, step.calls[0].sent[2].text) == ("X-77", "[cleared]")


def test_a_value_that_came_back_opens_at_its_last_removal():
    again = [user("Order 1042 again."), assistant(), *small_talk(30)]
    (scene,) = scenes(conversation(*ORDER.messages[:8], *again, *ORDER.messages[8:]), "trim")
    assert (scene.steps[scene.cause].turn, len(scene.steps)) == (8, 2 * REACH + 1)


def test_the_steps_of_a_crashed_replay_end_at_the_crash():
    chat = conversation(*ORDER.messages, user("All."), *calls(*[("f", {}, "x")] * 6), assistant())
    (scene,) = scenes(chat, "naive-trim")
    assert scene.steps[-1].nodes == ("tools",)


def test_a_loss_that_does_not_recur_is_not_shown():
    with pytest.raises(Problem, match="did not lose"):
        steps_around(LostValue(0, 4, "1042"), ORDER, parse_policy("none"), OfflineChatModel())


def peak(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_steps_and_checkpoints_take_memory_in_proportion_to_the_conversation():
    turns = [lookup("f", {}, f"{n} " + "x" * 100_000) for n in range(20)]
    chat = conversation(user("Order 1042."), assistant(), *(m for turn in turns for m in turn))
    size, loss = 2_000_000, LostValue(0, 40, "1042")
    trim = parse_policy("trim:messages=78")
    assert peak(lambda: steps_around(loss, chat, trim, OfflineChatModel())) < size
    player, stored = Player([], checkpoints=True), []
    blobs = player._saver.blobs.values()
    player.play(script_of(chat.messages), lambda _: stored.append(sum(len(b) for _, b in blobs)))
    assert 0.9 * size < max(stored) < 1.1 * size
