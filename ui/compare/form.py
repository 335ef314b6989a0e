"""The widgets for what to compare: conversations, policies, facts to watch and a budget."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.compare.sample import SAMPLE_BUDGET
from threadglass.agent.compare.transcripts.read import MAX_MEGABYTES
from threadglass.agent.policies.registry import kinds
from threadglass.agent.policies.rule import LARGEST_OPTION
from threadglass.agent.problems import Problem

from .. import visitor
from ..guard import guarded
from ..inspect.last_visit import resumed_inspection
from ..language import _, number
from ..markup import draw, note, text
from ..model_form import model_menu
from ..visitor import bound, bound_choice
from .choices import Choices, Input, parsed
from .hooks import hooks_form
from .inputs import MAX_THREADS, KeptFile
from .prices import prices_menu
from .probes import probes_menu

MAX_PASTED_CHARS = 1_000_000

_SCRIPT = Path(__file__).with_name("form.js").read_text(encoding="utf-8")


def compare_form(choices: Choices) -> bool:
    """Whether it was drawn for a running comparison, and so must be drawn again at its end."""
    # Not in the button's callback, which may run before that of a value typed just before it.
    if choices.is_asked:
        choices.is_asked = False
        guarded(choices.start)()
    is_running = choices.is_running
    sources = {
        "sample": _("Sample"),
        "upload": _("Upload"),
        "paste": _("Paste"),
        "inspect": _("From Inspect"),
    }
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.segmented_control(
            _("Conversations"),
            list(sources),
            format_func=sources.__getitem__,
            required=True,
            label_visibility="collapsed",
            **bound_choice(
                f"input-{visitor.session().language}", choices.source, partial(_set_source, choices)
            ),
        )
        st.button(
            _("Compare policies"),
            key="compare",
            type="primary",
            icon=":material/play_arrow:",
            disabled=is_running,
            on_click=partial(setattr, choices, "is_asked", True),
        )
        hint = _("Click a row to see what that policy lost, or Upload or Paste your own chats.")
        draw(text("dim", hint if choices.source == "sample" else ""), classes="sample-hint")
        probes_menu(choices)
        prices_menu(choices)
        model_menu()
    with st.container(key="conversations"):
        _input(choices)
    offered = (
        str(rule()) for kind, rule in kinds().items() if kind != "code" or settings.may_run_code()
    )
    policies, watch, budget = st.columns([9, 3, 2])
    policies.multiselect(
        _("Policies: pick one, or type a spec such as trim:tokens=2000"),
        list(dict.fromkeys([*choices.policies, "none", *offered])),
        accept_new_options=True,
        select_all=False,
        wrap=True,
        placeholder="trim:tokens=2000",
        **bound_choice("policies", choices.policies, partial(_set_policies, choices)),
    )
    watch.multiselect(
        _("Watched facts"),
        choices.watch,
        accept_new_options=True,
        select_all=False,
        wrap=True,
        placeholder=_("Type a name or a number"),
        **bound_choice("watch", choices.watch, partial(_set_watch, choices)),
    )
    limit = bound("budget", choices.budget, partial(setattr, choices, "budget"))
    limit["value"] = None  # Only with no default can the box be emptied.
    budget.number_input(
        _("Context budget"),
        1,
        LARGEST_OPTION,
        step=500,
        placeholder=_("No limit"),
        help=_("The most history tokens that a call may have. The best choice must fit it."),
        **limit,
    )
    draw(note("error", fault) for fault in choices.faults())
    # Always an element, so that the editor's coming does not move the widgets that follow it.
    with st.container(key="hooks"):
        if choices.has_code:
            hooks_form(choices)
    st.components.v2.component("compare_form", js=_SCRIPT)(
        key="compare-form",
        data={"edited": choices.is_edited, "longest": MAX_PASTED_CHARS},
        on_lost_change=_tell_loss,
        on_typed_change=partial(_add_typed, choices),
    )
    return is_running


def _input(choices: Choices) -> None:
    formats = _(
        "OpenAI, Anthropic, LangChain or ShareGPT JSON; CSV; or “User: … Assistant: …” text"
    )
    if choices.source == "upload":
        formats += "; " + _("or a LangGraph SQLite file")
        # Each file gets a new box, since the last one's has been taken from it.
        key = f"transcript-{choices.uploads}"
        st.file_uploader(
            formats,
            key=key,
            max_upload_size=min(settings.limits().upload_mb, MAX_MEGABYTES),
            on_change=guarded(partial(_receive, choices, key)),
        )
        if choices.file:
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                size = _("{size} KB", size=number(max(1, choices.file.size / 1000)))
                draw(text("name", choices.file.name, "b"), text("dim", size), classes="kept-file")
                st.button(
                    _("Remove"),
                    type="tertiary",
                    icon=":material/close:",
                    on_click=partial(setattr, choices, "file", None),
                )
    elif choices.source == "paste":
        pasted = bound("pasted", choices.pasted, partial(setattr, choices, "pasted"))
        st.text_area(formats, max_chars=MAX_PASTED_CHARS, **pasted)
    elif choices.source == "inspect":
        st.caption(
            _(
                "The threads that Inspect now lists, up to {n}, with every message that they ever"
                " held. Its search narrows them.",
                n=MAX_THREADS,
            )
        )


def _receive(choices: Choices, key: str) -> None:
    if upload := visitor.widget_value(key):
        choices.uploads += 1
        choices.file = KeptFile(upload)


def _set_source(choices: Choices, source: Input) -> None:
    # The sample's budget means nothing for other conversations.
    if choices.source == "sample" and choices.budget == SAMPLE_BUDGET:
        choices.budget = None
    if source == "sample" and choices.attempt.mark[0] == "sample":
        choices.budget = choices.budget or SAMPLE_BUDGET
    if source == "inspect":
        _set_watch(choices, [*choices.watch, resumed_inspection().fact])
    choices.source = source


def _set_policies(choices: Choices, specs: list[str]) -> None:
    choices.policies = list(dict.fromkeys(map(_in_full, specs)))


def _in_full(spec: str) -> str:
    with suppress(Problem):
        return str(parsed(spec))
    return spec


def _set_watch(choices: Choices, facts: list[str]) -> None:
    choices.watch = list(dict.fromkeys(filter(None, map(str.strip, facts))))


def _add_typed(choices: Choices) -> None:
    match visitor.widget_value("compare-form").get("typed"):
        case ["watch", str(fact)]:
            _set_watch(choices, [*choices.watch, fact])
        case ["policies", str(spec)]:
            _set_policies(choices, [*choices.policies, spec])


def _tell_loss() -> None:
    match visitor.widget_value("compare-form").get("lost"):
        case "paste":
            cause = _(
                "The text was not taken: the box holds {limit} characters. Upload it as a file.",
                limit=number(MAX_PASTED_CHARS),
            )
            visitor.tell("error", cause)
        case "choices":
            cause = _(
                "Your earlier conversations, choices and results are no longer on this server."
                " This is the sample."
            )
            visitor.tell("warning", cause)
