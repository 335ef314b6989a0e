"""The projector's mode: large type, no inputs, and a key for each action.

The bar that lists the keys also binds them, since `bridge.js` reads the bindings from its HTML.
"""

from dataclasses import dataclass
from functools import partial

import streamlit as st

from threadglass.agent import settings

from .drawing import draw
from .language import _
from .markup import tag, text
from .model_form import model_name

# This selects the tab after the open one, or the first tab if the last one is open.
_NEXT_TAB = (
    '.tab[aria-pressed="true"] + .tab, .tab:first-child:has(~ [aria-pressed="true"]:last-of-type)'
)


@dataclass(frozen=True, slots=True)
class Key:
    sign: str
    codes: str
    """`KeyboardEvent.code` values, which name a place on the keyboard in any layout."""
    control: str
    """A CSS selector. The key clicks the last element that matches."""
    action: str = ""
    """The label. Of several keys in a row that share one, only the last has it."""


def widget_selector(widget_key: str) -> str:
    return f".st-key-{widget_key} :is(button, input)"


def letter_key(letter: str, widget_key: str, action: str = "") -> Key:
    return Key(letter, f"Key{letter}", widget_selector(widget_key), action)


def enter_projector() -> None:
    """Draw the button that turns the projector's mode on."""
    turn_on = partial(st.query_params.update, projector="1")
    st.button(_("Projector"), icon=":material/present_to_all:", on_click=turn_on)


def projector_title(title: str) -> None:
    model = "" if settings.own_agent() else model_name()
    draw(text("name", title), text("dim", model), classes="heading")


def leave_projector(*page_keys: Key, tabs: bool = True) -> None:
    """Draw the button that turns the projector's mode off, and the bar of keys."""

    def turn_off() -> None:
        st.query_params.pop("projector", None)

    st.button(_("Leave"), key="leave", icon=":material/close:", on_click=turn_off)
    keys = [
        # A presentation clicker sends Page Down and Page Up.
        Key("→", "ArrowRight PageDown Space", widget_selector("forward"), _("step")),
        Key("←", "ArrowLeft PageUp", widget_selector("back"), _("back")),
        Key("End", "End", widget_selector("play"), _("play")),
        Key("Home", "Home", widget_selector("reset"), _("reset")),
    ]
    if tabs:
        keys.append(Key("T", "KeyT", _NEXT_TAB, _("tab")))
    keys += [*page_keys, Key("Esc", "Escape", widget_selector("leave"), _("leave"))]
    draw(map(_key_html, keys), classes="keys")


def _key_html(key: Key) -> str:
    html = tag("kbd", "", text("", key.sign), data_codes=key.codes, data_control=key.control)
    return html + text("action", key.action) if key.action else html
