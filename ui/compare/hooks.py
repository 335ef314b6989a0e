"""The editor for the hooks of the policy `code`."""

from functools import partial

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.compare.kept_code import load_code, save_code
from threadglass.agent.sandbox.faults import CodeProblem

from ..editor.stored_code import StoredCode
from ..editor.widget import code_editor
from ..guard import guarded
from ..language import _
from ..markup import draw, draw_notices, note, text
from ..printed import printed_note
from ..threads.controls import HOME
from .choices import Choices

_PLACE = "hooks"
_CODE = StoredCode("compare-code", lambda: HOME.workspace, load_code, save_code)


def hooks_form(choices: Choices) -> None:
    def run(_code: str) -> None:
        choices.is_asked = True

    if not settings.may_run_code():
        return
    code = load_code(HOME.workspace)
    fault = _fault(choices, code)
    writing, side = st.columns([2, 1])
    with writing:
        code_editor(
            _CODE,
            code,
            on_run=run,
            run_label=_("Score these hooks"),
            place=_PLACE,
            error_line=fault.line if fault else None,
        )
    with side, st.container(key="hook-sources", gap="xsmall"):
        st.caption(_("These hooks are the policy code, alone or in a chain such as trim+code."))
        _columns_hooks(code)
        draw_notices(_PLACE)
        if fault:
            draw(note("error", fault), printed_note("code", fault.printed) if fault.printed else "")


def _fault(choices: Choices, code: str) -> CodeProblem | None:
    """What went wrong when this very text was last compared."""
    if not choices.latest or choices.latest.code != code:
        return None
    comparison = choices.latest.comparison
    faults = (comparison.problem, *(score.failure for score in comparison.scores or ()))
    return next((fault for fault in faults if isinstance(fault, CodeProblem)), None)


def _columns_hooks(code: str) -> None:
    workbench = HOME.workbench()
    for column in workbench.columns if workbench else ():
        if column.code.strip():
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                st.button(
                    _("Take from Threads"),
                    key=f"take-{column.key}",
                    icon=":material/content_copy:",
                    disabled=column.code == code,
                    on_click=guarded(partial(_CODE.write, column.code, seen=[code]), _PLACE),
                )
                draw(
                    text("name", column.name, "b"), text("dim", column.thread), classes="kept-file"
                )
