"""What says that it erases a thread does so in every memory."""

import sqlite3
from contextlib import closing
from itertools import permutations

import pytest

from tests.released.pages import VISITOR, press, visit
from tests.workspace.columns.test_playback import played
from tests.workspace.turns.chat import (
    NAME,
    THREAD,
    files_holding,
    rows_holding,
    said,
    say,
    submit,
    view,
)
from threadglass.agent.hosting import host
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns import layout
from threadglass.agent.workspace.columns.layout import lay_out_lesson
from threadglass.agent.workspace.columns.workbench import Column, Workbench, editing, load_workbench
from threadglass.agent.workspace.database import sqlite
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.documents import (
    column_editor,
    keep_version,
    kept_versions,
)
from threadglass.agent.workspace.turns.sending import discard
from threadglass.agent.workspace.turns.workspace import Workspace

SECRET = "I live in Zanzibar."
KINDS = ("sqlite", "memory", "none")


def two_users(workspace, boris_thread="boris-1"):
    anna = Column(name="Anna", thread=THREAD, key="anna")
    boris = Column(name="Boris", thread=boris_thread, key="boris")
    layout.lay_out(workspace, Workbench(columns=[anna, boris]))


def switch(workspace, key, memory):
    with editing(workspace) as workbench:
        workbench.change(key, memory=memory)


def confide(workspace, kind):
    """Leave the secret in a turn, and in a message that cannot be sent."""
    say(workspace, SECRET, memory=kind)
    assert submit(workspace, SECRET, memory=kind, model=ModelChoice("nonsense")).unsent


def holding_secret(workspace):
    return [
        kind
        for kind in workspace.memories()
        if SECRET in said(workspace, memory=kind) or SECRET in str(view(workspace, memory=kind))
    ] + rows_holding(SECRET, workspace.database)


@pytest.mark.parametrize(("typed_in", "switched_to"), list(permutations(KINDS, 2)))
def test_delete_user_erases_the_memory_that_the_column_left(workspace, typed_in, switched_to):
    two_users(workspace)
    say(workspace, NAME, thread="boris-1", memory=typed_in)
    confide(workspace, typed_in)
    switch(workspace, "anna", switched_to)
    assert typed_in in holding_secret(workspace)
    assert layout.was_typed_in(workspace, THREAD)

    layout.remove(workspace, "anna")
    assert holding_secret(workspace) == []
    assert view(workspace, "boris-1", typed_in).turn.text == NAME


def test_a_discarded_message_leaves_no_byte(sqlite_workspace, tmp_path):
    two_users(sqlite_workspace)
    submit(sqlite_workspace, SECRET, model=ModelChoice("nonsense"))
    discard(sqlite_workspace, "sqlite", THREAD)
    assert files_holding(SECRET, tmp_path)
    layout.remove(sqlite_workspace, "anna")
    assert files_holding(SECRET, tmp_path) == []


def test_a_reader_of_the_file_does_not_spare_the_other_memories(sqlite_location, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    workspace = Workspace(connect_database(sqlite_location))
    for kind in KINDS:
        confide(workspace, kind)
    with closing(sqlite3.connect(sqlite_location)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM checkpoints").fetchone()
        with pytest.raises(Problem, match="another program is reading the file"):
            workspace.erase_everywhere(THREAD)
    assert holding_secret(workspace) == []


def test_the_toolbars_reset_empties_every_memory_and_moves_what_was_typed(sqlite_workspace):
    anna, boris = played(sqlite_workspace, position=1).columns
    say(sqlite_workspace, SECRET)
    for column in (anna, boris):
        switch(sqlite_workspace, column.key, "memory")
    assert layout.reset(sqlite_workspace) == ["anna-2"]
    assert sqlite_workspace.memory().ledger.threads() == {"anna-2": 2}


def test_a_thread_that_is_set_aside_does_not_go_with_the_next_user_of_its_id(sqlite_workspace):
    two_users(sqlite_workspace)
    say(sqlite_workspace, SECRET)
    layout.lay_out(sqlite_workspace, Workbench.named("restart", "en"))
    workbench = load_workbench(sqlite_workspace)
    assert (workbench.columns[0].thread, workbench.columns[0].memory) == (THREAD, "memory")
    layout.remove(sqlite_workspace, workbench.columns[0].key)
    assert said(sqlite_workspace, workbench.set_aside[0].thread) == [SECRET]


def settings_of(key):
    app = visit("threads")
    app.session_state[f"settings-{key}"] = True
    return app.run()


def captions(app):
    return " ".join(caption.value for caption in app.caption)


@pytest.mark.parametrize("button", ["Reset thread", "Delete user", "Erase this thread for good"])
def test_each_button_erases_every_memory(sqlite_host, tmp_path, button):
    home = host.visitor(VISITOR).home
    two_users(home)
    for kind in KINDS:
        confide(home, kind)
    switch(home, "anna", "memory")
    app = visit("inspect") if "Erase" in button else settings_of("anna")
    assert "in every memory" in captions(app)
    press(app, button)
    assert (holding_secret(home), files_holding(SECRET, tmp_path)) == ([], [])


def test_a_shared_thread_is_not_said_to_go_with_its_first_user(sqlite_host):
    home = host.visitor(VISITOR).home
    two_users(home, boris_thread=THREAD)
    say(home, SECRET)
    switch(home, "anna", "memory")
    app = settings_of("anna")
    assert "deleting this user erases nothing" in captions(app)
    press(app, "Delete user")
    assert said(home) == [SECRET]

    app = settings_of("boris")
    assert "These two erase" in captions(app)
    press(app, "Reset thread")
    assert holding_secret(home) == []


def test_a_columns_other_code_follows_it_and_goes_with_it(sqlite_workspace):
    workspace = sqlite_workspace
    two_users(workspace)
    for key in ("anna", "boris"):
        keep_version(workspace, column_editor(key), f"# By {key}")
    layout.remove(workspace, "boris")
    layout.lay_out(workspace, Workbench.named("trim", "en"))
    layout.bring_back(workspace)
    back = load_workbench(workspace).columns[-1]
    assert kept_versions(workspace, column_editor(back.key)) == ["# By anna"]

    layout.lay_out(workspace, Workbench.named("trim", "en"))
    layout.discard_set_aside(workspace)
    assert rows_holding("# By", workspace.database) == []


def test_the_next_lesson_sets_aside_a_column_with_another_version_of_its_code(sqlite_workspace):
    (anna,) = played(sqlite_workspace, "trim", 0).columns
    keep_version(sqlite_workspace, column_editor(anna.key), "# Mine")
    lay_out_lesson(sqlite_workspace, Workbench.named("summarize", "en"))
    assert [column.key for column in load_workbench(sqlite_workspace).set_aside] == [anna.key]
