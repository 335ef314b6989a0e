"""The widgets for what to compare: conversations, policies, facts to watch and prices."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import streamlit as st

from agent import settings
from agent.analysis.cost import DEFAULT_PRICES_MODEL
from agent.policies.registry import kinds
from agent.problems import Problem
from agent.replay.sample import SAMPLE_WATCH
from agent.replay.transcripts.read import MAX_MEGABYTES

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
        st.space("stretch")
        _prices(choices)
        model_menu()
    with st.container():
        _input(choices)
    offered = (str(parsed(kind)) for kind in kinds() if kind != "code" or settings.may_run_code())
    policies, watch = st.columns([2, 1])
    policies.multiselect(
        _("Policies: pick one, or type a spec such as trim:tokens=2000"),
        list(dict.fromkeys([*choices.policies, "none", *offered])),
        accept_new_options=True,
        wrap=True,
        placeholder="trim:tokens=2000",
        **bound_choice("policies", choices.policies, partial(_set_policies, choices)),
    )
    watch.multiselect(
        _("Watched facts"),
        choices.watch,
        accept_new_options=True,
        wrap=True,
        placeholder=_("Type a name or a number"),
        **bound_choice("watch", choices.watch, partial(_set_watch, choices)),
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
    else:
        st.caption(
            _("Click a row to see what that policy lost, or Upload or Paste your own chats.")
        )


def _prices(choices: Choices) -> None:
    def change(name: str, value: object) -> None:
        choices.prices = replace(choices.prices, **{name: value})  # type: ignore[arg-type]

    prices = choices.prices
    caching = bound("cached", choices.cached, partial(setattr, choices, "cached"))
    st.toggle(_("Prefix caching"), **caching)
    with st.popover(_("Prices"), icon=":material/sell:"):
        model = DEFAULT_PRICES_MODEL
        st.caption(_("US dollars for a million tokens. The defaults are {model}'s.", model=model))
        labels = {"input": _("Input"), "cached_input": _("Cached input"), "output": _("Output")}
        for name, label in labels.items():
            edit = bound(f"price-{name}", getattr(prices, name), guarded(partial(change, name)))
            st.number_input(label, step=0.01, format="%g", **edit)
        st.text_input(
            _("As of"), max_chars=40, **bound("date", prices.date, partial(change, "date"))
        )


def _receive(choices: Choices, key: str) -> None:
    if upload := visitor.widget_value(key):
        choices.uploads += 1
        choices.file = KeptFile(upload)


def _set_source(choices: Choices, source: Input) -> None:
    # The sample's facts mean nothing in other conversations.
    if choices.watch == (list(SAMPLE_WATCH) if choices.source == "sample" else []):
        choices.watch = list(SAMPLE_WATCH) if source == "sample" else []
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
