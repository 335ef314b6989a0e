import hashlib
import time
from types import SimpleNamespace

import pytest

from tests.checkpoints.graphs import write_file
from tests.workspace.turns.chat import (
    ANSWER,
    ASK_NAME,
    NAME,
    PATIENCE,
    THREAD,
    after_server_restart,
    files_holding,
    holding,
    new_visitor,
    reply,
    request_for,
    rows_holding,
    said,
    say,
    served_by,
    submit,
    unsent,
    view,
)
from threadglass.agent import settings
from threadglass.agent.analysis.window.bars import summary_cost, tokens_sent
from threadglass.agent.hosting import host, host_records, open_visitors
from threadglass.agent.middleware.tokens import count_tokens, tool_tokens
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.problems import Problem
from threadglass.agent.scratch import ScratchFolder
from threadglass.agent.workspace.columns.workbench import Column, Workbench
from threadglass.agent.workspace.database.base import SCOPE_END, connect_database
from threadglass.agent.workspace.database.ledger import Ledger
from threadglass.agent.workspace.turns.sending import send
from threadglass.agent.workspace.turns.turns import run_turn

HOUR = 3_600
SHARED = ModelChoice("openai:gpt-6-luna")


@pytest.fixture
def limit(monkeypatch):
    return lambda name, value: monkeypatch.setenv(f"THREADGLASS_MAX_{name.upper()}", str(value))


@pytest.fixture
def clock(monkeypatch):
    """Set `now` to move the host's time. It starts at midnight UTC."""
    fake = SimpleNamespace(now=20_000 * 24 * HOUR, sleep=time.sleep)
    fake.time = lambda: fake.now
    for module in (host, open_visitors, host_records):
        monkeypatch.setattr(module, "time", fake)
    return fake


@pytest.fixture
def host_key(provider, monkeypatch):
    monkeypatch.setenv("THREADGLASS_SHARED_MODEL", SHARED.name)
    monkeypatch.setenv("OPENAI_API_KEY", "host-0123456789")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)


def refusal(workspace, text, **options):
    ((held, cause),) = unsent(submit(workspace, text, **options))
    assert held == text
    return cause


@pytest.mark.parametrize("memory", ["memory", "sqlite"])
def test_two_visitors_on_one_thread_id_never_meet(any_host, memory):
    anna, boris = new_visitor(), new_visitor()
    say(anna.home, NAME, memory=memory)
    say(anna.lessons, "A lesson.", memory=memory)
    say(boris.home, ASK_NAME, memory=memory)
    assert said(boris.home, memory=memory) == [ASK_NAME]
    assert boris.home.memory(memory).ledger.threads() == {THREAD: 1}
    boris.home.erase(memory, THREAD)
    assert said(anna.home, memory=memory) == [NAME]
    assert said(anna.lessons, memory=memory) == ["A lesson."]


def test_a_workspace_outlives_a_reload_and_a_server_restart(any_host):
    visitor = new_visitor()
    say(visitor.home, NAME)
    assert host.visitor(visitor.id, returning=True) is visitor
    again = after_server_restart(visitor)
    say(again.home, ASK_NAME)
    assert (again.event, reply(again.home)) == (None, ANSWER)


@pytest.mark.parametrize("visitor", ["", "../" + "a" * 29, "A" * 32, "a" * 32 + "\n", None])
def test_a_visitor_id_is_never_a_path(sqlite_host, visitor):
    with pytest.raises(ValueError, match="not a visitor id"):
        host.visitor(visitor)
    assert not settings.data_dir().exists()


def test_the_limit_on_a_message(sqlite_host, limit):
    limit("message_chars", 10)
    home = new_visitor().home
    with pytest.raises(Problem, match="The message has 11 characters, and the limit is 10"):
        submit(home, "x" * 11)
    assert submit(home, "x" * 10).turn.status == "answered"


@pytest.mark.parametrize("name", ["turns", "threads"])
def test_turns_and_threads_are_limited_over_all_memories_of_one_visitor(any_host, limit, name):
    limit(name, 2)
    home = new_visitor().home
    say(home, NAME)
    say(home, NAME, thread="b", memory="memory")
    assert f"limit of 2 {name}" in refusal(home, NAME, thread="c")
    assert (not submit(home, NAME).unsent) == (name == "threads")
    assert say(new_visitor().home, NAME).status == "answered"
    home.erase("sqlite", THREAD)
    assert say(home, NAME, thread="c").status == "answered"


@pytest.mark.parametrize(("name", "memory"), [("disk_mb", "sqlite"), ("memory_mb", "memory")])
def test_the_limits_on_size(any_host, limit, name, memory):
    limit(name, 1)
    home = new_visitor().home
    for turn in range(20):
        # Varied, since Postgres compresses what it stores.
        text = " ".join(str(hash((turn, n))) for n in range(1_500))
        if held := unsent(submit(home, text, memory=memory, policy="trim")):
            break
    assert turn > 1
    assert "has filled its 1 MB" in held[0][1]
    assert say(new_visitor().home, NAME, memory=memory).status == "answered"
    home.erase(memory, THREAD)
    assert say(home, NAME, memory=memory).status == "answered"


def test_the_limit_on_the_offline_models_window(sqlite_host, limit):
    limit("context_tokens", 30)
    workbench = Workbench(columns=[Column(name="Anna", thread=THREAD)], context_window=1_000)
    turn = run_turn(
        new_visitor().home, workbench.request(workbench.columns[0], "word " * 50, ModelChoice())
    )
    assert "is 30 tokens" in str(Problem.from_data(turn.problem))


def test_the_limit_on_running_turns(sqlite_host, limit, provider, host_key):
    limit("running_turns", 1)
    first, second = new_visitor().home, new_visitor().home
    with holding(provider) as asked:
        send(first, request_for(NAME, model=SHARED))
        assert asked.wait(PATIENCE)
        send(first, request_for(ASK_NAME))
        assert "limit of 1 turns" in refusal(second, NAME)
    assert first.queue.wait(PATIENCE)
    assert reply(first) == ANSWER
    assert submit(second, NAME).turn.status == "answered"


def test_a_full_server_admits_old_visitors_and_makes_room_from_expired_ones(any_host, limit, clock):
    limit("workspaces", 2)
    first, _ = new_visitor(), new_visitor()
    with pytest.raises(Problem, match="limit of 2 workspaces"):
        new_visitor()
    assert after_server_restart(first).event is None
    clock.now += 73 * HOUR
    assert say(new_visitor().home, NAME).status == "answered"


def test_an_idle_workspace_expires_and_a_used_one_stays(any_host, clock, tmp_path):
    idle, active = new_visitor(), new_visitor()
    for workspace in (idle.home, idle.lessons):
        say(workspace, "I live in Zanzibar.")
        workspace.memory().ledger.save_document("bench", "Zanzibar")
    say(active.home, NAME)
    clock.now += 71 * HOUR
    host.visitor(active.id)
    host.sweep()
    assert rows_holding("Zanzibar", idle.home.database)

    clock.now += 2 * HOUR
    host.sweep()
    assert (
        rows_holding("Zanzibar", active.home.database) == files_holding("Zanzibar", tmp_path) == []
    )
    assert host.visitor(idle.id, returning=True).event == "wiped"
    assert said(host.visitor(active.id).home) == [NAME]


def test_local_mode_has_no_limit_and_its_workspaces_never_expire(
    any_host, limit, clock, monkeypatch
):
    for name in ("turns", "threads", "disk_mb", "workspaces", "message_chars", "running_turns"):
        limit(name, 0)
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")
    visitor = new_visitor()
    submit(visitor.home, NAME)
    for local in "10":
        monkeypatch.setenv("THREADGLASS_LOCAL", local)
        clock.now += 1_000 * HOUR
        host.sweep()
    assert said(after_server_restart(visitor).home) == [NAME]


def test_idle_workspaces_are_closed_but_not_busy_ones(
    sqlite_host, clock, monkeypatch, provider, host_key
):
    monkeypatch.setattr(open_visitors, "KEEP_OPEN", 1)
    busy, idle = new_visitor(), new_visitor()
    say(idle.home, NAME)
    with holding(provider):
        send(busy.home, request_for(NAME, model=SHARED))
        for _ in range(5):
            clock.now += 1
            new_visitor()
        assert len(open_visitors.by_key) == 7
        for _ in range(2):
            clock.now += open_visitors.IN_USE_SECONDS
            new_visitor()
        assert len(open_visitors.by_key) == 3
        assert host.visitor(busy.id) is busy
    assert busy.home.queue.wait(PATIENCE)
    again = host.visitor(idle.id, returning=True)
    assert again is not idle
    assert (again.event, said(again.home)) == (None, [NAME])


def test_a_visitors_budget_on_the_hosts_key(any_host, limit, clock, provider, host_key):
    visitor = new_visitor()
    say(visitor.home, NAME, model=SHARED)
    call = view(visitor.home).steps[-1].calls[0]
    spent = count_tokens(call.sent) + tool_tokens(call.tools) + call.reply.reported_output
    limit("visitor_key_tokens", 2 * spent)
    visitor = after_server_restart(visitor)

    shown = submit(visitor.home, ASK_NAME, model=SHARED)
    assert f"You have used your {2 * spent} tokens" in str(shown.problem)
    assert len(provider.requests) == 1
    assert say(new_visitor().home, NAME, model=SHARED).status == "answered"
    own = ModelChoice(SHARED.name, "own-0123456789")
    assert say(visitor.home, NAME, thread="own", model=own).status == "answered"

    clock.now += 24 * HOUR
    say(visitor.home, None, model=SHARED)
    assert reply(visitor.home) == ANSWER


def test_the_days_budget_is_shared_and_meters_summaries(any_host, limit, clock, provider, host_key):
    options = {"model": SHARED, "policy": "summarize:messages=3,keep=1"}
    first = new_visitor().home
    say(first, NAME, ASK_NAME, **options)
    spent = tokens_sent(view(first).bars) + summary_cost(view(first).bars)
    # Without the summary, there would be plenty left.
    limit("daily_key_tokens", spent)

    other = new_visitor().home
    shown = submit(other, NAME, **options)
    assert f"The host's key has used its {spent} tokens" in str(shown.problem)
    assert len(provider.requests) == 3
    clock.now += 24 * HOUR
    assert say(other, None, **options).status == "answered"


def test_a_visitor_cannot_send_the_hosts_key_to_another_address(sqlite_host, provider, host_key):
    assert "base URL" in refusal(new_visitor().home, NAME, model=served_by(provider, key=""))
    assert provider.requests == []


def test_serve_keeps_the_workspace_in_a_new_database_but_not_in_a_strangers(
    sqlite_host, tmp_path, monkeypatch
):
    theirs = write_file(tmp_path / "theirs.db", "Hello.")
    content = theirs.read_bytes()
    for local, name in (("0", "public.db"), ("1", "theirs.db"), ("1", "new.db")):
        monkeypatch.setenv("THREADGLASS_LOCAL", local)
        monkeypatch.setenv("THREADGLASS_DB", str(tmp_path / name))
        say(new_visitor().home, NAME)
    assert not (tmp_path / "public.db").exists()
    assert theirs.read_bytes() == content
    assert new_visitor().home.database.path == tmp_path / "new.db"
    assert said(new_visitor().home) == [NAME]


def test_a_database_url_of_another_kind_is_refused(sqlite_host, monkeypatch):
    monkeypatch.setenv("THREADGLASS_DATABASE_URL", "mysql://127.0.0.1/chat")
    with pytest.raises(Problem, match="must start with postgresql://"):
        new_visitor()


def test_queued_turns_are_found_without_reading_other_visitors_rows(postgres_location):
    database = connect_database(postgres_location)
    database.sql(
        "INSERT INTO threadglass_turns SELECT md5(n::text) || ?, '1', NULL, md5(n::text) || ?, '{}'"
        " FROM generate_series(1, 5000) AS n",
        (SCOPE_END + THREAD, SCOPE_END),
    )
    database.sql("ANALYZE threadglass_turns")
    ledger = Ledger(database, hashlib.md5(b"7").hexdigest() + SCOPE_END)
    assert ledger.queued_threads() == {THREAD: 1}

    def explain(statement, values):
        return [(line, 0) for (line,) in database.sql(f"EXPLAIN {statement}", values)]

    ledger.sql = explain
    assert "Index" in " ".join(ledger.queued_threads())


def test_a_sweep_deletes_the_files_of_a_session_that_has_ended(any_host):
    session = {"folder": ScratchFolder()}
    session["itself"], path = session, session["folder"].path
    del session
    host.sweep()
    assert not path.exists()
