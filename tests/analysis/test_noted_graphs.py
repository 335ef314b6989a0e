"""No verdict contradicts what a model noted that it was sent."""

import random
from contextlib import closing, suppress
from dataclasses import dataclass

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.analysis.noted_graphs import FAIL, FOUND, RESEARCH, Recipe
from tests.checkpoints.graphs import on
from tests.cli.commands import rows, run
from threadglass.agent import CallRecorder
from threadglass.agent.workspace.columns.view import view_thread
from threadglass.agent.workspace.database.base import LASTING, connect_database
from threadglass.agent.workspace.turns.agent import Agent
from threadglass.agent.workspace.turns.request import Request
from threadglass.agent.workspace.turns.turns import run_turn
from threadglass.agent.workspace.turns.workspace import Workspace

STATED = {"LK-4471": "locker", "VC-2087": "voucher"}
FACTS = STATED | {FOUND: "refund reference"}


def script(pick):
    """Return lines that state each fact once. The last one asks for the returned fact."""
    lines = [f"My {noun} is {fact}." for fact, noun in STATED.items()]
    lines += [
        RESEARCH,
        *pick.choices(["It rains.", "It snows.", FAIL], [3, 3, 1], k=pick.randint(0, 3)),
    ]
    pick.shuffle(lines)
    asked = pick.choice(list(FACTS))
    return [*lines, f"What is the {FACTS[asked]}?"], asked


def check_trace(row, fact, notes, stored, *, is_recorded=True):
    answers = [note.text for note in notes if note.role == "main"]
    had_it = fact in answers[-1]
    if is_recorded:
        assert [call["had"] for call in row["calls"]] == [fact in note.text for note in notes]
        in_subagent = [(call["subgraph"] or "").rpartition("|")[2] for call in row["calls"]]
        assert [name.startswith("tools") for name in in_subagent] == [
            note.role == "subagent" for note in notes
        ]
        assert row["sent"] is had_it
    else:
        assert (row["calls"], row["sent"]) == ([], None)
    if fact not in stored:
        assert row["status"] in ("lost", "never_seen")
    elif is_recorded:
        assert row["status"] == ("present" if had_it else "hidden")
    else:
        assert row["status"] == "present"
    if row["status"] in ("lost", "hidden"):
        assert row["turn"]
        assert row["node"]
        assert row["reason"] != "unknown" or not is_recorded


def audited(path):
    """Return the values that the audit reports, and check that the gate agrees."""
    found = rows("audit", path)
    assert run("audit", path, "--fail-on-loss").exit_code == (1 if found else 0)
    return {value: row for row in reversed(found) for value in row["values"]}


@pytest.mark.parametrize("seed", range(110))
def test_another_programs_database(tmp_path, seed):
    pick, path = random.Random(seed), tmp_path / "a.db"
    recipe, (lines, asked) = Recipe.pick(pick, with_store=False), script(pick)
    is_recorded, fork_at = pick.random() < 0.8, pick.choice([None, pick.randrange(2, len(lines))])
    with SqliteSaver.from_conn_string(str(path)) as saver:
        graph, ends = recipe.graph().copy({"checkpointer": saver}), []
        for at, line in enumerate(lines):
            config = pick.choice(ends[:-1]) if at == fork_at else on()
            with suppress(ConnectionError):
                callbacks = [CallRecorder(path)] if is_recorded else []
                graph.invoke({"messages": line}, config | {"callbacks": callbacks})
            ends.append(graph.get_state(on()).config)
        stored = "\n".join(message.text for message in graph.get_state(on()).values["messages"])

    lost = audited(path)
    answers = [note.text for note in recipe.notes if note.role == "main"]
    for fact in FACTS:
        (row,) = rows("trace", path, fact)
        check_trace(row, fact, recipe.notes, stored, is_recorded=is_recorded)
        left_a_trace = is_recorded or fact != FOUND or recipe.reports or recipe.subagent_checkpoints
        assert (row["status"] != "never_seen") == left_a_trace
        if fact in lost:
            since = answers[next((at for at, text in enumerate(answers) if fact in text), 0) :]
            assert fact not in stored or any(fact not in text for text in since)
        is_evident = is_recorded or (fact not in stored and left_a_trace)
        if fact == asked and fact not in answers[-1] and is_evident:
            assert lost[fact]["asked"]
        if fact != asked and row["reason"] == "abandoned_branch":
            assert fact not in lost
    assert lost.keys() <= FACTS.keys()


@dataclass(frozen=True)
class WithStore(Agent):
    built: object
    user: str

    def __str__(self):
        return "none"

    def graph(self, choice, model_for):
        return self.built

    def attach(self, graph, memory, home):
        return graph.copy({"store": home.agent_store}), memory

    def config(self, address):
        return {"configurable": address["configurable"] | {"user_id": self.user}}


@pytest.mark.parametrize("seed", range(30))
def test_our_own_runs_with_a_store(tmp_path, seed):
    pick, path = random.Random(seed), tmp_path / "a.db"
    recipe, (lines, asked) = Recipe.pick(pick, with_store=True), script(pick)
    graph, cut = recipe.graph(), pick.randrange(1, len(lines))
    turns = [("first" if at < cut else "second", "anna", line) for at, line in enumerate(lines)]
    turns.append(("other", "boris", lines[-1]))
    with closing(connect_database(str(path))) as database:
        workspace, chips = Workspace(database), {}
        for thread, user, line in turns:
            run_turn(workspace, Request(thread, line, WithStore(graph, user)))
            for name in ("first", "second", "other"):
                chips[name] = view_thread(workspace, LASTING, name, None, list(FACTS)).traces
        stored = {name: str(workspace.memory().messages(name, "messages")) for name in chips}
        profile = str(database.agent_store.get(("profiles", "anna"), "profile").value)

    lost = audited(path)
    for fact in FACTS:
        traced = {row["thread"]: row for row in rows("trace", path, fact)}
        for thread, row in traced.items():
            notes = [note for note in recipe.notes if note.thread == thread]
            if notes:
                check_trace(row, fact, notes, stored[thread])
            chip = chips[thread][fact]
            assert (chip.status, chip.reason, chip.sent) == (
                row["status"],
                row["reason"],
                row["sent"],
            )
        assert traced["other"]["status"] == "never_seen"
        if fact in STATED and fact not in profile:
            assert traced["second"]["status"] != "never_seen"
            assert "store_overwritten" in [
                r["reason"] for r in rows("audit", path) if fact in r["values"]
            ]
        elif fact in STATED:
            assert fact not in lost  # The prompt brings it to every call.
    last_answer = [note.text for note in recipe.notes if note.thread == "second"][-1]
    if asked in STATED and asked not in last_answer:
        assert any(row["asked"] for row in rows("audit", path) if asked in row["values"])
