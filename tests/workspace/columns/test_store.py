"""Memory across threads: the Store that a column's hooks get."""

import pytest
from langgraph.store.sqlite import SqliteStore

from tests.cli.commands import rows
from tests.cli.commands import run as command
from tests.workspace.turns.chat import (
    ANSWER,
    ASK_NAME,
    NAME,
    PATIENCE,
    after_server_restart,
    files_holding,
    new_visitor,
    rows_holding,
    view,
)
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.store_log import ERASED
from threadglass.agent.demo.agent import DemoAgent
from threadglass.agent.hosting.backends import backend
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns import layout, playback, replay, shared_store
from threadglass.agent.workspace.columns.as_scenario import conversation_as_scenario
from threadglass.agent.workspace.columns.links import decode_link, encode_link
from threadglass.agent.workspace.columns.workbench import (
    Column,
    Workbench,
    editing,
    load_workbench,
)
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.database.sqlite import InProcessDatabase
from threadglass.agent.workspace.scenarios.files import read_scenario, write_scenario
from threadglass.agent.workspace.turns.request import Request
from threadglass.agent.workspace.turns.sending import resend, send
from threadglass.agent.workspace.turns.turns import reply_of, run_turn
from threadglass.agent.workspace.turns.workspace import Workspace, workspace_file

OFFLINE = ModelChoice()
NOTES = """
from langchain.agents.middleware import wrap_model_call
from langchain.messages import HumanMessage

@wrap_model_call
def notes(request, handler):
    store, said = request.runtime.store, request.messages[-1].text
    namespace = ("users", request.runtime.context.user_id)
    item = store.get(namespace, "notes")
    known = item.value["said"] if item else []
    if not said.endswith("?"):
        store.put(namespace, "notes", {"said": known + [said]})
    told = [HumanMessage(text) for text in known]
    return handler(request.override(messages=told + request.messages))
"""
SHARED = NOTES.replace("request.runtime.context.user_id", '"all"')
READING = NOTES.replace('not said.endswith("?")', "False")
OVERWRITING = NOTES.replace("known + [said]", "[said]")
BLIND = SHARED.replace('store.get(namespace, "notes")', "None")
FORGETTING = NOTES.replace(
    "    if not said",
    '    if said == "Forget.":\n        store.delete(namespace, "notes")\n    elif not said',
)
ORDER, BORIS = "My order is 1042.", "My name is Boris."


def lay_out(workspace, code=NOTES, language="en", **fields):
    users = [("Anna", "anna-1"), ("Анна", "anna-2"), ("Boris", "boris-1")]
    columns = [
        Column(name=name, thread=thread, key=thread, policy="code", code=code, **fields)
        for name, thread in users
    ]
    layout.lay_out(workspace, Workbench(columns=columns, language=language))
    return workspace


@pytest.fixture
def workspace(sqlite_workspace):
    return lay_out(sqlite_workspace)


def last_steps(workspace, key):
    assert workspace.queue.wait(PATIENCE)
    column = load_workbench(workspace).column(key)
    memory = workspace.memory(column.memory)
    turn = memory.ledger.last_turn(column.thread)
    assert not turn.problem
    return memory.steps(column.thread, turn)


def say(workspace, key, text):
    workbench = load_workbench(workspace)
    send(workspace, workbench.request(workbench.column(key), text, OFFLINE))
    return reply_of(last_steps(workspace, key)).text


@pytest.mark.parametrize("memory", ["sqlite", "memory", "none"])
def test_anna_is_known_in_a_new_thread_after_a_restart_and_boris_is_not_told(workspace, memory):
    lay_out(workspace, memory=memory)
    say(workspace, "anna-1", NAME)
    [write] = [write for step in last_steps(workspace, "anna-1") for write in step.store_writes]
    assert (write.namespace, write.before, write.after) == ("users.anna", None, {"said": [NAME]})
    workspace.restart()
    assert say(workspace, "anna-2", ASK_NAME) == ANSWER
    assert "Anna" not in say(workspace, "boris-1", ASK_NAME)


def test_a_request_carries_its_user_in_a_workspace_without_a_file():
    workspace, agent = Workspace(InProcessDatabase()), DemoAgent(parse_policy("code", code=NOTES))
    run_turn(workspace, Request("one", NAME, agent, user_id="u7"))
    turn = run_turn(workspace, Request("two", ASK_NAME, agent, user_id="u7"))
    assert reply_of(workspace.memory().steps("two", turn)).text == ANSWER
    assert [str(item) for item in workspace.store_log.items()] == ["users.u7/notes"]
    assert workspace.memory().history().configurable("two") == {"user_id": "u7"}


def test_a_russian_conversation_is_sent_the_russian_prompt(workspace):
    say(lay_out(workspace, language="ru"), "anna-1", NAME)
    assert say(workspace, "anna-1", ASK_NAME) == ANSWER
    [call] = [call for step in last_steps(workspace, "anna-1") for call in step.calls or ()]
    assert call.sent[0].text.startswith("Отвечай")


def held(workspace, store=""):
    assert workspace.queue.wait(PATIENCE)
    return {item.namespace: item.value["said"] for item in workspace.store_log.items(store)}


def change(workspace, key, **fields):
    with editing(workspace) as workbench:
        workbench.change(key, **fields)


def run(workspace, code, key, *others):
    for each in (key, *others):
        change(workspace, each, code=code)
    replay.run_again(workspace, key, OFFLINE, others)
    assert workspace.queue.wait(PATIENCE)


def recorded(workspace, thread):
    return [(w.before, w.after) for w in workspace.memory().history().store_writes(thread)]


def test_a_store_is_one_visitors_on_one_page_until_they_expire(any_host):
    looking = NOTES.replace(
        "    told =",
        "    print(len(store.search(())), store.list_namespaces(prefix=('*',)))\n    told =",
    )
    visitor, other = new_visitor(), new_visitor()
    say(lay_out(visitor.home, looking), "anna-1", NAME)
    for stranger in (visitor.lessons, other.home):
        assert "Anna" not in say(lay_out(stranger, looking), "anna-2", ASK_NAME)
        assert stranger.memory().ledger.last_turn("anna-2").printed[0][2] == "0 []\n"

    home = after_server_restart(visitor).home
    assert say(home, "anna-2", ASK_NAME) == ANSWER
    assert home.memory().ledger.last_turn("anna-2").printed[0][2] == "1 [('users', 'anna')]\n"
    backend().remove(visitor.id)
    assert held(Workspace(*backend().open(visitor.id))) == {}


def test_a_full_store_says_so_and_a_reset_thread_makes_room(workspace, monkeypatch):
    monkeypatch.setenv("THREADGLASS_MAX_STORE_KB", "1")
    say(workspace, "anna-1", NAME)
    workbench = load_workbench(workspace)
    send(workspace, workbench.request(workbench.column("boris-1"), "x" * 600, OFFLINE))
    assert held(workspace) == {"users.anna": [NAME]}
    assert "take your Store past its 1 KB" in str(view(workspace, "boris-1").problem)
    workspace.erase_everywhere("anna-1")
    say(workspace, "boris-1", "x" * 600)
    assert list(held(workspace)) == ["users.boris"]


@pytest.mark.parametrize("memory", ["sqlite", "memory"])
def test_delete_user_leaves_no_copy_in_another_users_writes(location, tmp_path, memory):
    unsent = SHARED.replace("told + request.messages", "request.messages")
    workspace = lay_out(Workspace(connect_database(location)), unsent, memory=memory)
    say(workspace, "boris-1", BORIS)
    say(workspace, "anna-1", "I am Zebulon.")
    say(workspace, "boris-1", ORDER)
    say(workspace, "anna-2", "I like quinces.")
    change(workspace, "anna-2", thread="anna-3")
    assert taken_with(workspace, "anna-1") == ["boris-1", "anna-2"]

    layout.remove(workspace, "anna-1")
    assert held(workspace) == {"users.all": [BORIS]}
    assert rows_holding("Zebulon", workspace.database) == []
    assert files_holding("Zebulon", tmp_path) == []
    history = workspace.memory(memory).history()
    assert [w.after["said"] for w in history.store_writes("boris-1")] == [[BORIS]]
    run(workspace, unsent, "boris-1")
    assert held(workspace) == {"users.all": [BORIS, ORDER]}


def taken_with(workspace, key):
    workbench = load_workbench(workspace)
    is_erased = layout.authors_that_go(workspace, workbench, workbench.column(key))
    return [w.thread for w in shared_store.taken_along(workspace.store_log.writes(), is_erased)]


def test_what_boris_wrote_without_reading_stays_his_when_anna_is_deleted(workspace):
    lay_out(workspace, BLIND)
    say(workspace, "anna-1", NAME)
    say(workspace, "boris-1", BORIS)
    assert taken_with(workspace, "anna-1") == []
    layout.remove(workspace, "anna-1")
    assert recorded(workspace, "boris-1") == [(ERASED, {"said": [BORIS]})]
    assert held(workspace) == {"users.all": [BORIS]}
    assert rows_holding(NAME, workspace.database) == []
    assert view(workspace, "boris-1", facts=["Boris"]).traces["Boris"].reason is None


@pytest.mark.parametrize("meanwhile", ["run", "reset", "download"])
def test_erasing_finds_a_write_whose_source_has_been_replaced_or_moved(
    workspace, meanwhile, tmp_path
):
    lay_out(
        workspace, SHARED.replace("told + request.messages", "request.messages"), memory="memory"
    )
    say(workspace, "anna-1", "I am Zebulon.")
    say(workspace, "boris-1", BORIS)
    change(workspace, "boris-1", thread="boris-2")
    thread = "anna-1"
    if meanwhile == "run":
        run(workspace, READING, "anna-1")
    elif meanwhile == "reset":
        [thread] = layout.reset(workspace)
    else:
        (tmp_path / "mine.db").write_bytes(workspace_file(workspace))
        workspace = Workspace(connect_database(str(tmp_path / "mine.db")))
    assert "Zebulon" in str(workspace.store_log.writes())
    workspace.erase_everywhere(thread)
    assert workspace.store_log.writes() == []


def test_run_says_again_the_columns_that_built_on_it_and_leaves_the_same_store(workspace):
    lay_out(workspace, SHARED)
    lines = [("anna-1", ORDER), ("boris-1", ORDER), ("anna-1", NAME), ("anna-2", "I like tea.")]
    for key, text in lines:
        say(workspace, key, text)
    for key, count in [("anna-1", 3), ("anna-2", 1), ("boris-1", 3), ("anna-1", 3)]:
        said = replay.run_again(workspace, key, OFFLINE)
        assert held(workspace) == {"users.all": [text for _key, text in lines]}
        assert len(said) == count
        assert shared_store.holding_earlier_run(workspace, said[0]) == []


@pytest.mark.parametrize("obstacle", [{"thread": "anna-3"}, {"code": "def ("}])
def test_run_leaves_and_names_what_a_thread_that_cannot_run_built_on_it(workspace, obstacle):
    say(workspace, "anna-1", NAME)
    say(workspace, "anna-2", ORDER)
    change(workspace, "anna-2", **obstacle)
    for _again in range(2):
        [column] = replay.run_again(workspace, "anna-1", OFFLINE)
        assert held(workspace) == {"users.anna": [NAME, ORDER, NAME]}
        [write] = shared_store.holding_earlier_run(workspace, column)
        assert (write.item_name, write.thread) == ("users.anna/notes", "anna-2")
    run(workspace, NOTES.replace('store.get(namespace, "notes")', "None"), "anna-1")
    assert shared_store.holding_earlier_run(workspace, column) == []


def test_run_takes_out_what_the_earlier_code_stored_and_bring_it_back_restores_it(workspace):
    say(workspace, "anna-1", NAME)
    say(workspace, "anna-2", ORDER)
    run(workspace, READING, "anna-1")
    assert held(workspace) == {"users.anna": [ORDER]}
    assert "Anna" not in say(workspace, "anna-2", ASK_NAME)

    run(workspace, NOTES, "anna-1")
    run(workspace, NOTES.replace("known + [said]", "1 / 0"), "anna-1")
    assert held(workspace) == {"users.anna": [ORDER]}
    [old] = workspace.old_runs("sqlite").needed("anna-1")
    replay.restore_old_run(workspace, "sqlite", "anna-1", old)
    assert held(workspace) == {"users.anna": [ORDER, NAME]}


@pytest.mark.parametrize("emptied_by", ["reset", "deletion"])
def test_an_empty_store_is_never_full(workspace, monkeypatch, emptied_by):
    monkeypatch.setenv("THREADGLASS_MAX_STORE_KB", "1")
    lay_out(workspace, FORGETTING.replace('"notes"', "request.messages[-1].text[:1]"))
    for letter in "xyz":
        say(workspace, "anna-1", letter * 600)
        if emptied_by == "reset":
            layout.reset(workspace)
        else:
            change(workspace, "anna-2", code=FORGETTING.replace('"notes"', repr(letter)))
            say(workspace, "anna-2", "Forget.")
        assert held(workspace) == {}


def test_writes_that_are_out_of_the_store_have_a_limit_too(workspace, monkeypatch):
    monkeypatch.setenv("THREADGLASS_MAX_STORE_KB", "1")
    say(workspace, "anna-1", "x" * 600)
    layout.reset(workspace)
    [write] = workspace.store_log.writes()
    monkeypatch.setenv("THREADGLASS_MAX_MEMORY_MB", "0")
    with pytest.raises(Problem, match="earlier writes to the Store"):
        workspace.store_log.check_room(write)


def test_an_item_that_comes_back_is_known_beforehand(workspace):
    lay_out(workspace, FORGETTING)
    say(workspace, "anna-1", ORDER)
    say(workspace, "anna-2", "Forget.")
    writes = workspace.store_log.writes()
    assert shared_store.brought_back(writes, "", workspace.speaks_in("anna-1")) == []
    assert shared_store.brought_back(writes, "", workspace.speaks_in("anna-2")) == writes[:1]
    workspace.erase_everywhere("anna-2")
    assert held(workspace) == {"users.anna": [ORDER]}


def test_erasing_a_fork_leaves_the_writes_that_were_built_on_its_origin(workspace):
    say(workspace, "anna-1", NAME)
    say(workspace, "anna-2", ORDER)
    say(workspace, "anna-1", ASK_NAME)
    twin = replay.fork(workspace, load_workbench(workspace).column("anna-1"), 2, "code", OFFLINE)
    assert held(workspace, twin.store) == {"users.anna": [NAME, ORDER]}
    workspace.erase_everywhere(twin.thread)
    assert (held(workspace, twin.store), held(workspace)) == ({}, {"users.anna": [NAME, ORDER]})
    assert recorded(workspace, "anna-2") == [({"said": [NAME]}, {"said": [NAME, ORDER]})]


def test_several_columns_run_again_in_their_first_order(workspace):
    say(workspace, "boris-1", ASK_NAME)
    say(workspace, "anna-1", ASK_NAME)
    say(workspace, "anna-2", ORDER)
    say(workspace, "anna-1", NAME)
    say(workspace, "anna-2", "I like tea.")
    say(workspace, "boris-1", ASK_NAME)
    run(workspace, NOTES.replace("told + ", "typo + "), "anna-1", "anna-2", "boris-1")
    run(workspace, SHARED, "anna-1", "anna-2", "boris-1")
    assert held(workspace) == {"users.all": [ORDER, NAME, "I like tea."]}
    replies = [reply_of(view(workspace, "boris-1", turn=turn).steps).text for turn in (1, 2)]
    assert ["Anna" in reply for reply in replies] == [False, True]


@pytest.mark.parametrize("memory", ["sqlite", "none"])
def test_retry_starts_without_the_failed_attempts_writes(workspace, memory):
    lay_out(workspace, NOTES.replace("told + request.messages", "1 / 0"), memory=memory)
    workbench = load_workbench(workspace)
    send(workspace, workbench.request(workbench.column("anna-1"), NAME, OFFLINE))
    assert held(workspace) == {"users.anna": [NAME]}
    change(workspace, "anna-1", code=READING)
    workbench = load_workbench(workspace)
    retry = workbench.request(workbench.column("anna-1"), None, OFFLINE)
    resend(workspace, retry, first=retry)
    assert not any(step.store_writes for step in last_steps(workspace, "anna-1"))
    assert held(workspace) == {}


def test_a_reset_and_a_scenario_start_empty_and_columns_come_back_with_their_items(workspace):
    say(workspace, "anna-1", ORDER)
    change(workspace, "anna-1", thread="anna-9")
    say(workspace, "anna-2", ORDER)
    layout.reset(workspace)
    assert held(workspace) == {}
    say(workspace, "anna-2", NAME)
    layout.lay_out(workspace, Workbench(columns=[Column(name="Vera", thread="anna-2")]))
    assert held(workspace) == {}
    layout.bring_back(workspace)
    assert held(workspace) == {"users.anna": [NAME]}


def test_a_fork_has_the_store_as_it_was_and_keeps_its_writes_to_itself(workspace):
    say(workspace, "anna-1", ORDER)
    say(workspace, "anna-2", "I like tea.")
    say(workspace, "anna-2", ASK_NAME)
    say(workspace, "anna-1", NAME)
    original = held(workspace)
    twin = replay.fork(workspace, load_workbench(workspace).column("anna-2"), 2, "code", OFFLINE)
    assert "Anna" not in reply_of(last_steps(workspace, twin.key)).text
    change(workspace, twin.key, code=OVERWRITING)
    assert held(workspace, twin.store) == {"users.anna": [ORDER, "I like tea."]}
    say(workspace, twin.key, "I like plums.")
    assert held(workspace, twin.store) == {"users.anna": ["I like plums."]}
    assert held(workspace) == original
    assert view(workspace, "anna-1", facts=["1042"]).traces["1042"].reason is None

    layout.remove(workspace, twin.key)
    assert (held(workspace, twin.store), held(workspace)) == ({}, original)


def test_the_chips_tell_a_fact_from_the_store_and_an_overwritten_one(workspace):
    lay_out(workspace, OVERWRITING)
    say(workspace, "anna-1", NAME)
    say(workspace, "anna-2", ASK_NAME)
    trace = view(workspace, "anna-2", facts=["Anna"]).traces["Anna"]
    assert (trace.sent, trace.reason) == (True, None)
    say(workspace, "anna-1", ORDER)
    change(workspace, "anna-2", thread="anna-3")
    say(workspace, "anna-2", ASK_NAME)
    trace = view(workspace, "anna-3", facts=["Anna"]).traces["Anna"]
    assert (trace.status, trace.reason) == ("lost", "store_overwritten")
    assert trace.loss.other_thread == "anna-1"
    say(workspace, "boris-1", ASK_NAME)
    assert view(workspace, "boris-1", facts=["Anna"]).traces["Anna"].status == "never_seen"


def test_the_store_travels_with_the_workspace(any_host, tmp_path):
    home = lay_out(new_visitor().home, memory="memory")
    say(home, "anna-1", "I am Zebulon.")
    folder = tmp_path / "download"
    folder.mkdir()
    (folder / "mine.db").write_bytes(workspace_file(home))
    with SqliteStore.from_conn_string(str(folder / "mine.db")) as store:
        assert store.get(("users", "anna"), "notes").value == {"said": ["I am Zebulon."]}
    with open_database(str(folder / "mine.db")) as history:
        assert list(map(str, history.store_items(""))) == ["users.anna/notes"]

    opened = Workspace(connect_database(str(folder / "mine.db")))
    assert held(opened) == held(home)
    layout.remove(opened, "anna-1")
    assert files_holding("Zebulon", folder) == []


def test_a_stated_user_id_goes_into_files_and_links(workspace):
    change(workspace, "boris-1", user_id="u7")
    workbench = load_workbench(workspace)
    written = write_scenario(conversation_as_scenario(workspace, workbench))
    from_file = Workbench.of(read_scenario(written.encode()), "en")
    for copy in (from_file, decode_link(encode_link(workbench, {}))[0]):
        assert [column.effective_user_id for column in copy.columns] == ["anna", "anna", "u7"]
    with pytest.raises(Problem, match="cannot be empty, hold a dot"):
        change(workspace, "boris-1", user_id="a.b")


def test_say_keeps_the_store_in_its_file_and_trace_sees_the_writes(tmp_path, monkeypatch):
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")  # `say` sets it for its process.
    (tmp_path / "hook.py").write_text(OVERWRITING)
    db = str(tmp_path / "say.db")
    options = (
        "say",
        "--db",
        db,
        "--code",
        str(tmp_path / "hook.py"),
        "--context",
        '{"user_id": "u7"}',
    )
    rows(*options, "--thread", "one", ORDER)
    lay_out(Workspace(connect_database(db)))  # A page that opens the file takes nothing away.
    assert [row["store"] for row in rows("trace", db, "1042")] == [["users.u7/notes"]]
    rows(*options, "--thread", "two", NAME)
    assert rows(*options, "--thread", "three", ASK_NAME)[0]["reply"] == ANSWER
    [row] = rows("trace", db, "1042", "--thread", "three")
    assert (row["reason"], row["lost_in_thread"]) == ("store_overwritten", "two")
    assert "store_overwritten" in str(rows("audit", db))


def test_a_local_files_middleware_reads_the_context_both_ways(tmp_path, monkeypatch):
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")
    (tmp_path / "mine.py").write_text(
        "from langchain.agents.middleware import before_model\n"
        "@before_model\n"
        "def note(state, runtime):\n"
        "    runtime.store.put((runtime.context['user_id'],), runtime.context.tier, {})\n"
    )
    db, context = str(tmp_path / "say.db"), '{"tier": "gold"}'
    options = ("say", "--db", db, "--thread", "t", "--policy", f"{tmp_path / 'mine.py'}:note")
    rows(*options, "--context", context, NAME)
    assert list(map(str, Workspace(connect_database(db)).store_log.items())) == ["t/gold"]
    assert "A context is a JSON object" in command(*options, "--context", "{", NAME).stderr


def test_a_saved_scenario_keeps_the_order_across_threads(workspace):
    for key, text in [("anna-2", ORDER), ("anna-2", NAME), ("anna-1", ASK_NAME)]:
        say(workspace, key, text)
    scenario = conversation_as_scenario(workspace, load_workbench(workspace))
    layout.lay_out(workspace, Workbench.of(scenario, "en"))
    playback.play_to(workspace, 9, OFFLINE)
    assert reply_of(view(workspace, "anna-1").steps).text == ANSWER


def test_run_names_a_thread_whose_items_are_from_other_code(workspace):
    say(workspace, "anna-1", NAME)
    say(workspace, "anna-2", ASK_NAME)
    for code, named in [(NOTES, []), (READING, ["anna-1"])]:
        run(workspace, code, "anna-2")
        column = load_workbench(workspace).column("anna-2")
        assert shared_store.threads_of_other_code(workspace, column) == named
