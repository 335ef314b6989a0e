"""A workbench on a page: which workspace it is in, and what the visitor can do to it."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from threadglass.agent import settings
from threadglass.agent.classroom.translated import Language
from threadglass.agent.workspace.columns import layout, playback, replay, shared_store
from threadglass.agent.workspace.columns.workbench import Column, Workbench, editing, load_workbench
from threadglass.agent.workspace.database.ledger import Turn
from threadglass.agent.workspace.turns.request import MemoryKind, Request
from threadglass.agent.workspace.turns.sending import discard, resend, send
from threadglass.agent.workspace.turns.workspace import Workspace

from .. import visitor
from ..language import _
from ..store_panel import named_writes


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

    @property
    def language(self) -> Language:
        """The language that the conversation began in, which its default system prompt has."""
        workbench = self.workbench()
        return workbench.language if workbench else "en"

    def workbench(self) -> Workbench | None:
        return load_workbench(self.workspace)

    def columns(self) -> list[Column]:
        workbench = self.workbench()
        return workbench.columns if workbench else []

    def open(self, workbench: Workbench, position: int = 0) -> None:
        """Replace the columns with those of a scenario, and play it up to that position."""
        lay_out = layout.lay_out_lesson if self.name == "lessons" else layout.lay_out
        if self.runs_own_agent:
            if any(column.policy != "none" or column.mistake for column in workbench.columns):
                visitor.tell(
                    "info", _("Your agent gets this scenario's lines, without its policies.")
                )
            # The user's agent is never played unasked, since it calls real tools.
            workbench, position = workbench.for_own_agent(), 0
        tell_kept(lay_out(self.workspace, workbench))
        playback.catch_up(self.workspace, position, visitor.session().model)

    def wait(self, thread: str | None = None) -> bool:
        """Let offline turns finish, so that they are drawn once. Return False if any still runs."""
        is_quick = visitor.session().model.is_offline and not self.runs_own_agent
        return self.workspace.queue.wait(10 if is_quick else 0, thread)

    def say(self, text: str, key: str | None = None) -> None:
        """Send a message from the column with that key, or to every column's thread."""
        send(self.workspace, *self._requests(text, key))

    def retry(self, column: Column) -> None:
        (request,) = self._requests(None, column.key)
        resend(self.workspace, request, first=request)

    def decide(self, column: Column, turn: Turn, answer: str) -> None:
        """Answer a pause under the policy that paused. Another might run a rejected call."""
        (request,) = self._requests(None, column.key)
        agent = column.agent(turn.policy, self.language)
        first = replace(request, agent=agent, resume=(turn.pause, answer))
        resend(self.workspace, request, first=first)

    def run_again(self, column: Column, *others: Column) -> None:
        visitor.dismiss_notices(column.key)
        keys = [other.key for other in others]
        said = replay.run_again(self.workspace, column.key, visitor.session().model, keys)
        for each in (column, *others, *said):
            visitor.session().selections.pop(each.key, None)
        if not said:
            visitor.tell("info", _("The code is ready. Write a message to run it."), column.key)
        self.wait()
        if said and not others:
            self._tell_of_store(*said)

    def _tell_of_store(self, column: Column, *followers: Column) -> None:
        if followers:
            said = _(
                "Run also said the lines of {threads} again, in their first order, as they had"
                " written to the same items in the Store.",
                threads=", ".join(each.thread for each in followers),
            )
            visitor.tell("info", said, column.key)
        if writes := shared_store.holding_earlier_run(self.workspace, column):
            said = _(
                "The Store still holds data of this thread's earlier run, which another thread"
                " built on: {items}. Reset, at the top, empties the Store.",
                items=named_writes(writes),
            )
            visitor.tell("warning", said, column.key)
        elif not followers and (
            threads := shared_store.threads_of_other_code(self.workspace, column)
        ):
            said = _(
                "The Store also holds what other code wrote in {threads}. To replace that, press"
                " Run on that thread_id too.",
                threads=", ".join(threads),
            )
            visitor.tell("warning", said, column.key)

    def restore_old_run(self, column: Column, old: str) -> None:
        replay.restore_old_run(self.workspace, column.memory, column.thread, old)
        self.follow()

    def erase_old_run(self, column: Column, old: str) -> None:
        replay.erase_old_run(self.workspace, column.memory, column.thread, old)

    def discard(self, column: Column) -> None:
        discard(self.workspace, column.memory, column.thread)

    def stop(self, column: Column) -> None:
        """Stop the column's turn, and whatever would go on to say more lines."""
        self.workspace.pause()
        self.workspace.queue.stop_replay()
        self.workspace.stop(column.memory, column.thread)

    def _requests(self, text: str | None, key: str | None) -> list[Request]:
        workbench = self.workbench() or Workbench(columns=[])
        if key is None and workbench.columns:
            columns = workbench.live_columns
        else:
            columns = [workbench.column(key or "")]  # This raises if the column has gone.
        for column in columns:
            visitor.session().selections.pop(column.key, None)
        # A thread gets the message once, from the first of its columns.
        speakers: dict[str, Column] = {}
        for column in columns:
            speakers.setdefault(column.thread, column)
        model = visitor.session().model
        return [workbench.request(column, text, model) for column in speakers.values()]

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
        replay.reload_and_replay(self.workspace, visitor.session().model)

    def restart(self) -> None:
        self.workspace.restart()
        visitor.tell("info", _("Restarted: the savers were dropped and opened again."))

    def follow(self) -> None:
        """Send every column back to its newest turn."""
        for column in self.columns():
            visitor.session().selections.pop(column.key, None)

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
        thread_stems = {
            _("Anna"): "anna",
            _("Boris"): "boris",
            _("Vera"): "vera",
            _("Gleb"): "gleb",
            _("Dina"): "dina",
            _("Egor"): "egor",
        }
        with editing(self.workspace) as workbench:
            workbench.check_room()
            taken = {column.name for column in workbench.columns}
            name = next(name for name in thread_stems if name not in taken)
            thread = self.workspace.unused_thread(thread_stems[name], workbench.threads)
            workbench.add(Column(name=name, thread=thread, own_agent=self.runs_own_agent))


def memory_names() -> dict[MemoryKind, str]:
    database = settings.database_url() or settings.opened_database() or ""
    lasting = "Postgres" if database.startswith("postgres") else "SQLite"
    return {"none": _("no memory"), "memory": "InMemorySaver", "sqlite": lasting}


def tell_kept(threads: list[str]) -> None:
    """Tell the visitor to which ids the threads that they typed in have moved."""
    ids = ", ".join(threads)
    if len(threads) == 1:
        visitor.tell("info", _("What you typed is kept in thread {ids}.", ids=ids))
    elif threads:
        visitor.tell("info", _("What you typed is kept in threads {ids}.", ids=ids))


HOME = Controls("home")
LESSONS = Controls("lessons")
