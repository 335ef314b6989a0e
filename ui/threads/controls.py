"""A workbench on a page: which workspace it is in, and what the visitor can do to it."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from threadglass.agent import settings
from threadglass.agent.sandbox.source import check_size
from threadglass.agent.workspace.columns import layout, playback
from threadglass.agent.workspace.columns.lesson_hook import lay_out_lesson
from threadglass.agent.workspace.columns.reloading import reload_and_replay
from threadglass.agent.workspace.columns.rerun import say_again
from threadglass.agent.workspace.columns.view import view_thread
from threadglass.agent.workspace.columns.workbench import Column, Workbench, editing, load_workbench
from threadglass.agent.workspace.database.ledger import Turn
from threadglass.agent.workspace.turns.request import MemoryKind, Request
from threadglass.agent.workspace.turns.sending import discard, resend, send
from threadglass.agent.workspace.turns.workspace import Workspace

from .. import visitor
from ..language import _
from ..visitor import Selection


@dataclass(frozen=True, slots=True)
class Controls:
    """Callbacks outlive a run, so this holds a name and looks the workspace up each time."""

    name: Literal["home", "lessons"]

    @property
    def workspace(self) -> Workspace:
        found = visitor.current()
        return found.home if self.name == "home" else found.lessons

    @property
    def runs_own_agent(self) -> bool:
        return self.name == "home" and settings.own_agent() is not None

    def workbench(self) -> Workbench | None:
        return load_workbench(self.workspace)

    def open(self, workbench: Workbench, position: int = 0) -> None:
        lay_out = lay_out_lesson if self.name == "lessons" else layout.lay_out
        if self.runs_own_agent:
            if any(column.policy != "none" or column.mistake for column in workbench.columns):
                visitor.tell(
                    "info", _("Your agent gets this scenario's lines, without its policies.")
                )
            # Never played unasked, since that calls its real tools.
            workbench, position = workbench.for_own_agent(), 0
        tell_kept(lay_out(self.workspace, workbench))
        model = visitor.session().model
        if model.is_offline:
            playback.play_to(self.workspace, position, model)
        elif position:
            playback.play(self.workspace, model, position)

    def wait(self, thread: str | None = None) -> bool:
        """Let an offline turn finish, so that it is painted once. Says whether it did."""
        is_quick = visitor.session().model.is_offline and not self.runs_own_agent
        return self.workspace.queue.wait(10 if is_quick else 0, thread)

    def say(self, text: str, key: str | None = None) -> None:
        """As that user, or as everybody."""
        send(self.workspace, *self._requests(text, key))

    def retry(self, key: str) -> None:
        (request,) = self._requests(None, key)
        resend(self.workspace, request, first=request)

    def decide(self, column: Column, turn: Turn, answer: object) -> None:
        """Under the policy that paused, since another might run a call that was rejected."""
        (request,) = self._requests(None, column.key)
        by_id = {turn.asked[0][0]: answer} if turn.asked else answer
        first = replace(request, agent=column.agent(turn.policy), resume=(turn.pause, by_id))
        resend(self.workspace, request, first=first)

    def run_code(self, column: Column, code: str) -> None:
        """Save the hooks, and say the column's lines again under them."""
        self.change(column.key, code=check_size(code))
        self.run_again(column)

    def run_again(self, column: Column) -> None:
        visitor.session().selections.pop(column.key, None)
        if not say_again(self.workspace, column.key, visitor.session().model):
            visitor.tell("info", _("The code is ready. Write a message to run it."), column.key)
        self.wait()

    def discard(self, column: Column) -> None:
        discard(self.workspace, column.memory, column.thread)

    def stop(self, column: Column) -> None:
        self.workspace.pause()
        self.workspace.stop(column.memory, column.thread)

    def _requests(self, text: str | None, key: str | None) -> list[Request]:
        workbench = self.workbench() or Workbench(columns=[])
        columns = (
            workbench.live_columns
            if workbench.columns and key is None
            else [workbench.column(key or "")]
        )
        for column in columns:
            visitor.session().selections.pop(column.key, None)
        return [workbench.request(column, text, visitor.session().model) for column in columns]

    def step(self) -> None:
        self.follow()
        playback.step(self.workspace, visitor.session().model)
        self.wait()

    def play_or_pause(self) -> None:
        self.follow()
        if self.workspace.playing:
            self.workspace.pause()
        else:
            playback.play(self.workspace, visitor.session().model)

    def reset(self) -> None:
        self.follow()
        tell_kept(layout.reset(self.workspace))

    def reload_agent(self) -> None:
        self.follow()
        reload_and_replay(self.workspace, visitor.session().model)

    def restart(self) -> None:
        self.workspace.restart()
        visitor.tell("info", _("Restarted: the savers were dropped and opened again."))

    def follow(self) -> None:
        """Send every column back to its newest turn."""
        workbench = self.workbench()
        for column in workbench.columns if workbench else ():
            visitor.session().selections.pop(column.key, None)

    def show_first_loss(self) -> None:
        workbench, found = self.workbench(), False
        for column in workbench.columns if workbench else ():
            view = view_thread(self.workspace, column.memory, column.thread, None, column.watch)
            if losses := [trace.first_loss for trace in view.traces.values() if trace.first_loss]:
                first = min(losses, key=lambda place: place.checkpoint)
                visitor.session().selections[column.key] = Selection(
                    first.turn, choice=first.checkpoint
                )
                found = True
        if not found:
            visitor.tell("info", _("No watched fact is lost. Add facts in a user's settings."))

    def change(self, key: str, **fields: Any) -> None:
        with editing(self.workspace) as workbench:
            before = {column.key: column.memory for column in workbench.columns}
            workbench.change(key, **fields)
        for column in workbench.columns:
            if column.memory != before[column.key] and column.key in workbench.own_memories:
                said = _(
                    "Columns on one thread share its memory, so this one now uses {memory}."
                    " On another thread it gets its own back.",
                    memory=memory_names()[column.memory],
                )
                visitor.tell("info", said, column.key)
        if fields.keys() & {"thread", "memory"}:
            visitor.session().selections.pop(key, None)

    def add_user(self) -> None:
        names = [_("Anna"), _("Boris"), _("Vera"), _("Gleb"), _("Dina"), _("Egor")]
        stems = ["anna", "boris", "vera", "gleb", "dina", "egor"]
        with editing(self.workspace) as workbench:
            workbench.check_room()
            taken = {column.name for column in workbench.columns}
            name, stem = next(
                pair for pair in zip(names, stems, strict=True) if pair[0] not in taken
            )
            thread = self.workspace.unused_thread(
                stem, (column.thread for column in workbench.columns)
            )
            workbench.add(Column(name=name, thread=thread, own_agent=self.runs_own_agent))


def memory_names() -> dict[MemoryKind, str]:
    database = settings.database_url() or settings.opened_database() or ""
    lasting = "Postgres" if database.startswith("postgres") else "SQLite"
    return {"none": _("no memory"), "memory": "InMemorySaver", "sqlite": lasting}


def tell_kept(threads: list[str]) -> None:
    if threads:
        ids = ", ".join(threads)
        one = _("What you typed is kept in thread {ids}.", ids=ids)
        many = _("What you typed is kept in threads {ids}.", ids=ids)
        visitor.tell("info", many if threads[1:] else one)


HOME = Controls("home")
LESSONS = Controls("lessons")
