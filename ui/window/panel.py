"""One call, as a click on its bar opens it: its parts, its first difference, and its request."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from threadglass.agent.analysis.window.bars import Bar, Break
from threadglass.agent.analysis.window.contents import (
    OpenCall,
    Tool,
    ToolKind,
    called_tools,
    defined_tools,
)
from threadglass.agent.middleware.messages import compact_json
from threadglass.agent.middleware.tokens import message_tokens
from threadglass.agent.middleware.values import Message
from threadglass.agent.values import ModelCall

from ..language import _, number
from ..markup import link, note, tag, text
from ..messages import Style, about, left_out, listing, speaker, token_count
from ..selection import Selection
from ..steps import call_panel, reported, tab_buttons
from .words import breaker_name, call_name, limit_text, part_names

_MOST_MESSAGES = 20
_MOST_TOOLS = 200
_CHARS_BEFORE_A_DIFFERENCE = 60


def call_view(
    target: str,
    selection: Selection,
    bars: Sequence[Bar],
    opened: OpenCall,
    facts: Sequence[str] = (),
    *,
    has_title: bool = False,
) -> str:
    """Return the call of `bars[selection.call]`. `bars` must be the whole branch's.

    `has_title` says that the page has named the call just above.
    """
    at = selection.call or 0
    bar = bars[at]
    tabs = {"parts": _("Parts")}
    if bar.broken:
        tabs["difference"] = _("First difference")
    if bar.is_recorded:
        tabs["sent"] = _("Sent")
    chosen = selection.choice if selection.choice in tabs else "parts"
    unfolded = replace(selection, unfolded=True)
    style = Style(facts, unfold=None if selection.unfolded else (target, unfolded))
    if chosen == "sent":
        body = _sent(opened, style)
    elif chosen == "difference" and bar.broken:
        body = tag("div", "list", _difference(bar, bar.broken, opened, style))
    else:
        usage = [] if has_title else [call_name(bar)]
        usage += _usage(bar, opened.call)
        parts = _parts(bar, opened.call, called_tools(bars, bar.subgraph), style)
        body = tag("div", "list", text("usage dim", " · ".join(usage), "div"), parts)
    buttons = tab_buttons(target, selection, tabs, chosen)
    head = tag("div", "tabs", buttons, _call_pager(target, selection, bars, at))
    return tag("div", "step open-call", head, body, data_tab=chosen)


def _call_pager(target: str, selection: Selection, bars: Sequence[Bar], at: int) -> str:
    def arrow(sign: str, label: str, other: int) -> str:
        to = None
        if 0 <= other < len(bars):
            to = Selection(bars[other].place.turn, choice=selection.choice, call=other)
        return link(target, to, "", sign, aria_label=label)

    which = _("Call {n} of {total}", n=number(at + 1), total=number(len(bars)))
    earlier, later = arrow("‹", _("Earlier call"), at - 1), arrow("›", _("Later call"), at + 1)
    return tag("div", "pages", earlier, text("dim", which), later)


def _sent(opened: OpenCall, style: Style) -> str:
    call = opened.call
    html = call_panel(call, opened.stored, style)
    if call.reply and call.purpose != "summary":
        html += text("field-name", _("Its reply"), "div") + listing([call.reply], style)
    return html


def _parts(bar: Bar, call: ModelCall, called: set[str], style: Style) -> Iterator[str]:
    if not bar.is_recorded:
        unknown = _("This call is not on record. These messages were stored when its reply came.")
        yield note("info", unknown)
    elif not bar.has_tools_recorded:
        yield note("info", _("Its tool definitions are not on record, and not counted."))
    if bar.is_continued:
        yield note("info", _("The history that the provider keeps is not counted."))
    yield tag("div", "shares", _shares(bar))
    tools = defined_tools(call, called)
    yield _tools(_("Tools never called"), tools, "never_called")
    messages = sorted(call.sent, key=message_tokens, reverse=True)
    yield tag("div", "heads", text("", _("Largest messages first"), "b"))
    yield listing(messages[:_MOST_MESSAGES], replace(style, unfold=None))
    yield left_out(len(messages[_MOST_MESSAGES:]))
    yield _tools(_("Tools that were called"), tools, "called")
    yield _tools(_("Tools that the provider runs, whose calls are not seen"), tools, "provider")
    yield _tools(_("The reply's schema, counted with the tools"), tools, "output_schema")


def _usage(bar: Bar, call: ModelCall) -> Iterator[str]:
    if call.model:
        yield call.model
    size = token_count(bar.total)
    if bar.reuse.shared:
        size += ", " + _("{n} of them repeated", n=about() + number(bar.reuse.shared))
    if bar.reported_input is None:
        yield size
    else:
        yield _("our estimate: {size}", size=size)
        yield reported(bar.reported_input, bar.cache_read)
    if bar.limit:
        yield limit_text(bar)
    if bar.has_failed:
        yield _("the call failed")


def _shares(bar: Bar) -> Iterator[str]:
    parts = zip(part_names().items(), bar.parts, bar.repeated, strict=True)
    for (part, name), tokens, repeated in sorted(parts, key=lambda entry: -entry[1]):
        if tokens:
            style = f"width:{tokens / bar.total:.1%};--repeated:{repeated / tokens:.0%}"
            yield text("", name)
            yield text("", about() + number(tokens), "b")
            yield tag("div", "", tag("i", "", data_part=part, style=style))


def _tools(heading: str, defined: Sequence[Tool], kind: ToolKind) -> str:
    tools = [tool for tool in defined if tool.kind == kind]
    if not tools:
        return ""
    size = text("dim", token_count(sum(tool.tokens for tool in tools)))
    names = [
        tag("span", "", text("", tool.name[:100], "code"), text("dim", number(tool.tokens)))
        for tool in tools[:_MOST_TOOLS]
    ]
    head = tag("div", "heads", text("", heading, "b"), size)
    return head + tag("div", "tool-names", names) + left_out(len(tools[_MOST_TOOLS:]))


def _difference(bar: Bar, broken: Break, opened: OpenCall, style: Style) -> Iterator[str]:
    yield note("warning", _what_changed(bar, broken))
    call, previous = opened.call, opened.previous
    if previous is None:
        yield note("info", _("The previous call cannot be read any more."))
        return
    if broken.position is None:
        pairs = zip_longest(*(map(compact_json, c.tools or ()) for c in (previous, call)))
        texts = next((pair for pair in pairs if pair[0] != pair[1]), (None, None))
        labels = [_("tool"), _("tool")]
    else:
        messages = [_message_at(each, broken.position) for each in (previous, call)]
        texts = tuple(message.full_text if message else None for message in messages)
        labels = [speaker(message) if message else "" for message in messages]
    old, new = (content or "" for content in texts)
    same = next((at for at, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
    before = _("The previous call, in turn {turn}", turn=broken.previous.turn)
    sides = [
        _side(before, "removed", labels[0], texts[0], same, style),
        _side(_("This call"), "added", labels[1], texts[1], same, style),
    ]
    yield tag("div", "pair", sides)
    if texts[0] == texts[1] and labels[0] == labels[1]:
        yield note("info", _("The texts are the same. A name or a tool call's id differs."))
    repeated, total = about() + number(bar.reuse.shared), about() + number(bar.total)
    rest = _("Tokens that repeat the previous call: {n} of {total}.", n=repeated, total=total)
    yield text("usage dim", rest, "div")


def _what_changed(bar: Bar, broken: Break) -> str:
    name = breaker_name(bar)
    if broken.is_inside_subgraph and not broken.middleware:
        name = _("A step inside {node}", node=name)
    if broken.position is None:
        return _("{name} changed the tool definitions.", name=name)
    return _("{name} changed the request at message {n}.", name=name, n=broken.position + 1)


def _message_at(call: ModelCall, position: int) -> Message | None:
    return call.sent[position] if position < len(call.sent) else None


def _side(title: str, kind: str, who: str, content: str | None, same: int, style: Style) -> str:
    """Return a text from just before its first differing character, which may be far inside it."""
    if content is None:
        cell = text("cell dim", _("Nothing more was sent."), "div")
    else:
        start = max(same - _CHARS_BEFORE_A_DIFFERENCE, 0)
        excerpt = ("…" if start else "") + content[start:]
        cell = tag("div", "cell", text("who", who), style.prose(excerpt))
    head = tag("div", "heads", text("", title, "b"))
    return tag("div", "", head, tag("div", "row", cell, data_change=kind))
