"""`threadglass report`: its findings, its size and its bad input."""

import os
import re
import subprocess
import sys
from itertools import count

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver

from harness.server import ROOT
from tests.checkpoints.graphs import agent, alter, chain, keep_three, on, say
from tests.cli.commands import rows, run
from tests.report.reports import Shop, headline, report, send_three, words, write_thread
from threadglass.agent import CallRecorder
from threadglass.agent.inspection import readers
from threadglass.agent.inspection.readers import UploadReader
from threadglass.agent.problems import Problem
from threadglass.ui.report.document import failed_report, thread_report

LINES = ["I am from Kazan.", "My order is 1042.", "Hello.", "Bye.", "What is my order?"]


@pytest.fixture
def path(tmp_path):
    return write_thread(tmp_path / "a.db", LINES, keep_three)


def test_it_starts_with_the_traces_verdict(path):
    (traced,) = rows("trace", path, "1042")
    page = report(path, "--fact", "1042")
    assert headline(page) == f"✕ 1042: lost in turn {traced['turn']}"
    assert f"at {traced['node']}: it was trimmed away." in words(page)
    assert f"{sum(call['had'] for call in traced['calls'])} of 5 calls had it" in words(page)


def test_with_no_fact_it_lists_the_audits_losses_in_order(path):
    values = [row["values"][0] for row in rows("audit", path, "--thread", "t")]
    page = report(path)
    assert values == ["1042", "Kazan"]
    assert re.findall(r'<span class="values"><mark>(\w+)', page) == values
    assert headline(page) == "✕ 1042: lost in turn 4"


def test_unknown_is_shown_as_unknown(tmp_path):
    path = write_thread(tmp_path / "a.db", LINES, send_three, record=False)
    assert headline(report(path, "--fact", "1042")) == "? 1042: stored; what was sent is unknown"
    assert "what was sent is unknown, so more may be hidden" in words(report(path))
    newest = "SELECT max(checkpoint_id) FROM checkpoints"
    alter(path, f"UPDATE checkpoints SET checkpoint = x'c1' WHERE checkpoint_id = ({newest})")
    assert headline(report(path)) == "? Whether anything was lost is unknown"
    assert headline(report(path, "--fact", "1042")) == "? 1042: cannot tell"


def test_russian_and_calls_from_another_database(tmp_path):
    path, calls = tmp_path / "a.db", tmp_path / "calls.db"
    with SqliteSaver.from_conn_string(str(path)) as saver:
        say(agent(saver, send_three).with_config(callbacks=[CallRecorder(calls)]), *LINES)
    page = report(path, "--fact", "1042", "--calls", calls, "--lang", "ru")
    assert '<html lang="ru">' in page
    assert "Решающий шаг" in words(page)
    assert 'data-status="hidden"' in page


def test_a_loss_in_a_subgraph_has_its_step(tmp_path):
    inner = create_agent(Shop(), middleware=[keep_three])
    with SqliteSaver.from_conn_string(str(tmp_path / "a.db")) as saver:
        say(chain(saver, inner=inner), *LINES)
    page = report(tmp_path / "a.db", "--fact", "1042")
    assert headline(page) == "! 1042: lost in a subgraph"
    deciding = page.partition('class="deciding"')[2].partition("</section>")[0]
    assert "keep_three" in deciding
    assert set(re.findall(r'href="#([^"]*)"', page)) <= set(re.findall(r' id="([^"]*)"', page))


def test_it_says_that_the_file_holds_the_conversation(path, tmp_path):
    result = run("report", path, "--thread", "t", "--out", tmp_path / "out.html")
    assert "It holds the conversation" in result.stdout
    assert [file.name for file in tmp_path.glob(".*")] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--thread", "nobody"], "The database has no thread “nobody”."),
        (["--fact", " "], "A fact to look for needs"),
        (["--out", "a.db"], "a.db is a file of the database."),
        (["--out", "a.db-wal"], "a.db-wal is a file of the database."),
        (["--out", "link.html"], "link.html is a file of the database."),
        (["--out", "old.html", "--calls", "old.html"], "old.html is a file of the database."),
        (["--out", "no/out.html"], "its folder does not exist."),
        (["--out", "notes.txt"], "notes.txt exists, and is no HTML file."),
        (["--out", "."], "it is a folder or a device."),
    ],
)
def test_bad_input_loses_nothing(path, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    os.link(path, "link.html")
    (tmp_path / "old.html").write_text("an earlier report")
    (tmp_path / "notes.txt").write_text("some notes")
    stored = path.read_bytes()
    result = run("report", path, "--thread", "t", "--out", "old.html", *options)
    assert (result.exit_code, message in result.stderr) == (1, True)
    assert (tmp_path / "old.html").read_text() == "an earlier report"
    assert path.read_bytes() == stored


def command(path, out, before="", after=""):
    program = (
        f"import sys\n{before}\nfrom threadglass.agent.cli.main import main\n"
        f"try: main()\nfinally: {after or 'pass'}"
    )
    arguments = ["report", path, "--thread", "t", "--out", out]
    return subprocess.run(
        [sys.executable, "-c", program, *arguments], cwd=ROOT, capture_output=True, text=True
    )


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the size of a file")
def test_a_write_that_fails_halfway_keeps_the_earlier_file(path, tmp_path):
    out = tmp_path / "old.html"
    out.write_text("an earlier report")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))"
    result = command(path, out, before=limit)
    assert "cannot be written: File too large." in result.stderr
    assert out.read_text() == "an earlier report"
    assert list(tmp_path.glob(".*")) == []


def test_the_command_imports_neither_streamlit_nor_langchain(path, tmp_path):
    result = command(path, tmp_path / "out.html", after="print(*sys.modules)")
    assert result.returncode == 0, result.stderr
    assert {"streamlit", "langchain_core", "langgraph"}.isdisjoint(result.stdout.split())


def test_an_uploads_worker_draws_the_same_file(path, monkeypatch, vocabulary):
    monkeypatch.delenv("THREADGLASS_LOCAL", raising=False)
    drawn = UploadReader(str(path)).call(thread_report, "t", "1042", "ru")
    assert words(drawn.decode()) == words(report(path, "--fact", "1042", "--lang", "ru"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a worker")
def test_an_upload_past_the_memory_limit_gets_a_file_that_says_so(tmp_path, monkeypatch):
    monkeypatch.delenv("THREADGLASS_LOCAL", raising=False)

    class Rows(AgentState):
        rows: list

    line = {"messages": "Hi.", "rows": [{}] * 3_000_000}
    path = write_thread(tmp_path / "a.db", [line], state_schema=Rows, record=False)
    with pytest.raises(Problem) as refused:
        UploadReader(str(path)).call(thread_report, "t", "", "en")
    assert f"more than the {readers.WORKER_MB} MB" in failed_report(refused.value, "en").decode()


@wrap_model_call
def as_one_prompt(request, handler):
    prompt = "\n".join(message.text for message in request.messages)
    return handler(request.override(messages=[HumanMessage(prompt)]))


@pytest.mark.parametrize(
    "middleware", [[], [send_three], [as_one_prompt]], ids=["whole", "request trimmed", "one text"]
)
def test_the_size_grows_linearly(tmp_path, middleware):
    path, sizes = tmp_path / "a.db", []
    with SqliteSaver.from_conn_string(str(path)) as saver:
        saver.conn.execute("PRAGMA synchronous=OFF")
        graph = create_agent(Shop(), middleware=middleware, checkpointer=saver)
        config = on() | {"callbacks": [CallRecorder(path)]}
        for turn in range(1, 501):
            graph.invoke({"messages": f"Где посылка {turn}? Мой заказ {1041 + turn}."}, config)
            if turn % 250 == 0:
                page = report(path, "--fact", "1042", "--lang", "ru")
                sizes.append(len(page.encode()))
    assert sizes[1] < min(2.1 * sizes[0], 5_000_000)
    assert all(f"Где посылка {turn}?" in page for turn in range(1, 501))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a worker")
def test_500_heavy_turns_fit_the_file_and_the_worker(tmp_path, monkeypatch):
    monkeypatch.delenv("THREADGLASS_LOCAL", raising=False)
    orders = count(5000)

    def customer() -> str:
        """Look the customer up."""
        return f"Заказ {next(orders)} доставлен в пункт выдачи. " * 40

    lines = [f"Look, заказ {1042 + turn}. " + "Очень жду эту посылку. " * 20 for turn in range(500)]
    path = write_thread(tmp_path / "a.db", lines, keep_three, tools=[customer])
    page = UploadReader(str(path)).call(thread_report, "t", "", "ru")
    assert len(page) < 5_000_000
    assert "Look, заказ 1541." in words(page.decode())
