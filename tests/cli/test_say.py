import json

import pytest
from click.testing import CliRunner
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.checkpoints import graphs
from tests.workspace.database.backends import *  # noqa: F403
from tests.workspace.turns.chat import ANSWER, ASK_NAME, KEY, NAME, said
from threadglass.agent.cli.main import main
from threadglass.agent.policies.code import STARTER
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.workspace import Workspace


@pytest.fixture(autouse=True)
def own_folder_and_mode(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("THREADGLASS_LOCAL", "0")  # The command changes it.


def say(*words, db="chat.db", stdin=None):
    return CliRunner().invoke(main, ["say", "--db", db, "--thread", "anna-1", *words], stdin)


def rows(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_the_table(vocabulary):
    assert [line.rstrip() for line in say(NAME, ASK_NAME).stdout.splitlines()] == [
        "turn  reply (offline model, not an LLM)  messages  tokens sent",
        "1     Got it.                            2         136",
        "2     Your name is Anna.                 4         152",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1251"])
def test_hooks_from_a_file_run_and_print_to_stderr(tmp_path, encoding):
    code = STARTER.replace("-5", "-1").replace("Removing", "Удаляю сообщения\\x1b")
    (tmp_path / "my.py").write_text(code, encoding, newline="\r\n")
    result = say("--json", "--code", "my.py", NAME, ASK_NAME)
    assert [row["messages"] for row in rows(result)] == [2, 2]
    assert result.stderr.splitlines()[-1] == "Удаляю сообщения\\u001b 2"


def test_the_policy_code_and_its_file_need_each_other(tmp_path):
    (tmp_path / "my.py").write_text(STARTER)
    for words in (["--policy", "code"], ["--policy", "trim", "--code", "my.py"]):
        assert "go together" in say(*words, NAME).stderr


def test_an_empty_file_of_hooks_is_refused(tmp_path):
    (tmp_path / "my.py").touch()
    assert "--code is empty" in say("--code", "my.py", NAME).stderr


@pytest.mark.parametrize(("system", "sent"), [("Be brief.", ["Be brief.", NAME]), ("", [NAME])])
def test_the_system_prompt_is_what_the_model_is_sent(system, sent):
    rows(say("--json", "--system", system, NAME))
    memory = Workspace(connect_database("chat.db")).memory()
    (call,) = memory.steps("anna-1", memory.ledger.last_turn("anna-1"))[-1].calls
    assert [message.text for message in call.sent] == sent


def test_json(vocabulary):
    assert say("--json", NAME).stdout == (
        '{"turn": 1, "reply": "Got it.", "messages": 2, "tokens_sent": 136, "estimated": false}\n'
    )


def test_a_thread_goes_on_from_one_command_to_the_next(location):
    rows(say("--json", NAME, db=location))
    (kept,) = rows(say("--json", ASK_NAME, db=location))
    (trimmed,) = rows(say("--json", "--policy", "trim:messages=1", ASK_NAME, db=location))
    assert (kept["turn"], kept["messages"], kept["reply"]) == (2, 4, ANSWER)
    assert (trimmed["turn"], trimmed["messages"]) == (3, 2)
    (trace,) = rows(CliRunner().invoke(main, ["trace", location, "Anna", "--json"]))
    assert (trace["status"], trace["turn"], trace["reason"]) == ("lost", 3, "trimmed")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1251"])
def test_a_dash_reads_one_text_from_standard_input(encoding):
    rows(say("--json", "Hello.", "-", stdin="Меня зовут\nАнна.\r\n".encode(encoding)))
    assert said(Workspace(connect_database("chat.db"))) == ["Hello.", "Меня зовут\nАнна."]


def test_what_a_middleware_prints_stays_out_of_the_json(tmp_path):
    (tmp_path / "own.py").write_text(
        "from langchain.agents.middleware import before_model\n"
        "loud = before_model(lambda state, runtime: print('noise'))\n"
    )
    result = say("--json", "--policy", "own.py:loud", NAME)
    assert (len(rows(result)), result.stderr) == (1, "noise\n")


@pytest.mark.parametrize(
    ("words", "stdin", "cause"),
    [
        ([NAME, " "], None, "The message is empty."),
        (["a\ud800"], None, "Character 2 is a lone surrogate, which is not valid text."),
        (["--thread", "", NAME], None, "A thread id cannot be empty."),
        (["--policy", "none:x", NAME], None, "The policy none takes no options."),
        (["--policy", "own.py:x", NAME], None, "There is no file own.py."),
        (["--db", ".", NAME], None, "A database is the path of a SQLite file, or a postgresql://"),
        (["--db", "notes.txt", NAME], None, "The file is not a SQLite database."),
        (["--db", "notes.txt/chat.db", NAME], None, "notes.txt"),
        (["--model", "openai:gpt-6-luna", NAME], None, "needs an API key"),
    ],
)
def test_an_error_is_one_line_and_says_nothing(tmp_path, words, stdin, cause):
    (tmp_path / "notes.txt").write_text("Buy milk. " * 100)
    result = say(*words, stdin=stdin)
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, result.stdout) == (1, "")
    assert line.startswith("threadglass: ")
    assert cause in line
    assert (tmp_path / "notes.txt").read_text() == "Buy milk. " * 100
    assert said(Workspace(connect_database("chat.db"))) == []


def test_a_failed_turn_ends_it_after_printing_the_earlier_ones():
    long_turn = "Check orders 1042, 2087 and 3150 one by one."
    result = say("--policy", "naive-trim", NAME, long_turn, "Never sent.")
    assert result.stderr == "threadglass: IndexError: list index out of range\n"
    assert (result.exit_code, len(result.stdout.splitlines())) == (1, 2)


def test_a_real_model_takes_its_key_from_the_environment(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    provider.answer = lambda body: "\x1b[2Jgone"
    assert "\\u001b[2Jgone" in say("--model", "openai:gpt-6-luna", NAME).stdout
    assert provider.requests[0].key == KEY


def test_a_postgres_error_does_not_show_the_password(postgres_location):
    result = say(NAME, db=postgres_location.replace("test@", "test:hunter2@") + "_missing")
    (line,) = result.stderr.splitlines()
    assert line.startswith("threadglass: Postgres failed:")
    assert "does not exist" in line
    assert "hunter2" not in line


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_another_programs_database_is_refused_and_left_as_it_was(kind, tmp_path, request):
    db = request.getfixturevalue("postgres_url") if kind == "postgres" else "theirs.db"
    with (PostgresSaver if kind == "postgres" else SqliteSaver).from_conn_string(db) as saver:
        saver.setup()
        graphs.say(graphs.agent(saver), "one", thread="anna-1")
        before = saver.get(graphs.on("anna-1"))
        assert "another program's database" in say(NAME, db=db).stderr
        assert saver.get(graphs.on("anna-1")) == before
    assert not list(tmp_path.glob("*.locks"))
