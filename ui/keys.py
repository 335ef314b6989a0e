"""The projector's keys. The bar that lists them is also what binds them, in `bridge.js`."""

from dataclasses import dataclass

from .language import _
from .markup import draw, tag, text

# The tab after the open one, or else the first. The script takes the last column's.
_NEXT_TAB = (
    '.tab[aria-pressed="true"] + .tab, .tab:first-child:has(~ [aria-pressed="true"]:last-of-type)'
)


@dataclass(frozen=True, slots=True)
class Key:
    sign: str
    codes: str
    """`KeyboardEvent.code` values, which name a place on the keyboard in any layout."""
    control: str
    """A selector of what it clicks."""
    action: str = ""
    """Keys that share an action leave it to the last of them."""


def widget(key: str) -> str:
    return f".st-key-{key} :is(button, input)"


def letter(sign: str, key: str, action: str = "") -> Key:
    return Key(sign, f"Key{sign}", widget(key), action)


def key_bar(*page_keys: Key, tabs: bool) -> None:
    keys = (
        # A presentation clicker sends Page Down and Page Up.
        Key("→", "ArrowRight PageDown Space", widget("forward"), _("step")),
        Key("←", "ArrowLeft PageUp", widget("back"), _("back")),
        Key("End", "End", widget("play"), _("play")),
        Key("Home", "Home", widget("reset"), _("reset")),
        *([Key("T", "KeyT", _NEXT_TAB, _("tab"))] if tabs else []),
        *page_keys,
        Key("Esc", "Escape", widget("leave"), _("leave")),
    )
    draw(
        (
            tag("kbd", "", text("", key.sign), data_codes=key.codes, data_control=key.control)
            + (text("action", key.action) if key.action else "")
            for key in keys
        ),
        classes="keys",
    )
