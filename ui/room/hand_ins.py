"""Choosing hand-ins, and opening them side by side on Threads."""

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.classroom.exercises.catalog import exercises
from threadglass.agent.hosting import rooms
from threadglass.agent.problems import Problem
from threadglass.agent.sandbox.hooks import sandboxed_hooks
from threadglass.agent.workspace.columns import layout, playback
from threadglass.agent.workspace.columns.workbench import Column, Workbench

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw, draw_notices, note, text
from ..switching import switch_page
from ..threads.columns import MAX_IN_A_ROW
from ..threads.controls import HOME, tell_kept
from . import member


def hand_ins(overview: rooms.Overview) -> None:
    catalog = exercises(visitor.session().language)
    if not (names := [name for name in catalog if overview.hand_ins[name]]):
        draw(text("dim", _("Nothing has been handed in yet.")))
        return
    language = visitor.session().language
    name = st.selectbox(
        _("Exercise"), names, format_func=lambda name: catalog[name].title, key=f"handed-{language}"
    )
    students = {student_name(overview, number): number for number in overview.hand_ins[name]}
    labels = st.multiselect(
        _("Up to four students"),
        students,
        key=f"chosen-{name}",
        wrap=True,
        placeholder=_("Choose whose code to see"),
    )
    chosen = {students[label]: overview.names[students[label]] for label in labels}
    if len(chosen) > MAX_IN_A_ROW:  # Not `max_selections`, whose message is always in English.
        draw(note("warning", _("Four fit side by side. Remove the others.")))
        return
    is_off = not chosen or not settings.may_run_code()
    is_pressed = st.button(_("Open side by side"), type="primary", disabled=is_off)
    if is_pressed and guarded(_open, "hand-ins")(name, chosen):
        switch_page("threads")
    draw_notices("hand-ins")
    if labels:
        with st.container(height=300, gap="xsmall"):
            for label in labels:
                draw(text("", label, "b"))
                st.code(rooms.handed_in(member.me(), name, students[label]), wrap_lines=True)


def student_name(overview: rooms.Overview, number: int) -> str:
    """With the number, since two students may have one name."""
    return f"{number}. {overview.names[number]}"


def _column(exercise: str, number: int, name: str) -> Column:
    """It speaks the student's language, whose words their hook may look for."""
    is_russian = rooms.hand_in_language(member.me(), exercise, number) == "ru"
    sample = exercises("ru" if is_russian else "en")[exercise]
    code = rooms.handed_in(member.me(), exercise, number)
    column = Column(name=name, thread=f"hand-in-{number}", policy="code", code=code)
    try:
        sandboxed_hooks(code)
    except Problem as cause:
        # It gets no lines, since one that cannot be sent would hold up every column.
        visitor.tell("error", Problem("{name}: {cause}", name=name, cause=cause))
    else:
        column.lines, column.watch = sample.lines, sample.watch
    return column


def _open(exercise: str, students: dict[int, str]) -> None:
    columns = [_column(exercise, number, name) for number, name in students.items()]
    session, old = visitor.session(), HOME.workbench()
    # Unchanged hand-ins can be opened again. Set aside, they would crowd out the user's columns.
    only_typed = old is not None and all(
        column.code and rooms.is_handed_in(member.me(), column.code) for column in old.columns
    )
    workbench = Workbench(columns=columns, language=session.language)
    tell_kept(layout.lay_out(HOME.workspace, workbench, only_typed=only_typed))
    if session.model.is_offline:  # Students' code spends a key only when the instructor says so.
        playback.play(HOME.workspace, session.model)
