"""The users' columns."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import streamlit as st

from agent.policies.spec import parse_policy
from agent.run.request import MAX_THREAD_CHARS
from agent.run.view import ThreadView, view_thread
from agent.scenarios.bench import Bench, Seat

from . import visitor
from .explanations import policy_text
from .guard import guarded, showing_faults
from .language import _
from .markup import draw, draw_notices, text
from .seat_form import form_places, seat_form
from .shell import keep_refreshing
from .stage import Stage, memory_names
from .thread_panel import thread_panel

LIVE_SECONDS = 0.25
MAX_IN_A_ROW = 4


def board(stage: Stage, bench: Bench, was_busy: bool) -> None:
    """`was_busy` is from before the bench was read, so that the last change is always drawn."""
    drawing = _Drawing(live=was_busy)
    count = len(bench.seats)
    grid = st.grid(count if count <= MAX_IN_A_ROW else 3, min_column_width=290, key="board")
    keys: set[str] = set()
    for seat in bench.seats:
        names = (f"thread-{seat.thread}" + f"--{n}" * (n > 1) for n in range(1, count + 2))
        keys.add(key := next(name for name in names if name not in keys))
        with grid.container(key=key, border=True, gap="xsmall"):
            _header(stage, seat)
            sharing = [other.key for other in bench.seats if other.thread == seat.thread]
            st.fragment(_column, key=seat.key)(stage, seat, sharing, drawing)
    drawing.is_whole_page = False
    keep_refreshing(LIVE_SECONDS if drawing.live else None)


def say_to_all(stage: Stage) -> None:
    def submit() -> None:
        _say(stage, "to-all", None)
        guarded(stage.wait)()

    with st.container(key="everyone"):
        placeholder = _("Write as everyone…")
        st.chat_input(placeholder, key="to-all", submit_mode="disable", on_submit=submit)


class _Drawing:
    """Shared by one run's columns, which may later rerun alone."""

    def __init__(self, live: bool) -> None:
        self.live = live
        self.is_whole_page = True


def _header(stage: Stage, seat: Seat) -> None:
    policy = policy_text(parse_policy(seat.policy, allow_files=True))
    if seat.mistake:
        policy = {
            "no-thread-id": _("the thread_id is not passed"),
            "resend-history": _("the history is resent"),
            "blind-cut": "blind_cut",
        }[seat.mistake] + f" + {policy}" * (seat.policy != "none")
    about = text("dim", f"{policy} · {memory_names()[seat.memory]}")
    if visitor.session().projector:
        draw(text("name", seat.name), text("", seat.thread, "code"), about, classes="seat")
        return
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", wrap=False):
        draw(text("name", seat.name), about, classes="seat")
        st.text_input(
            "thread_id",
            max_chars=MAX_THREAD_CHARS,
            label_visibility="collapsed",
            icon=":material/tag:",
            width=130,
            **visitor.bound(
                f"id-{seat.key}",
                seat.thread,
                guarded(lambda thread: stage.change(seat.key, thread=thread), seat.key),
            ),
        )
        settings = st.popover(
            _("Settings"), key=f"settings-{seat.key}", icon=":material/tune:", on_change="rerun"
        )
        if settings.open:
            with settings, st.container(width=440):
                seat_form(stage, seat)


def _column(stage: Stage, seat: Seat, sharing: list[str], drawing: _Drawing) -> None:
    needs_page = False
    with showing_faults():
        finished = drawing.is_whole_page or drawing.live or stage.wait(seat.thread)
        spot = visitor.spot(seat.key)
        view = view_thread(stage.workspace, seat.memory, seat.thread, spot.turn, seat.watch)
        has_news = visitor.guest().event or visitor.has_new_notices("page")
        # A turn can also be running in another replica.
        goes_on = not finished or (view.running and not drawing.live)
        needs_page = not drawing.is_whole_page and bool(has_news or goes_on)
        drawing.live |= view.running
        draw(thread_panel(seat, view, spot), classes="column")
        with st.container(key=f"aside-{seat.key}"):
            is_form_open = visitor.widget_value(f"settings-{seat.key}")
            for place in (seat.key, *(() if is_form_open else form_places(seat))):
                if visitor.take_notices(place):
                    draw_notices(place)
            _actions(stage, seat, view, sharing)
    if not visitor.session().projector:
        key = f"say-{seat.key}"
        st.chat_input(
            _("Write as {name}…", name=seat.name),
            key=key,
            submit_mode="disable",
            on_submit=partial(_for_column, partial(_say, stage, key, seat.key), sharing),
        )
    # Only the whole page can tell of lost data, or keep itself refreshing. This comes last, since
    # Streamlit forgets an input that was not drawn, along with a message that is waiting in it.
    if needs_page:
        st.rerun()


def _actions(stage: Stage, seat: Seat, view: ThreadView, sharing: list[str]) -> None:
    def button(name: str, label: str, icon: str, action: Callable[[], None]) -> None:
        click = partial(_for_column, guarded(action, seat.key), sharing)
        st.button(label, key=f"{name}-{seat.key}", icon=f":material/{icon}:", on_click=click)

    if view.jobs:
        button("stop", _("Stop"), "stop", partial(stage.stop, seat))
    elif view.can_retry:
        with st.container(key=f"actions-{seat.key}", horizontal=True, gap="xsmall"):
            label = _("Resume") if view.turn and view.turn.status == "open" else _("Retry")
            button("retry", label, "refresh", partial(stage.retry, seat.key))
            if any(message.text for message in view.unsent):
                button("discard", _("Discard unsent"), "close", partial(stage.discard, seat))


def _for_column(action: Callable[[], object], sharing: list[str]) -> None:
    action()
    if len(sharing) > 1:
        st.rerun(sharing)


def _say(stage: Stage, box: str, seat: str | None) -> None:
    """Send what was typed into that box. If it is refused, the visitor gets it back."""
    said = visitor.widget_value(box)
    if guarded(stage.say, seat or "page")(said, seat):
        return
    visitor.put_back(box, said)
    with suppress(Exception):
        bench = stage.bench()
        if not bench or (seat and all(other.key != seat for other in bench.seats)):
            # The box goes with its column.
            visitor.tell(
                "warning", _("Its column is gone, so this was not sent: {text}", text=said)
            )
