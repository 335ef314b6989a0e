"""One step, and the strip of a turn's steps. Every page draws steps with these."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from threadglass.agent.analysis.fields import archived_in
from threadglass.agent.analysis.validity import Violation, violations
from threadglass.agent.checkpoints.decode import as_text, is_message_list
from threadglass.agent.checkpoints.diff import changes
from threadglass.agent.checkpoints.store_log import ERASED
from threadglass.agent.inspection.counting import token_counter
from threadglass.agent.inspection.redaction import PII_HASHES
from threadglass.agent.inspection.thread import NEARBY_STEPS
from threadglass.agent.middleware import tokens
from threadglass.agent.middleware.values import ARCHIVE_FIELD, Message
from threadglass.agent.values import INPUT_NODE, ModelCall, Step, StoreWrite

from .explanations import violation_text
from .language import _, number
from .markup import escape, link, note, tag, text
from .messages import SIGNS, Style, change_word, comparison, left_out, listing, token_count
from .selection import Selection

_MOST_FIELDS = 50
_LONGEST_NAME = 200
_CHARS_BEFORE_A_CHANGE = 60


def step_name(step: Step) -> str:
    if step.nodes:
        return _shortened(" ∥ ".join(map(node_name, step.nodes)))
    if step.unreadable:
        return _("unreadable")
    return _("fork") if step.parent else "?"


def node_name(node: str) -> str:
    if node == INPUT_NODE:
        return _("input")
    return node.replace("Middleware", "").removesuffix(".before_model") or node


def step_browser(
    target: str,
    steps: Sequence[Step],
    selection: Selection,
    facts: list[str],
    *,
    first: int = 0,
    last_turn: int | None = None,
) -> Iterator[str]:
    """Yield the step at `selection.step`, under a pager and a strip of its turn's steps.

    `steps` may be a part of a branch. Then `first` is the index of `steps[0]` in the branch, and
    `last_turn` is the branch's.
    """
    by_index = dict(enumerate(steps, first))
    opened = selection.step or 0
    turn = by_index[opened].turn
    near = [
        at
        for at, step in by_index.items()
        if step.turn == turn and abs(at - opened) <= NEARBY_STEPS
    ]
    earlier = Selection(step=near[0] - 1) if near[0] - 1 in by_index else None
    later = Selection(step=near[-1] + 1) if near[-1] + 1 in by_index else None
    selections = [Selection(step=at) for at in near]
    chips = strip(target, [by_index[at] for at in near], selections, near.index(opened))
    turns = pager(target, turn, last_turn or steps[-1].turn, earlier, later)
    yield tag("div", "route", turns, chips)
    yield step_panel(target, selection, by_index[opened], facts)


def pager(
    target: str, turn: int, turns: int, earlier: Selection | None, later: Selection | None
) -> str:
    return tag(
        "div",
        "pager",
        link(target, earlier, "", "‹", aria_label=_("Earlier turn")),
        text("", _("Turn {turn} of {turns}", turn=turn, turns=turns), "b"),
        link(target, later, "", "›", aria_label=_("Later turn")),
    )


def strip(target: str, steps: Sequence[Step], selections: Sequence[Selection], shown: int) -> str:
    """Return a chip for each step, with counts of what it changed. `shown` is the pressed one."""
    chips = []
    for at, (step, selection) in enumerate(zip(steps, selections, strict=True)):
        chips.append(
            link(
                target,
                selection,
                "chip",
                step_label(step),
                title=_shortened(", ".join(step.nodes)),
                aria_pressed=str(at == shown).lower(),
            )
        )
    return tag("div", "strip", text("arrow", "›").join(chips))


def step_label(step: Step) -> str:
    """Return a chip's content: the step's name, and counts of what it changed."""
    counts = Counter(change.kind for change in changes(step.before, step.after))
    marks = [text(kind, f"{SIGNS[kind]}{count}") for kind, count in counts.items()]
    if _request_differs(step):
        marks.append(text("edited", "~"))
    if step.store_writes or step.unfinished_store_writes:
        marks.append(text("edited", "Store"))
    return escape(step_name(step)) + "".join(marks)


def step_panel(
    target: str,
    selection: Selection,
    step: Step,
    facts: Sequence[str] = (),
    *,
    opens_sent: bool = False,
) -> str:
    """Return one step with its tabs. `selection` is where it is, so that clicks lead back to it.

    With `opens_sent`, a model's step opens on its request even where that is the stored list.
    """
    tabs = _tabs(step)
    if selection.choice in tabs:
        chosen = selection.choice
    elif _request_differs(step) or (opens_sent and step.calls and "model" in step.nodes):
        chosen = "sent"
    else:
        chosen = next(iter(tabs))
    buttons = tab_buttons(target, selection, tabs, chosen)
    broken_rules = _violations(step)
    unfolded = replace(selection, choice=chosen, unfolded=True)
    style = Style(
        facts=facts,
        flagged=_flagged(broken_rules),
        unfold=None if selection.unfolded else (target, unfolded),
    )
    match chosen:
        case "sent":
            # A hook that wraps the model has no step of its own, and this tab opens first.
            body = _sent(step, style)
            if written := "".join(_store_changes(step, style)):
                body += text("usage dim", _("Before and after"), "div") + written
        case "returned":
            body = tag("div", "list", _returned(step, style))
        case _:
            body = _stored(step, style)
    head = tag("div", "tabs", buttons, text("node", _shortened(", ".join(step.nodes))))
    return tag("div", "step", head, body, _notes(step, broken_rules))


def flat_step(step: Step, style: Style, *, is_whole: bool) -> str:
    """Return a step with its tabs one under another, for a file. It is empty if nothing happened.

    Unless it `is_whole`, it leaves out what the nodes returned, and a tab that has nothing to tell.
    """
    has_changes = step.before != step.after or step.follows_pruning or step.changed_fields
    has_writes = step.store_writes or step.unfinished_store_writes
    broken_rules = _violations(step) if is_whole or step.calls else []
    style = replace(style, flagged=_flagged(broken_rules))
    tabs = _tabs(step)
    parts = []
    if "sent" in tabs and (is_whole or step.calls):
        parts.append(text("tabs", tabs["sent"], "div") + _sent(step, style))
    if "stored" in tabs and (is_whole or has_changes or has_writes):
        stored = _stored(step, style)
        # As on the page, a request that is not the stored list comes first.
        parts.insert(len(parts) if _request_differs(step) else 0, stored)
    if "returned" in tabs and is_whole:
        title = text("tabs", tabs["returned"], "summary")
        parts.append(tag("details", "", title, _returned(step, style)))
    for call in step.unfinished_calls:
        title = text("tabs", _("A call in an attempt that failed or paused"), "div")
        parts.append(title + call_panel(call, step.after, style))
    for error in step.errors:
        parts.append(note("error", _("It stopped on an error: {error}", error=error[:1_000])))
    parts += _notes(step, broken_rules)
    return tag("div", "step", parts) if parts else ""


def _flagged(broken_rules: Sequence[Violation]) -> set[str]:
    return {found.message.id for found in broken_rules if found.message}


def _stored(step: Step, style: Style) -> str:
    messages = comparison(step.before, step.after, (_("Before"), _("After")), style)
    return "".join([messages, *_field_changes(step, style), *_store_changes(step, style)])


def tab_buttons(target: str, selection: Selection, tabs: dict[str, str], chosen: str) -> list[str]:
    """Return a button for each tab. `tabs` has their labels by name."""
    return [
        link(
            target,
            replace(selection, choice=name, unfolded=False),
            "tab",
            escape(label),
            aria_pressed=str(name == chosen).lower(),
        )
        for name, label in tabs.items()
    ]


def _tabs(step: Step) -> dict[str, str]:
    """Return the label of each tab. A call that ran with no checkpointer has only its request."""
    has_state = bool(step.before or step.after or step.store_writes or not step.calls)
    tabs = {}
    if has_state:
        tabs["stored"] = _("Before and after")
    if step.calls and all(call.purpose == "summary" for call in step.calls):
        tabs["sent"] = _("Sent to summarizer")
    elif step.calls or "model" in step.nodes:
        tabs["sent"] = _("Sent to model")
    if has_state:
        tabs["returned"] = _("Returned")
    return tabs


def _notes(step: Step, broken_rules: Sequence[Violation]) -> Iterator[str]:
    for violation in broken_rules[:3]:
        yield note("error", violation_text(violation))
    if step.unreadable:
        yield note("error", _("This checkpoint cannot be read. The others are unaffected."))
    if step.has_unreadable_calls:
        yield note("warning", _("A record of this step cannot be read, or is from another run."))
    if step.follows_unreadable:
        yield note(
            "warning",
            _("The step before it is unreadable, and may have made some of these changes."),
        )


def _returned(step: Step, style: Style) -> Iterator[str]:
    if not step.returned:
        yield text("empty", _("None: the node returned no update."), "div")
    for write in step.returned[:_MOST_FIELDS]:
        owner = f"{write.node} → " if write.node and len(step.nodes) > 1 else ""
        if isinstance(write.value, Message):
            value = listing([write.value], style)
        elif is_message_list(write.value):
            value = listing(write.value, style)
        else:
            value = tag("div", "cell data", style.prose(value_text(write.value), 600))
        yield _field(owner, write.field, value)
    yield left_out(len(step.returned[_MOST_FIELDS:]))


def _field(prefix: str, name: str, content: str) -> str:
    """Return a state field's name above its content, which is HTML."""
    title = _shortened(prefix + name)
    if name == PII_HASHES:  # These would dwarf the middleware's edit.
        return tag("details", "", text("field-name dim", title, "summary"), content)
    return text("field-name", title, "div") + content


def value_text(value: Any) -> str:
    return as_text(value, _("unreadable"))


def _shortened(name: str) -> str:
    return f"{name[:_LONGEST_NAME]}…" if len(name) > _LONGEST_NAME else name


def _field_changes(step: Step, style: Style) -> Iterator[str]:
    if archived := archived_in(step.fields_after).keys() - archived_in(step.fields_before):
        yield text("field-name", f"~ {ARCHIVE_FIELD}", "div")
        yield text("empty", _("Messages archived: {n}", n=number(len(archived))), "div")
    changed = [name for name in step.changed_fields if name != ARCHIVE_FIELD]
    for name in changed[:_MOST_FIELDS]:
        old, new = (
            value_text(fields[name]) if name in fields else "—"
            for fields in (step.fields_before, step.fields_after)
        )
        if style.drawn is not None:
            old, new = _from_the_change(old, new)
        sides = [tag("div", "cell data", style.prose(value)) for value in (old, new)]
        yield _field("~ ", name, tag("div", "pair field", sides))
    yield left_out(len(changed[_MOST_FIELDS:]))


def _from_the_change(old: str, new: str) -> tuple[str, str]:
    """Leave out the start that two texts share, so that a growing field is not drawn again."""
    ends = range(1, min(len(old), len(new)) + 1)
    shared = bisect_left(ends, True, key=lambda end: old[:end] != new[:end])
    if shared <= 2 * _CHARS_BEFORE_A_CHANGE:
        return old, new
    start = shared - _CHARS_BEFORE_A_CHANGE
    return "…" + old[start:], "…" + new[start:]


def _store_changes(step: Step, style: Style) -> Iterator[str]:
    yield from _store_rows(step.store_writes, style)
    if step.unfinished_store_writes:
        yield note("warning", _("The next step did not finish, but it wrote this to the Store:"))
        yield from _store_rows(step.unfinished_store_writes, style)


def _store_rows(writes: Sequence[StoreWrite], style: Style) -> Iterator[str]:
    for write in writes[:_MOST_FIELDS]:
        sides = []
        for value in (write.before, write.after):
            if value is None:
                sides.append(tag("div", ""))
                continue
            sign, word = text("sign", SIGNS[write.kind]), text("word", change_word(write.kind))
            shown = style.prose(value_text(value))
            if value == ERASED:
                shown = text("dim", _("This value was erased."))
            sides.append(tag("div", "cell data", sign, shown, word))
        yield text("field-name", _shortened(f"Store: {write.namespace}/{write.key}"), "div")
        yield tag("div", "row pair store-write", sides, data_change=write.kind)
    yield left_out(len(writes[_MOST_FIELDS:]))


def _sent(step: Step, style: Style) -> str:
    if not step.calls:
        return note("info", _("Unknown: this database has no record of what the model was sent."))
    return "".join(call_panel(call, step.before, style) for call in step.calls)


def call_panel(call: ModelCall, stored: Sequence[Message], style: Style) -> str:
    """Return what a call was sent. An answering call is set beside the `stored` messages."""
    counter = token_counter()
    tool_tokens = tokens.tool_tokens(call.tools, counter.count)
    size = token_count(counter.of_messages(call.sent) + tool_tokens)
    if tool_tokens:
        size += ", " + _("{n} of them in tool definitions", n=number(tool_tokens))
    usage = [call.model, size]
    if call.reply is None:
        usage.append(_("the call failed"))
    elif call.reply.reported_input is not None:
        usage[-1] = _("our estimate: {size}", size=size)
        usage.append(reported(call.reply.reported_input, call.reply.cache_read))
        usage.append(_("{n} out", n=number(call.reply.reported_output or 0)))
    head = text("usage call-usage dim", " · ".join(filter(None, usage)), "div")
    if call.purpose == "summary":
        return head + tag("div", "list", _summary_prompt(call, style))
    prompt, sent = _split_prompt(call, stored)
    if not stored or call.purpose == "other":
        return head + tag("div", "list", listing(call.sent, style))
    both = comparison(stored, sent, (_("Stored"), _("Sent")), replace(style, is_request=True))
    return head + listing(prompt, style) + both


def reported(input_tokens: int, cache_read: int | None) -> str:
    said = _("the provider reported {n} in", n=number(input_tokens))
    if cache_read is not None:
        said += ", " + _("{n} of them from its cache", n=number(cache_read))
    return said


def _summary_prompt(call: ModelCall, style: Style) -> Iterator[str]:
    short = 2_000 if style.drawn is None else 240
    for message in call.sent:
        # The instructions are long and never change, so the conversation gets a row of its own.
        instructions, marker, conversation = message.text.partition("<messages>")
        if marker:
            yield tag("div", "cell data dim", replace(style, facts=()).prose(instructions, 60))
            yield tag("div", "cell data", style.prose(marker + conversation, short))
        else:
            yield listing([message], style)
    if call.reply:
        yield listing([replace(call.reply, summary="summarization")], style)


def _split_prompt(
    call: ModelCall, stored: Sequence[Message]
) -> tuple[Sequence[Message], Sequence[Message]]:
    """Return the call's system prompt, if that is not a stored message, and the rest."""
    if call.sent and call.sent[0].role == "system" and call.sent[0] not in stored[:1]:
        return call.sent[:1], call.sent[1:]
    return (), call.sent


def _request_differs(step: Step) -> bool:
    """Return whether an answering model was sent something other than what was stored."""
    for call in step.calls or ():
        _prompt, sent = _split_prompt(call, step.before)
        if step.before and call.purpose == "reply" and sent != step.before:
            return True
    return False


def _violations(step: Step) -> list[Violation]:
    call = next((call for call in reversed(step.calls or ()) if call.purpose == "reply"), None)
    return violations(call.sent) if call else violations(step.after, as_request=False)
