import pytest

from tests.workspace.columns.test_playback import OFFLINE, finish_playing, played
from tests.workspace.turns.chat import (
    ASK_NAME,
    NAME,
    PATIENCE,
    THREAD,
    holding,
    new_visitor,
    reply,
    request_for,
    said,
    say,
    served_by,
    submit,
    view,
)
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns import layout, playback
from threadglass.agent.workspace.columns.as_scenario import conversation_as_scenario
from threadglass.agent.workspace.columns.replay import fork
from threadglass.agent.workspace.columns.workbench import (
    LOADED_FILE,
    Column,
    Workbench,
    editing,
    load_workbench,
)
from threadglass.agent.workspace.database.memory import Memory
from threadglass.agent.workspace.scenarios.files import read_scenario, write_scenario
from threadglass.agent.workspace.turns.sending import send


def names(workspace):
    return [(column.name, column.thread) for column in load_workbench(workspace).columns]


def test_reset_keeps_typed_threads_and_unsent_messages(workspace):
    played(workspace, position=1)
    say(workspace, "I typed this.")
    submit(workspace, "And this.", thread="boris-1", model=ModelChoice("nonsense"))

    assert layout.reset(workspace) == ["anna-2", "boris-2"]
    assert said(workspace, "anna-2") == [NAME, "I typed this."]
    assert [message.text for message in view(workspace, "boris-2").unsent] == ["And this."]
    for thread in (THREAD, "boris-1"):
        assert (view(workspace, thread).turn, view(workspace, thread).unsent) == (None, [])


def test_reset_stops_a_hanging_turn(sqlite_workspace, provider):
    played(sqlite_workspace)
    with holding(provider) as asked:
        send(sqlite_workspace, request_for("Hang.", thread="boris-1", model=served_by(provider)))
        assert asked.wait(PATIENCE)
        assert layout.reset(sqlite_workspace) == ["boris-2"]
        assert sqlite_workspace.memory().ledger.threads() == {"boris-2": 6}
    assert load_workbench(sqlite_workspace).position == 0


def test_a_reset_that_cannot_finish_changes_nothing(sqlite_workspace, monkeypatch):
    played(sqlite_workspace)
    for thread in (THREAD, "boris-1"):
        say(sqlite_workspace, "Typed.", thread=thread)
    before = load_workbench(sqlite_workspace), sqlite_workspace.memory().ledger.threads()

    with (
        sqlite_workspace.lock("sqlite", "boris-1"),
        pytest.raises(Problem, match="Another process"),
    ):
        layout.reset(sqlite_workspace)

    copy = Memory.copy

    def copy_then_fail(self, thread, *rest):
        copy(self, thread, *rest)
        if thread == "boris-1":
            raise Problem("The disk is full.")

    monkeypatch.setattr(Memory, "copy", copy_then_fail)
    with pytest.raises(Problem, match="full"):
        layout.reset(sqlite_workspace)
    assert (load_workbench(sqlite_workspace), sqlite_workspace.memory().ledger.threads()) == before


def test_the_visitors_own_columns_are_set_aside_and_come_back(sqlite_workspace):
    played(sqlite_workspace)
    with editing(sqlite_workspace) as workbench:
        workbench.add(Column(name="Vera", thread="vera-1", policy="trim:messages=2", watch=["tea"]))
    say(sqlite_workspace, "Typed by Anna.")
    played(sqlite_workspace, "trim")
    played(sqlite_workspace, "own-history")
    assert [column.name for column in load_workbench(sqlite_workspace).set_aside] == [
        "Anna",
        "Vera",
    ]

    layout.bring_back(sqlite_workspace)
    assert names(sqlite_workspace) == [("Anna", THREAD), ("Anna", "anna-2"), ("Vera", "vera-1")]
    assert said(sqlite_workspace, "anna-2")[-1] == "Typed by Anna."
    workbench = load_workbench(sqlite_workspace)
    vera = workbench.columns[-1]
    assert (vera.policy, vera.watch, workbench.set_aside) == ("trim:messages=2", ["tea"], [])


def test_a_typed_thread_in_another_memory_comes_back_under_a_free_id(sqlite_workspace):
    played(sqlite_workspace, "no-memory")
    say(sqlite_workspace, "Typed.", memory="none")
    layout.lay_out(sqlite_workspace, Workbench.named("trim", "en"), only_typed=True)
    layout.lay_out(sqlite_workspace, Workbench.named("summarize", "en"), only_typed=True)
    layout.bring_back(sqlite_workspace)
    back = load_workbench(sqlite_workspace).columns[-1]
    assert view(sqlite_workspace, back.thread, back.memory).turn.text == "Typed."


def test_a_loaded_file_can_be_opened_again_after_another_scenario(sqlite_workspace):
    file = b'title = "Mine"\n[[users]]\nname = "Zoe"\nthread = "z"\nlines = ["Hi."]'
    layout.lay_out(sqlite_workspace, Workbench.of(read_scenario(file), "en"))
    played(sqlite_workspace)
    assert load_workbench(sqlite_workspace).set_aside == []
    assert load_workbench(sqlite_workspace, LOADED_FILE).columns[0].lines == ["Hi."]


def test_a_column_gets_its_own_memory_back_when_it_leaves_a_shared_thread(sqlite_workspace):
    anna, boris = played(sqlite_workspace, "restart", 0).columns
    memories = []
    for thread in (boris.thread, anna.thread):
        with editing(sqlite_workspace) as workbench:
            workbench.change(anna.key, thread=thread)
        memories.append([column.memory for column in workbench.columns])
    assert memories == [["sqlite", "sqlite"], ["memory", "sqlite"]]


def test_a_name_of_spaces_is_refused(sqlite_workspace):
    workbench = played(sqlite_workspace, position=0)
    with pytest.raises(Problem, match="name cannot be empty"):
        workbench.change(workbench.columns[0].key, name=" \u00a0")


def test_play_stops_at_a_real_models_first_failure(sqlite_workspace, provider, monkeypatch):
    monkeypatch.setattr(playback, "MAX_PAUSE_SECONDS", 0)
    played(sqlite_workspace, position=0)
    provider.fail(*["401"] * 8)
    playback.play(sqlite_workspace, served_by(provider))
    finish_playing()
    assert (load_workbench(sqlite_workspace).position, len(provider.requests)) == (1, 2)


def test_step_sends_an_unsent_line_before_the_next(sqlite_workspace):
    workbench = played(sqlite_workspace, position=0)
    playback.play_to(sqlite_workspace, 3, ModelChoice("nonsense"))
    playback.play_to(sqlite_workspace, 2, OFFLINE)
    assert said(sqlite_workspace) == workbench.columns[0].lines[:2]


@pytest.mark.parametrize("memory", ["sqlite", "memory"])
def test_what_if_is_refused_when_the_copy_would_pass_the_size_limit(any_host, monkeypatch, memory):
    home = new_visitor().home
    played(home, position=0)
    for turn in range(4):
        say(home, " ".join(str(hash((turn, n))) for n in range(1_500)), memory=memory)
    size = home.memory(memory).thread_size(THREAD)
    monkeypatch.setattr("threadglass.agent.settings.MB", size * 0.95)
    for name in ("DISK", "MEMORY"):
        monkeypatch.setenv(f"THREADGLASS_MAX_{name}_MB", "3")
    column = Column(name="Anna", thread=THREAD, memory=memory)
    fork(home, column, 4, "none", OFFLINE)
    assert home.queue.wait(PATIENCE)
    with pytest.raises(Problem, match="past its 3 MB"):
        fork(home, column, 4, "none", OFFLINE)
    assert len(home.memory(memory).ledger.threads()) == 2


def replayed(workspace):
    content = write_scenario(conversation_as_scenario(workspace, load_workbench(workspace)))
    other = new_visitor().home
    layout.lay_out(other, Workbench.of(read_scenario(content.encode()), "en"))
    playback.play_to(other, 99, OFFLINE)
    return other


@pytest.mark.parametrize("name", ["restart", "no-thread-id", "no-memory", "new-thread"])
def test_a_saved_lesson_has_every_line_and_plays_the_same(sqlite_host, name):
    home = new_visitor().home
    workbench = played(home, name)
    other = replayed(home)
    for column, saved in zip(workbench.columns, load_workbench(other).columns, strict=True):
        assert list(filter(None, saved.lines)) == list(filter(None, column.lines))
        first, second = (view(w, column.thread, column.memory) for w in (home, other))
        assert [(t.text, t.status) for t in first.recent] == [
            (t.text, t.status) for t in second.recent
        ]


@pytest.mark.parametrize("policies", [("none", "trim:messages=1"), ("trim:messages=1", "none")])
def test_a_policy_that_changed_midway_is_saved_and_reset(sqlite_host, policies):
    home = new_visitor().home
    anna = played(home, "trim", 0).columns[0]
    say(home, NAME, "Hello.", policy=policies[0])
    say(home, ASK_NAME, policy=policies[1])
    with editing(home) as workbench:
        workbench.change(anna.key, policy="pin")

    other = replayed(home)
    assert [turn.policy for turn in view(other).recent] == [policies[0], *policies]
    assert reply(other) == reply(home)
    assert load_workbench(other).columns[0].policy == policies[1]
    layout.reset(other)
    assert load_workbench(other).columns[0].policy == policies[0]
