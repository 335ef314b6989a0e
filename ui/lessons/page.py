"""The Lessons page: a lesson's text and question, beside the columns that play it."""

import json
from dataclasses import replace
from functools import partial

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns import layout, playback
from threadglass.agent.workspace.columns.layout import keep_hook, kept_hook, lay_out_lesson
from threadglass.agent.workspace.columns.links import own_texts
from threadglass.agent.workspace.columns.workbench import Column, Workbench
from threadglass.agent.workspace.scenarios.snippet import agent_source, by_agent

from .. import visitor
from ..drawing import draw, draw_code_shortcut, draw_notices, toolbar_row
from ..guard import guarded
from ..language import _, worded
from ..markup import escape, note, text
from ..model_form import model_menu
from ..projector import Key, leave_projector, letter_key, projector_title, widget_selector
from ..room import presence
from ..shell import switch_page
from ..threads.column_form import code_panel
from ..threads.columns import draw_columns, set_aside_columns
from ..threads.controls import HOME, LESSONS, tell_kept
from ..threads.playback_bar import playback_bar
from ..threads.toolbar import current_workbench, share_menu
from .answer_panel import draw_answer
from .lesson import Lesson, lessons, title

_GUESS_LETTERS = "ABCD"
_MAX_STEP_DIGITS = 9


def lessons_page() -> None:
    # A turn can end while the workbench is read, and a link can start one. So this is asked twice.
    was_busy = LESSONS.workspace.is_busy
    lesson, workbench = _current_lesson()
    was_busy = was_busy or LESSONS.workspace.is_busy
    is_projector = visitor.session().projector

    if is_projector:
        _projector_toolbar(lesson, workbench)
    else:
        _toolbar(lesson, workbench)
    draw_notices("page")
    set_aside_columns(LESSONS, workbench)

    # Three columns take room from the guide. So does a lone column's editor, beside its steps.
    is_lone_hook = len(workbench.columns) == 1 and workbench.columns[0].has_code
    is_wide = len(workbench.columns) > 2 or (is_lone_hook and not is_projector)
    body = st.container(key="hook-lesson" if is_lone_hook else "lesson")
    side, main = body.columns([1, 4] if is_wide else [2, 5])
    with side, st.container(key="guide", gap="xsmall"):
        _guide(lesson, workbench, is_over=workbench.is_finished and not was_busy)
    with main:
        sharing = _columns_sharing_hook(lesson, workbench)
        with st.container(key="lesson-calls" if lesson.is_about_calls else "lesson-steps"):
            draw_columns(LESSONS, workbench, was_busy, without_editor=sharing)
        if sharing:
            with st.container(key="shared-hook", gap="xsmall"):
                code_panel(LESSONS, *sharing)
        elif lesson.shares_hook and not settings.may_run_code():
            hook = lesson.workbench(workbench.language).columns[0].code
            st.container(key="code-left-out").code(hook, wrap_lines=True)
        if not is_projector:
            _agent_sources(workbench)


def _columns_sharing_hook(lesson: Lesson, workbench: Workbench) -> list[Column]:
    """Return the columns that one editor serves. One with other code keeps its own editor."""
    with_code = [column for column in workbench.columns if column.has_code]
    if not lesson.shares_hook or not with_code:
        return []
    return [column for column in with_code if column.code == with_code[0].code]


def _current_lesson() -> tuple[Lesson, Workbench]:
    """Return the open lesson, after following a link such as `?lesson=trim&step=2`."""
    catalog = lessons()
    # The link is taken out of the address, so that a reload does not start the lesson over.
    linked = st.query_params.pop("lesson", "")
    step = st.query_params.pop("step", "")
    is_linked = linked in catalog
    name = linked if is_linked else next(iter(catalog))

    workbench = current_workbench(LESSONS, name)
    if workbench.source not in catalog or (is_linked and workbench.source != linked):
        _open_lesson(name)
    elif not settings.may_run_code():
        _replace_hook(catalog[workbench.source], workbench)
    if is_linked and step.isdecimal() and len(step) <= _MAX_STEP_DIGITS:
        guarded(_move_to)(int(step))

    workbench = LESSONS.workbench() or workbench
    return catalog[workbench.source or name], workbench


def _open_lesson(name: str) -> None:
    language = visitor.session().language
    workbench = lessons()[name].workbench(language, with_code=settings.may_run_code())
    tell_kept(lay_out_lesson(LESSONS.workspace, workbench))


def _replace_hook(lesson: Lesson, workbench: Workbench) -> None:
    """Where code is off, reopen a lesson that still has its hook with the policy that stands in."""
    has_hook = any(column.has_code for column in workbench.columns if column.origin is not None)
    if not (lesson.without_code and has_hook):
        return
    _open_lesson(lesson.scenario)
    if any("code" in own_texts(workbench, column) for column in workbench.columns):
        visitor.tell("warning", _("Running your own code is turned off on this server."))
    _move_to(workbench.position)


def _move_to(position: int) -> None:
    """Play or rewind to a position. The columns keep their settings, and typed lines are kept."""
    workspace, model = LESSONS.workspace, visitor.session().model
    workspace.pause()
    workbench = LESSONS.workbench()
    assert workbench is not None
    position = min(position, len(workbench.rounds))
    played = workbench.position
    if position < played:
        LESSONS.reset()
        played = 0
    LESSONS.follow()
    if model.is_offline:
        playback.play_to(workspace, position - played, model)
    elif position > played:
        playback.play(workspace, model, position)


def _toolbar(lesson: Lesson, workbench: Workbench) -> None:
    language, names = visitor.session().language, list(lessons())
    with toolbar_row():
        st.selectbox(
            _("Lesson"),
            format_func=lambda name: f"{names.index(name) + 1}. {title(name, language)}",
            label_visibility="collapsed",
            width=300,
            **visitor.bound_menu(
                f"lesson-{language}", names, lesson.scenario, guarded(_open_lesson)
            ),
        )
        playback_bar(LESSONS, workbench)
        _lesson_button(_("Next lesson"), "next", names.index(lesson.scenario) + 1)
        draw_code_shortcut()
        st.space("stretch")
        model_menu(LESSONS, workbench)
        share_menu(LESSONS, workbench)


def _projector_toolbar(lesson: Lesson, workbench: Workbench) -> None:
    index = list(lessons()).index(lesson.scenario)
    with toolbar_row(wrap=False):
        projector_title(f"{index + 1}. {workbench.title}")
        playback_bar(LESSONS, workbench)
        _lesson_button(_("Previous lesson"), "previous", index - 1)
        _lesson_button(_("Next lesson"), "next", index + 1)
        leave_projector(*_projector_keys(lesson, workbench))


def _lesson_button(label: str, key: str, index: int) -> None:
    """Draw a button that opens the lesson at `index`. It is disabled if there is no such lesson."""
    names = list(lessons())
    exists = 0 <= index < len(names)
    st.button(
        label, key=key, disabled=not exists, on_click=guarded(lambda: _open_lesson(names[index]))
    )


def _projector_keys(lesson: Lesson, workbench: Workbench) -> list[Key]:
    keys = []
    if not workbench.is_finished:
        # The letters are listed in a row, so only the last one has a caption.
        letters = _GUESS_LETTERS[: len(lesson.options)]
        keys += [letter_key(sign, f"guess-{sign}") for sign in letters[:-1]]
        keys.append(letter_key(letters[-1], f"guess-{letters[-1]}", _("guess")))
    if lesson.fix or _variants(lesson):
        keys.append(letter_key("M", "mistake", _("mistake")))
    if workbench.restart_after:
        keys.append(letter_key("R", "restart", _("restart")))
    keys.append(Key("Backspace", "Backspace", widget_selector("previous"), _("previous lesson")))
    keys.append(Key("Enter", "Enter", widget_selector("next"), _("next lesson")))
    return keys


def _guide(lesson: Lesson, workbench: Workbench, *, is_over: bool) -> None:
    """Draw the lesson's text and question, with the guess or, when it is over, with the answer."""
    is_projector = visitor.session().projector
    # The projector has room for the text or for the answer, but not for both.
    draw("" if is_projector and is_over else text("", lesson.text, "p"), classes="lesson")
    _lesson_controls(lesson, workbench)

    saved = LESSONS.workspace.memory().ledger.parsed(f"guess-{lesson.scenario}", json.loads)
    guess = saved if saved in lesson.options else None
    with st.container(key=None if is_over else "first-action", gap="xsmall"):
        draw(text("", lesson.question, "b"), classes="lesson")
        if is_over:
            is_answered = draw_answer(lesson, workbench, guess)
            if not is_answered:
                reopen = guarded(partial(_open_lesson, lesson.scenario))
                st.button(_("Start it again"), on_click=reopen)
        else:
            _ask_for_guess(lesson, guess)
    presence.at_lesson(lesson.scenario, workbench.position, guess, is_revealed=is_over)

    if is_projector:
        return
    if lesson.without_code and settings.may_run_code():
        _hook_buttons(lesson, workbench)
    if st.button(_("Open in Threads"), type="tertiary", icon=":material/open_in_new:"):
        tell_kept(layout.transplant(LESSONS.workspace, HOME.workspace))
        switch_page("threads")


def _lesson_controls(lesson: Lesson, workbench: Workbench) -> None:
    """Draw the mistake's switch and the Restart button, in the lessons that have them."""

    def switch_mistake(is_made: bool) -> None:
        switched = lesson.workbench(visitor.session().language, mended=not is_made)
        LESSONS.open(switched, len(switched.rounds))

    def switch_variant(variant: Lesson, is_on: bool) -> None:
        name = variant.scenario if is_on else variant.variant_of
        switched = Workbench.named(name or "", visitor.session().language)
        LESSONS.open(switched, len(switched.rounds))

    if lesson.fix:
        binding = visitor.bound("mistake", not lesson.is_mended(workbench), guarded(switch_mistake))
        st.toggle(_("Make the mistake"), **binding)
    for index, variant in enumerate(_variants(lesson)):
        # The projector's M presses the first switch.
        key = f"variant-{variant.scenario}" if index else "mistake"
        switch = guarded(partial(switch_variant, variant))
        st.toggle(variant.switch, **visitor.bound(key, variant == lesson, switch))
    if lesson.shares_hook and not settings.may_run_code():
        without_hook = _(
            "This server runs no code, so the agent goes without the hook below, and the Store"
            " stays empty. The hook runs in a Threadglass on your own machine."
        )
        draw(note("warning", without_hook))
    if workbench.restart_after:
        icon = ":material/power_settings_new:"
        st.button(_("Restart"), key="restart", icon=icon, on_click=guarded(LESSONS.restart))
    # A round of `None` is a restart.
    if workbench.position and workbench.rounds[workbench.position - 1] is None:
        draw(note("info", _("Restarted: the savers were dropped and opened again.")))


def _variants(lesson: Lesson) -> list[Lesson]:
    """Return the lessons that this page's switches turn on. This lesson may be among them."""
    if not lesson.shares_hook or not settings.may_run_code():
        return []
    original = lesson.variant_of or lesson.scenario
    return [other for other in lessons().values() if other.variant_of == original]


def _ask_for_guess(lesson: Lesson, guess: str | None) -> None:
    @guarded
    def save_guess(option: str | None) -> None:
        ledger = LESSONS.workspace.memory().ledger
        ledger.save_document(f"guess-{lesson.scenario}", json.dumps(option))

    if visitor.session().projector:
        # Pills would take the arrow keys, which step through the lesson here.
        for sign, option in zip(_GUESS_LETTERS, lesson.options, strict=False):
            st.button(
                f"`{sign}` {lesson.options[option]}",
                key=f"guess-{sign}",
                type="primary" if option == guess else "secondary",
                on_click=partial(save_guess, option),
            )
    else:
        key = f"guess-{lesson.scenario}-{visitor.session().language}"
        st.pills(
            _("Your guess"),
            list(lesson.options),
            format_func=lambda option: lesson.options[option],
            label_visibility="collapsed",
            **visitor.bound_choice(key, guess, save_guess),
        )
    draw(escape(_("Guess, then press Step or Play.")), classes="hint")


def _hook_buttons(lesson: Lesson, workbench: Workbench) -> None:
    """Offer the lesson's own hook after a change, or else the student's earlier hook."""
    as_written = lesson.workbench(workbench.language).columns
    # A fork comes after the column that it was made from, and keeps its own code.
    by_origin = {column.origin: column for column in reversed(workbench.columns)}
    columns = [by_origin[column.origin] for column in as_written if column.origin in by_origin]
    if not columns:
        return
    original = as_written[0].code
    if any(not column.has_code or column.code != original for column in columns):
        _hook_button(_("Run the lesson's hook"), columns, original)
        return
    draw(text("dim", lesson.hook_hint))
    if earlier := kept_hook(LESSONS.workspace, lesson.scenario):
        _hook_button(_("Run my earlier hook"), columns, earlier)


def _hook_button(label: str, columns: list[Column], code: str) -> None:
    def run() -> None:
        # The workbench is read again, since an edit may have come with the click.
        if workbench := LESSONS.workbench():
            keep_hook(LESSONS.workspace, workbench)
            for column in columns:
                LESSONS.change(column.key, policy="code", code=code)
            LESSONS.run_again(*columns)

    st.button(label, type="tertiary", icon=":material/replay:", on_click=guarded(run))


def _agent_sources(workbench: Workbench) -> None:
    """Draw a tab for each agent, with a script that plays its lines."""
    model = replace(visitor.session().model, context_window=workbench.context_window)
    source_of = partial(
        agent_source,
        model=model,
        file=workbench.source or "memory",
        restart_after=workbench.restart_after,
        language=workbench.language,
        word=worded,
    )
    # The script writes out the ids that the columns take from their names.
    agents = by_agent(
        column.model_copy(update={"context": column.whole_context}) for column in workbench.columns
    )
    labels = [_("The agent's code")]
    if len(agents) > 1:
        labels = [_("Code of agent {n}", n=n) for n in range(1, len(agents) + 1)]
    for tab, (user, *others) in zip(st.container(key="code").tabs(labels), agents, strict=True):
        with tab:
            try:
                st.code(source_of(user, others=others))
            except Problem as problem:
                draw(note("info", _("There is no code to copy. {cause}", cause=worded(problem))))
