"""One step, and the strip of a turn's steps. Every page draws steps with these."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from threadglass.agent.analysis.archives import archived_in
from threadglass.agent.analysis.validity import Violation, violations
from threadglass.agent.checkpoints.decode import Unreadable
from threadglass.agent.checkpoints.diff import changes
from threadglass.agent.middleware import tokens
from threadglass.agent.middleware.values import ARCHIVE_FIELD, Message
from threadglass.agent.values import INPUT_NODE, ModelCall, Step

from .explanations import violation_text
from .language import _, number
from .markup import escape, link, note, tag, text
from .messages import SIGNS, Style, comparison, left_out, listing, prose, token_count
from .visitor import Selection

_MOST_FIELDS = 50
_LONGEST_NAME = 200


def step_name(step: Step) -> str:
    if not step.nodes:
        return _("unreadable") if step.unreadable else _("fork") if step.parent else "?"
    return _name(" ∥ ".join(map(node_name, step.nodes)))


def node_name(node: str) -> str:
    if node == INPUT_NODE:
        return _("input")
    return node.replace("Middleware", "").removesuffix(".before_model") or node


def telling_step(steps: Sequence[Step], printing: Iterable[int] = ()) -> int:
    """The last step that removed, edited or recalled a message, or was input several.

    Failing that, the last of `printing`, or the last that is not a middleware's hook which left
    the messages alone.
    """
    telling = (
        at
        for at, step in enumerate(steps)
        if step.after[: len(step.before)] != step.before
        or (INPUT_NODE in step.nodes and step.before and len(step.after) > len(step.before) + 1)
        or any(m.summary == "recall" for call in step.calls or () for m in call.sent)
    )
    working = (
        at
        for at, step in enumerate(steps)
        if step.after != step.before or not any(".after_" in node for node in step.nodes)
    )
    return max(telling, default=max(printing, default=max(working, default=len(steps) - 1)))


def step_browser(
    target: str, steps: Sequence[Step], selection: Selection, facts: list[str]
) -> Iterator[str]:
    """The step at `selection.step`, among the others of its turn."""
    at = selection.step or 0
    same_turn = [n for n, step in enumerate(steps) if step.turn == steps[at].turn]
    near = [n for n in same_turn if abs(n - at) <= 12]
    earlier = Selection(step=near[0] - 1) if near[0] else None
    later = Selection(step=near[-1] + 1) if near[-1] + 1 < len(steps) else None
    chips = strip(
        target, [steps[n] for n in near], [Selection(step=n) for n in near], near.index(at)
    )
    yield tag("div", "route", pager(target, steps[at].turn, steps[-1].turn, earlier, later), chips)
    yield step_panel(target, selection, steps[at], facts)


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
    chips = []
    for at, (step, selection) in enumerate(zip(steps, selections, strict=True)):
        counts = Counter(change.kind for change in changes(step.before, step.after))
        marks = [text(kind, f"{SIGNS[kind]}{count}") for kind, count in counts.items()]
        if _is_edited(step):
            marks.append(text("edited", "~"))
        chips.append(
            link(
                target,
                selection,
                "chip",
                escape(step_name(step)),
                *marks,
                title=_name(", ".join(step.nodes)),
                aria_pressed=str(at == shown).lower(),
            )
        )
    return tag("div", "strip", text("arrow", "›").join(chips))


def step_panel(
    target: str,
    selection: Selection,
    step: Step,
    facts: Sequence[str] = (),
    *,
    opens_sent: bool = False,
) -> str:
    """`selection` is where this step is, so that its tabs and folds can lead back to it.

    With `opens_sent`, a model's step opens on its request even where that is the stored list.
    """
    tabs = {"stored": _("Before and after")} if step.before or step.after or not step.calls else {}
    if step.calls or "model" in step.nodes:
        only_summary = step.calls and all(call.purpose == "summary" for call in step.calls)
        tabs["sent"] = _("Sent to summarizer") if only_summary else _("Sent to model")
    if "stored" in tabs:
        tabs["returned"] = _("Returned")
    default = next(iter(tabs))
    if _is_edited(step) or (opens_sent and step.calls and "model" in step.nodes):
        default = "sent"
    chosen = selection.choice if selection.choice in tabs else default
    buttons = (
        link(
            target,
            replace(selection, choice=name, unfolded=False),
            "tab",
            escape(label),
            aria_pressed=str(name == chosen).lower(),
        )
        for name, label in tabs.items()
    )
    broken = _violations(step)
    style = Style(
        facts=facts,
        flagged={found.message.id for found in broken if found.message},
        unfold=None
        if selection.unfolded
        else (target, replace(selection, choice=chosen, unfolded=True)),
    )
    match chosen:
        case "sent":
            body = _sent(step, style)
        case "returned":
            body = tag("div", "list", returned(step, style))
        case _:
            body = comparison(step.before, step.after, (_("Before"), _("After")), style)
            body += "".join(_field_changes(step, style))
    notes = [note("error", violation_text(found)) for found in broken[:3]]
    if step.unreadable:
        notes.append(note("error", _("This checkpoint cannot be read. The others are unaffected.")))
    if step.follows_unreadable:
        said = _("The step before it is unreadable, and may have made some of these changes.")
        notes.append(note("warning", said))
    head = tag("div", "tabs", buttons, text("node", _name(", ".join(step.nodes))))
    return tag("div", "step", head, body, notes)


def returned(step: Step, style: Style) -> Iterator[str]:
    if not step.returned:
        yield text("empty", _("None: the node returned no update."), "div")
    for write in step.returned[:_MOST_FIELDS]:
        owner = f"{write.node} → " if write.node and len(step.nodes) > 1 else ""
        yield text("field-name", _name(f"{owner}{write.field}"), "div")
        value = write.value
        items = value if isinstance(value, list) else [value]
        if items and all(isinstance(item, Message) for item in items):
            yield listing(items, style)
        else:
            yield tag("div", "cell data", style.prose(value_text(value), 600))
    yield left_out(len(step.returned[_MOST_FIELDS:]))


def value_text(value: Any) -> str:
    value = value
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False, default=_plain)
    except TypeError:
        return repr(value)


def _name(name: str) -> str:
    return name[:_LONGEST_NAME] + "…" * (len(name) > _LONGEST_NAME)


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return {"role": value.role, "content": value.full_text}
    return (
        f"<{_('unreadable')}: {value.encoding}>" if isinstance(value, Unreadable) else repr(value)
    )


def _field_changes(step: Step, style: Style) -> Iterator[str]:
    if archived := archived_in(step.fields_after).keys() - archived_in(step.fields_before):
        yield text("field-name", f"~ {ARCHIVE_FIELD}", "div")
        yield text("empty", _("Messages archived: {n}", n=number(len(archived))), "div")
    changed = [name for name in step.changed_fields if name != ARCHIVE_FIELD]
    for name in changed[:_MOST_FIELDS]:
        sides = (
            tag(
                "div", "cell data", style.prose(value_text(fields[name]) if name in fields else "—")
            )
            for fields in (step.fields_before, step.fields_after)
        )
        yield text("field-name", _name(f"~ {name}"), "div") + tag("div", "pair field", sides)
    yield left_out(len(changed[_MOST_FIELDS:]))


def _sent(step: Step, style: Style) -> str:
    if not step.calls:
        return note("info", _("Unknown: this database has no record of what the model was sent."))
    return "".join(call_panel(call, step.before, style) for call in step.calls)


def call_panel(call: ModelCall, stored: Sequence[Message], style: Style) -> str:
    usage = [call.model, token_count(tokens.count_tokens(call.sent))]
    if call.reply is None:
        usage.append(_("the call failed"))
    elif call.reply.reported_input is not None:
        usage.append(
            _(
                "the provider reported {input} in, {output} out",
                input=number(call.reply.reported_input),
                output=number(call.reply.reported_output or 0),
            )
        )
    head = text("usage dim", " · ".join(filter(None, usage)), "div")
    if call.purpose == "summary":
        return head + tag("div", "list", _summary_prompt(call, style))
    prompt, sent = _split_prompt(call, stored)
    if not stored or call.purpose == "other":
        return head + tag("div", "list", listing(call.sent, style))
    both = comparison(stored, sent, (_("Stored"), _("Sent")), replace(style, is_request=True))
    return head + listing(prompt, style) + both


def _summary_prompt(call: ModelCall, style: Style) -> Iterator[str]:
    for message in call.sent:
        # The instructions are long and never change, so the conversation gets a row of its own.
        instructions, marker, conversation = message.text.partition("<messages>")
        if marker:
            yield tag("div", "cell data dim", prose(instructions, short=60))
            yield tag("div", "cell data", prose(marker + conversation, style.facts, 2_000))
        else:
            yield listing([message], style)
    if call.reply:
        yield listing([replace(call.reply, summary="summarization")], style)


def _split_prompt(
    call: ModelCall, stored: Sequence[Message]
) -> tuple[Sequence[Message], Sequence[Message]]:
    has_prompt = call.sent and call.sent[0].role == "system" and call.sent[0] not in stored[:1]
    return (call.sent[:1], call.sent[1:]) if has_prompt else ((), call.sent)


def _is_edited(step: Step) -> bool:
    """Whether a model was sent something other than what was stored."""
    calls = (call for call in step.calls or () if call.purpose == "reply")
    return bool(step.before) and any(_split_prompt(c, step.before)[1] != step.before for c in calls)


def _violations(step: Step) -> list[Violation]:
    call = next((call for call in reversed(step.calls or ()) if call.purpose == "reply"), None)
    return violations(call.sent) if call else violations(step.after, as_request=False)
