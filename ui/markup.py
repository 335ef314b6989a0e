"""HTML for a page or a report. Users' text goes through here, never into Markdown or a label."""

import html
import json
import re
from collections.abc import Callable, Iterable
from typing import Literal
from urllib.parse import quote

from threadglass.agent.problems import Problem

from .language import _, worded
from .selection import Selection

Tone = Literal["info", "warning", "error", "success"]
Target = str | Callable[[Selection], str | None]
"""A page's panel, by its name. In a report, a function that gives a selection's element id."""

_UNSHOWABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")
_SIGNS = {"info": "i", "warning": "!", "error": "✕", "success": "✓"}


def escape(text: object) -> str:
    escaped = _UNSHOWABLE.sub("\ufffd", html.escape(str(text)))
    # Streamlit dedents the HTML that it is given, which would change a text of several lines.
    return escaped.replace("\n", "&#10;")


def tag(name: str, classes: str, *content: str | Iterable[str], **attributes: object) -> str:
    """Return an element. `content` must be HTML already, and the attributes are escaped here.

    An attribute `data_x` is written `data-x`, and one that is `None` is left out.
    """
    opening = f'{name} class="{escape(classes)}"' if classes else name
    for key, value in attributes.items():
        if value is not None:
            opening += f' {key.replace("_", "-")}="{escape(value)}"'
    inside = "".join(part if isinstance(part, str) else "".join(part) for part in content)
    return f"<{opening}>{inside}</{name}>"


def text(classes: str, content: object, name: str = "span", **attributes: object) -> str:
    """Return an element that shows `content` as plain text."""
    return tag(name, classes, escape(content), **attributes)


def link(
    target: Target, selection: Selection | None, classes: str, *content: str, **attributes: object
) -> str:
    """Return a button that moves the panel `target` to `selection`. `None` disables the button.

    In a report it is a link to an element, or plain text if the report lacks that element.
    """
    if callable(target):
        if selection and (element := target(selection)):
            return tag("a", classes, *content, href=f"#{element}", **attributes)
        return tag("span", classes, *content, **attributes)
    if selection is None:
        return tag("button", classes, *content, disabled="", **attributes)
    where = [selection.turn, selection.step, selection.choice, selection.unfolded, selection.call]
    action = quote(json.dumps([target, *where], separators=(",", ":")), safe="[],")
    return tag("button", classes, *content, data_go=action, **attributes)


def note(tone: Tone, message: str | Problem) -> str:
    if isinstance(message, Problem):
        message = worded(message)
    role = "alert" if tone == "error" else None
    return tag("div", f"note {tone}", text("sign", _SIGNS[tone]), text("", message), role=role)


def printed_note(name: str, output: str) -> str:
    """Return a box with what the visitor's function of that name printed."""
    label = text("dim", _("{name} printed", name=name), "div")
    return tag("div", "printed", label, text("", output.removesuffix("\n"), "pre"))
