"""The form: which conversations to compare, under which policies, checks and prices."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.analysis.cost import CACHE_RULES, PRESETS, CacheRule
from threadglass.agent.analysis.probes import Probe, checked_probe
from threadglass.agent.compare.sources import MAX_THREADS
from threadglass.agent.compare.transcripts.read import MAX_MEGABYTES
from threadglass.agent.decoding import ENCODING_CHOICES
from threadglass.agent.policies.rule import LARGEST_OPTION
from threadglass.agent.policies.spec import kinds
from threadglass.agent.problems import Problem
from threadglass.agent.sandbox.faults import CodeProblem

from .. import visitor
from ..drawing import draw, draw_notices
from ..editor.widget import StoredCode, code_editor
from ..guard import guarded
from ..inspect.source import resumed_inspection
from ..language import _, number
from ..markup import note, printed_note, text
from ..model_form import model_menu
from ..threads.controls import HOME
from ..uploads import release
from ..visitor import bound, bound_choice, bound_menu
from .choices import (
    HOOKS_DOCUMENT,
    MAX_PROBES,
    Choices,
    KeptFile,
    SourceKind,
    load_hooks,
    parsed,
    save_hooks,
)

MAX_PASTED_CHARS = 1_000_000

_SCRIPT = Path(__file__).with_name("form.js").read_text(encoding="utf-8")
_HOOKS = StoredCode(HOOKS_DOCUMENT, lambda: HOME.workspace, load_hooks, save_hooks)
_HOOK_NOTICES = "hooks"
_PROBE_NOTICES = "probes"
_LONGEST_QUESTION = 2_000


def compare_form(choices: Choices, *, is_running: bool) -> None:
    _toolbar(choices, is_running=is_running)
    with st.container(key="conversations"):
        _conversations_box(choices)
    _policies_row(choices)
    draw(note("error", fault) for fault in choices.faults())
    # The container is always there, so that showing the editor does not move later widgets.
    with st.container(key="hooks"):
        if choices.has_code and settings.may_run_code():
            _hooks_editor(choices)
    st.components.v2.component("compare_form", js=_SCRIPT)(
        key="compare-form",
        data={"edited": choices.is_edited, "longest": MAX_PASTED_CHARS},
        on_lost_change=_tell_what_was_lost,
        on_typed_change=partial(_add_typed, choices),
    )


def _toolbar(choices: Choices, *, is_running: bool) -> None:
    names = {
        "sample": _("Sample"),
        "upload": _("Upload"),
        "paste": _("Paste"),
        "inspect": _("From Inspect"),
    }
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.segmented_control(
            _("Conversations"),
            list(names),
            format_func=names.__getitem__,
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
        hint = _("Click a row to see its calls and losses, or Upload or Paste your own chats.")
        draw(text("dim", hint if choices.source == "sample" else ""), classes="sample-hint")
        _probes_menu(choices)
        _prices_menu(choices)
        model_menu()


def _set_source(choices: Choices, source: SourceKind) -> None:
    if source == "inspect":
        _set_watch(choices, [*choices.watch, resumed_inspection().fact])
    choices.source = source


def _conversations_box(choices: Choices) -> None:
    formats = _(
        "JSON of OpenAI, Anthropic, LangChain, ShareGPT, LangSmith, Langfuse, OpenTelemetry or"
        " Telegram; CSV; or “User: … Assistant: …” text"
    )
    if choices.source == "upload":
        _upload_box(choices, formats + "; " + _("or a LangGraph SQLite file"))
    elif choices.source == "paste":
        binding = bound("pasted", choices.pasted_text(), guarded(choices.paste))
        st.text_area(formats, max_chars=MAX_PASTED_CHARS, **binding)
    elif choices.source == "inspect":
        st.caption(
            _(
                "The threads that Inspect now lists, up to {n}, with all that was said in them,"
                " and without the graph's own summaries and notes. Its search narrows them.",
                n=MAX_THREADS,
            )
        )


def _upload_box(choices: Choices, label: str) -> None:
    # Each file is moved out of its box, so the next file gets a new box.
    key = f"transcript-{choices.uploads}"

    def receive() -> None:
        if upload := visitor.widget_value(key):
            choices.uploads += 1
            choices.file = KeptFile(upload.name, upload.getvalue())
            choices.encoding = None
            release(upload)

    st.file_uploader(
        label,
        key=key,
        max_upload_size=min(settings.limits().upload_mb, MAX_MEGABYTES),
        on_change=guarded(receive),
    )
    if choices.file:
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            size = _("{size} KB", size=number(max(1, choices.file.size / 1000)))
            draw(text("name", choices.file.name, "b"), text("dim", size), classes="kept-file")
            st.button(
                _("Remove"),
                type="tertiary",
                icon=":material/close:",
                on_click=choices.remove_file,
            )
            if choices.may_name_encoding:
                _encoding_menu(choices)


def _encoding_menu(choices: Choices) -> None:
    def read_again(encoding: str | None) -> None:
        choices.encoding = encoding
        choices.is_asked = True

    st.selectbox(
        _("Encoding"),
        placeholder=_("Name the encoding"),
        label_visibility="collapsed",
        width=220,
        **bound_menu("encoding", ENCODING_CHOICES, choices.encoding, read_again),
    )


def _policies_row(choices: Choices) -> None:
    offered = [
        str(rule()) for kind, rule in kinds().items() if kind != "code" or settings.may_run_code()
    ]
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
    binding = bound("budget", choices.budget, partial(setattr, choices, "budget"))
    binding["value"] = None  # Streamlit lets the box be emptied only if it has no default.
    budget.number_input(
        _("Context budget"),
        1,
        LARGEST_OPTION,
        step=500,
        placeholder=_("No limit"),
        help=_(
            "The most tokens that a call may have, with the system prompt, the tools' definitions"
            " and the current turn. Compare finds settings of the policies that fit it."
        ),
        **binding,
    )


def _set_policies(choices: Choices, specs: list[str]) -> None:
    choices.policies = list(dict.fromkeys(map(_with_defaults, specs)))


def _with_defaults(spec: str) -> str:
    """Return the spec with its default options written out. A faulty spec stays as typed."""
    with suppress(Problem):
        return str(parsed(spec))
    return spec


def _set_watch(choices: Choices, facts: list[str]) -> None:
    choices.watch = list(dict.fromkeys(fact.strip() for fact in facts if fact.strip()))


def _add_typed(choices: Choices) -> None:
    """Take what was typed in a list's box and not followed by Enter. `form.js` reports it."""
    match visitor.widget_value("compare-form").get("typed"):
        case ["watch", str(fact)]:
            _set_watch(choices, [*choices.watch, fact])
        case ["policies", str(spec)]:
            _set_policies(choices, [*choices.policies, spec])


def _tell_what_was_lost() -> None:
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


def _hooks_editor(choices: Choices) -> None:
    def run(_code: str) -> None:
        choices.is_asked = True

    code = load_hooks(HOME.workspace)
    fault = _hooks_fault(choices, code)
    editor, side = st.columns([2, 1])
    with editor:
        code_editor(
            _HOOKS,
            code,
            on_run=run,
            run_label=_("Score these hooks"),
            place=_HOOK_NOTICES,
            error_line=fault.line if fault else None,
        )
    with side, st.container(key="hook-sources", gap="xsmall"):
        st.caption(_("These hooks are the policy code, alone or in a chain such as trim+code."))
        _offer_columns_hooks(code)
        draw_notices(_HOOK_NOTICES)
        if fault:
            draw(note("error", fault), printed_note("code", fault.printed) if fault.printed else "")


def _hooks_fault(choices: Choices, code: str) -> CodeProblem | None:
    """Return what went wrong when this very text was last compared."""
    if not choices.latest or choices.latest.origin.code != code:
        return None
    job = choices.latest.job
    faults = [score.failure for score in job.result.scores] if job.result else [job.problem]
    return next((fault for fault in faults if isinstance(fault, CodeProblem)), None)


def _offer_columns_hooks(code: str) -> None:
    workbench = HOME.workbench()
    if not workbench:
        return
    for column in workbench.columns:
        if not column.code.strip():
            continue
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            st.button(
                _("Take from Threads"),
                key=f"take-{column.key}",
                icon=":material/content_copy:",
                disabled=column.code == code,
                on_click=guarded(partial(_HOOKS.write, column.code, seen=[code]), _HOOK_NOTICES),
            )
            draw(text("name", column.name, "b"), text("dim", column.thread), classes="kept-file")


def _probes_menu(choices: Choices) -> None:
    with st.popover(_("Probes"), icon=":material/quiz:"):
        st.caption(
            _(
                "A probe is asked after the end of each conversation that holds its answer. It is"
                " kept if the model is sent that answer."
            )
        )
        for at, probe in enumerate(choices.probes):
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                draw(text("name", probe.ask), text("", probe.expect[0], "b"), classes="kept-file")
                st.button(
                    _("Remove"),
                    key=f"remove-probe-{at}",
                    type="tertiary",
                    icon=":material/close:",
                    on_click=partial(_remove_probe, choices, probe),
                )
        with st.form("probe", border=False):
            st.text_input(_("Question"), key="probe-ask", max_chars=_LONGEST_QUESTION)
            st.text_input(_("Expected text"), key="probe-expect")
            add = guarded(partial(_add_probe, choices), _PROBE_NOTICES)
            st.form_submit_button(_("Add probe"), on_click=add)
        draw_notices(_PROBE_NOTICES)


def _add_probe(choices: Choices) -> None:
    ask = visitor.widget_value("probe-ask").strip()
    expect = visitor.widget_value("probe-expect").strip()
    if not (ask and expect):
        raise Problem("A probe needs a question and the text that answers it.")
    if len(choices.probes) >= MAX_PROBES:
        raise Problem(
            "At most {limit} probes can be typed. Put more in the file.", limit=MAX_PROBES
        )
    probe = checked_probe(ask, expect)
    if probe.gives_itself_away:
        raise Problem("The question holds the expected text, so no policy could lose it.")
    if probe not in choices.probes:
        choices.probes = (*choices.probes, probe)
    visitor.put_back("probe-ask", "")
    visitor.put_back("probe-expect", "")


def _remove_probe(choices: Choices, probe: Probe) -> None:
    choices.probes = tuple(other for other in choices.probes if other != probe)


def _prices_menu(choices: Choices) -> None:
    def change(name: str, value: Any) -> None:
        choices.prices = replace(choices.prices, **{name: value})

    def choose_preset(preset: str) -> None:
        choices.preset = preset
        choices.prices = PRESETS[preset]

    prices = choices.prices
    with st.popover(_("Prices"), icon=":material/sell:"):
        st.selectbox(_("Provider"), **bound_menu("preset", PRESETS, choices.preset, choose_preset))
        names = {rule: rule_name(rule) for rule in CACHE_RULES}
        names[PRESETS[choices.preset].rule] += " · " + _("with no set-up")
        # The names depend on the language and the preset, so each pair has a widget of its own.
        key = f"rule-{visitor.session().language}-{choices.preset}"
        st.selectbox(
            _("Prompt cache"),
            format_func=names.__getitem__,
            **bound_menu(key, CACHE_RULES, prices.rule, partial(change, "rule")),
        )
        least = number(prices.least_cached)
        st.caption(_("It caches from {n} tokens. Prices are US dollars for a million.", n=least))
        labels = {
            "input": _("Input"),
            "output": _("Output"),
            "cached_input": _("Cache read"),
            "cache_write": _("Cache write"),
        }
        cells = [*st.columns(2), *st.columns(2)]
        for cell, (name, label) in zip(cells, labels.items(), strict=True):
            price = getattr(prices, name)
            key = visitor.renewed(f"price-{name}", price)
            binding = bound(key, price, guarded(partial(change, name)))
            cell.number_input(label, step=0.01, format="%g", **binding)
        binding = bound(visitor.renewed("date", prices.date), prices.date, partial(change, "date"))
        st.text_input(_("As of"), max_chars=40, **binding)


def rule_name(rule: CacheRule) -> str:
    return {
        "off": _("no cache"),
        "prefix": _("cache of any shared prefix"),
        "last-message": _("cache up to the last message"),
        "breakpoints": _("cache up to the system prompt and the last message"),
    }[rule]
