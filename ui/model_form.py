"""Choosing the model. A typed key lives in this browser tab's session, and nowhere else."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.models.providers import OFFLINE, SUGGESTED, ModelChoice, installed_providers
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns.workbench import Workbench, editing
from threadglass.agent.workspace.scenarios.files import MAX_CONTEXT_WINDOW
from threadglass.agent.workspace.turns.documents import save_model

from . import visitor
from .guard import guarded
from .language import _
from .threads.controls import Controls
from .visitor import bound, bound_menu


def model_name() -> str:
    model = visitor.session().model
    return _("Offline model, not an LLM") if model.is_offline else model.name


def model_menu(controls: Controls | None = None, workbench: Workbench | None = None) -> None:
    """Draw the model's menu. With a workbench, it also sets the offline model's context window."""
    model = visitor.session().model
    # A label is Markdown. So a typed name is shown as code, without any character that ends code.
    typed_name = re.sub(r"[^\w.:/-]", "", model.name)[:32]
    label = model_name() if model.is_offline else f"`{typed_name} `"
    menu = st.popover(label, key="model", icon=":material/smart_toy:", on_change="rerun")
    if not menu.open:
        return
    shared = None if settings.is_local() else settings.shared_model()
    names = dict.fromkeys([OFFLINE, shared or SUGGESTED, SUGGESTED, model.name])
    # On a public server, Ollama would be the server's own.
    providers = [name for name in installed_providers() if settings.is_local() or name != "ollama"]
    with menu, st.container(width=380):
        st.selectbox(
            _("Model"),
            accept_new_options=True,
            help=_("Type any provider:model. Providers: {names}.", names=", ".join(providers)),
            **bound_menu("model-name", names, model.name, _set_name),
        )
        if not model.is_offline:
            _provider_fields(model, has_hosts_key=model.name == shared)
            return
        st.caption(
            _(
                "The offline model is a set of rules, not an LLM. It has no memory of its own:"
                " it answers only from the prompt that it is sent."
            )
        )
        if controls and workbench:
            window = bound("window", workbench.context_window, partial(_set_window, controls))
            st.number_input(_("Context window, tokens"), step=100, **window)


def _provider_fields(model: ModelChoice, *, has_hosts_key: bool) -> None:
    def set_key(key: str | None) -> None:
        _change(api_key=key or "", key_forgotten=False)

    field = bound("model-key", model.api_key, set_key)
    st.text_input(_("API key"), type="password", autocomplete="off", **field)
    if settings.is_local():
        st.caption(_("Leave it empty to use the key from secrets or the environment."))
        st.text_input(
            _("Base URL of an OpenAI-compatible server"),
            placeholder="http://localhost:11434/v1",
            **bound("model-url", model.base_url, lambda url: _change(base_url=url or "")),
        )
    elif has_hosts_key:
        st.caption(_("Leave it empty to use the host's key, which has a daily budget."))
    st.caption(_("A reload keeps the model, but asks for the key again: it is never stored."))


def _set_name(name: str | None) -> None:
    visitor.reopen("model")
    _change(name=name or OFFLINE, key_forgotten=False)


@guarded
def _change(**fields: Any) -> None:
    session = visitor.session()
    session.model = replace(session.model, **fields)
    save_model(visitor.current().home, session.model)


@guarded
def _set_window(controls: Controls, tokens: int) -> None:
    limit = min(settings.limits().context_tokens, MAX_CONTEXT_WINDOW)
    if not 1 <= tokens <= limit:
        raise Problem("The context window must be from 1 to {limit} tokens.", limit=limit)
    with editing(controls.workspace) as workbench:
        workbench.context_window = tokens
