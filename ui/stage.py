"""A bench on a page: which workspace it is in, and what the visitor can do to it."""

from dataclasses import dataclass
from typing import Any, Literal

from agent import settings
from agent.run.request import MemoryKind, Request
from agent.run.sending import discard, retry, send
from agent.run.view import view_thread
from agent.run.workspace import Workspace
from agent.scenarios import layout, player
from agent.scenarios.bench import Bench, Seat, editing, load_bench

from . import visitor
from .language import _
from .visitor import Spot


@dataclass(frozen=True, slots=True)
class Stage:
    """Callbacks outlive a run, so this holds a name and looks the workspace up each time."""

    name: Literal["home", "lessons"]

    @property
    def workspace(self) -> Workspace:
        guest = visitor.guest()
        return guest.home if self.name == "home" else guest.lessons

    def bench(self) -> Bench | None:
        return load_bench(self.workspace)

    def open(self, bench: Bench, position: int = 0) -> None:
        tell_kept(layout.lay_out(self.workspace, bench, only_typed=self.name == "lessons"))
        model = visitor.session().model
        if model.is_offline:
            player.play_to(self.workspace, position, model)
        elif position:
            player.play(self.workspace, model, position)

    def wait(self, thread: str | None = None) -> bool:
        """Let an offline turn finish, so that it is painted once. Says whether it did."""
        return self.workspace.queue.wait(10 if visitor.session().model.is_offline else 0, thread)

    def say(self, text: str, key: str | None = None) -> None:
        """As that user, or as everybody."""
        send(self.workspace, *self._requests(text, key))

    def retry(self, key: str) -> None:
        retry(self.workspace, *self._requests(None, key))

    def discard(self, seat: Seat) -> None:
        discard(self.workspace, seat.memory, seat.thread)

    def stop(self, seat: Seat) -> None:
        self.workspace.pause()
        self.workspace.stop(seat.memory, seat.thread)

    def _requests(self, text: str | None, key: str | None) -> list[Request]:
        bench = self.bench() or Bench(seats=[])
        seats = bench.seats if bench.seats and key is None else [bench.seat(key or "")]
        for seat in seats:
            visitor.session().spots.pop(seat.key, None)
        return [bench.request(seat, text, visitor.session().model) for seat in seats]

    def step(self) -> None:
        self.follow()
        player.step(self.workspace, visitor.session().model)
        self.wait()

    def play_or_pause(self) -> None:
        self.follow()
        if self.workspace.playing:
            self.workspace.pause()
        else:
            player.play(self.workspace, visitor.session().model)

    def reset(self) -> None:
        self.follow()
        tell_kept(layout.reset(self.workspace))

    def restart(self) -> None:
        self.workspace.restart()
        visitor.tell("info", _("Restarted: the savers were dropped and opened again."))

    def follow(self) -> None:
        """Send every column back to its newest turn."""
        bench = self.bench()
        for seat in bench.seats if bench else ():
            visitor.session().spots.pop(seat.key, None)

    def show_first_loss(self) -> None:
        bench, found = self.bench(), False
        for seat in bench.seats if bench else ():
            view = view_thread(self.workspace, seat.memory, seat.thread, None, seat.watch)
            if losses := [trace.first_loss for trace in view.traces.values() if trace.first_loss]:
                first = min(losses, key=lambda place: place.checkpoint)
                visitor.session().spots[seat.key] = Spot(first.turn, choice=first.checkpoint)
                found = True
        if not found:
            visitor.tell("info", _("No watched fact is lost. Add facts in a user's settings."))

    def change(self, key: str, **fields: Any) -> None:
        with editing(self.workspace) as bench:
            before = {seat.key: seat.memory for seat in bench.seats}
            bench.change(key, **fields)
        for seat in bench.seats:
            if seat.memory != before[seat.key] and seat.key in bench.own_memories:
                said = _(
                    "Columns on one thread share its memory, so this one now uses {memory}."
                    " On another thread it gets its own back.",
                    memory=memory_names()[seat.memory],
                )
                visitor.tell("info", said, seat.key)
        if fields.keys() & {"thread", "memory"}:
            visitor.session().spots.pop(key, None)

    def add_user(self) -> None:
        names = [_("Anna"), _("Boris"), _("Vera"), _("Gleb"), _("Dina"), _("Egor")]
        stems = ["anna", "boris", "vera", "gleb", "dina", "egor"]
        with editing(self.workspace) as bench:
            bench.check_free_seat()
            taken = {seat.name for seat in bench.seats}
            name, stem = next(
                pair for pair in zip(names, stems, strict=True) if pair[0] not in taken
            )
            thread = self.workspace.unused_thread(stem, (seat.thread for seat in bench.seats))
            bench.add(Seat(name=name, thread=thread))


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


HOME = Stage("home")
LESSONS = Stage("lessons")
