"""A turn's question and answer, and the messages that have not started."""

from collections import Counter
from collections.abc import Iterator, Sequence

from threadglass.agent.approvals import written_calls
from threadglass.agent.checkpoints.diff import changes
from threadglass.agent.user_agent.loading import OWN_REVISION
from threadglass.agent.values import Step
from threadglass.agent.workspace.columns.view import ThreadView
from threadglass.agent.workspace.columns.withheld import Withheld
from threadglass.agent.workspace.columns.workbench import Column
from threadglass.agent.workspace.database.ledger import Turn
from threadglass.agent.workspace.turns.turns import reply_of

from ..language import _, ngettext
from ..markup import note, tag, text
from ..messages import Style, exchange_line
from ..steps import node_name, step_name, value_text

_LISTED_LINES = 5
_QUOTED_LINES = 2
_QUOTED_CHARS = 50
_MAX_LINES = 100
_MAX_QUESTION_CHARS = 2_000


def exchange(view: ThreadView, column: Column) -> Iterator[str]:
    facts = column.watch
    if view.turn:
        yield exchange_line(
            "question", view.turn.speaker or _("user"), view.turn.text, Style(facts)
        )
        if view.turn.answers and column.own_agent:
            yield exchange_line("question", "↳", view.turn.answers[-1], Style(facts))
        yield from _answer(view, view.turn, column)
    yield from _lines("unsent", _("Not sent"), view.unsent, facts)
    if view.unsent_cause:
        yield note("error", view.unsent_cause)
    elif view.unsent:
        yield note("warning", _("The server stopped before it came to this."))
    yield from _lines("waiting", _("Waiting"), view.waiting, facts)


def _answer(view: ThreadView, turn: Turn, column: Column) -> Iterator[str]:
    if turn.status == "answered":
        yield from _reply(view, turn, column)
    elif view.running and view.is_latest:
        streamed = view.streamed if turn.status == "open" else ""
        yield exchange_line("reply live", _("Agent"), streamed, Style(column.watch))
    elif view.problem:
        yield note("error", view.problem)
        yield note("info", _done_before_failing(view.steps))
        if view.due_nodes and view.is_latest and turn.revision.startswith(OWN_REVISION):
            again = _(
                "Retry runs {node} from its start. Stop does not undo a tool's call, which"
                " may still finish.",
                node=", ".join(view.due_nodes),
            )
            yield note("warning", again)
    elif turn.status == "paused":
        if reply := reply_of(view.steps):
            yield exchange_line("reply", _("Agent"), reply.text, Style(column.watch))
        yield _pause(view)
    elif turn.status == "open":
        yield note("warning", _("This turn is unfinished: it was cut off before its answer."))


def _reply(view: ThreadView, turn: Turn, column: Column) -> Iterator[str]:
    reply = reply_of(view.steps)
    if reply is None:
        yield note("info", _("The turn ended with no message from the assistant."))
        return
    yield exchange_line("reply", _("Agent"), reply.text, Style(column.watch))
    rejected = ", ".join(view.rejected)
    if rejected:
        yield text("why", _("Rejected, and so not run: {calls}", calls=rejected), "div")
    # A rejected call is reason enough for "I don't know", unless messages were withheld too.
    if view.withheld and (view.withheld.needed or not rejected):
        yield text("why", _why_unanswered(view.withheld, turn, column), "div")


def _pause(view: ThreadView) -> str:
    node = ", ".join(map(node_name, view.due_nodes))
    calls = written_calls(view.interrupts)
    if calls and view.is_paused:
        said = _("{node} waits for you to approve or reject: {calls}", node=node, calls=calls)
        return note("warning", said)
    if calls:
        return note("info", _("Nobody approved this, so it was not run: {calls}", calls=calls))
    if not view.interrupts:
        return note("warning", _("The graph paused before {node}.", node=node))
    question = "".join(map(value_text, view.interrupts))[:_MAX_QUESTION_CHARS]
    return note("warning", _("{node} asks: {question}", node=node, question=question))


def _why_unanswered(withheld: Withheld, turn: Turn, column: Column) -> str:
    if withheld.needed:
        quoted = _quote(withheld.needed)
        if withheld.is_guess:
            return _(
                "This may or may not be forgetting: the offline rules could only guess a name from"
                " {messages}, which was not sent.",
                messages=quoted,
            )
        if withheld.was_emptied:
            return _("Lost in the restart: {messages}", messages=quoted)
        if withheld.has_summary:
            return _("Sent only as a summary, if at all: {messages}", messages=quoted)
        return _("Not sent to the model: {messages}", messages=quoted)
    if not withheld.is_complete:
        return _(
            "No offline rule finds an answer in all that is stored. What another program removed"
            " earlier is unknown."
        )
    if column.may_use_store:
        return _(
            "The model gets from the Store only what a hook sends it. The offline rules found no"
            " answer in that or in this thread."
        )
    if withheld.lacked_any:
        return _(
            "Not forgetting: no offline rule finds an answer, even when given the messages that"
            " were not sent."
        )
    if turn.number == 1:
        return _("This thread holds no earlier message, and the offline rules found no answer.")
    return _("Not forgetting: the whole thread was sent, and no offline rule found an answer.")


def _quote(texts: Sequence[str]) -> str:
    """Quote the start of the first few texts, and count the rest."""
    quotes = []
    for start in texts[:_QUOTED_LINES]:
        if len(start) > _QUOTED_CHARS:
            start = start[:_QUOTED_CHARS] + "…"
        quotes.append(_("“{text}”", text=start))
    quoted = ", ".join(quotes)
    if len(texts) > _QUOTED_LINES:
        quoted += " " + ngettext("and {n} more", "and {n} more", len(texts) - _QUOTED_LINES)
    return quoted


def _done_before_failing(steps: Sequence[Step]) -> str:
    counts = Counter(
        step_name(step)
        for step in steps
        for change in changes(step.before, step.after)
        if change.kind in ("removed", "edited")
    )
    done = [
        ngettext(
            "{node} had already removed or edited {n} message.",
            "{node} had already removed or edited {n} messages.",
            count,
            node=node,
        )
        for node, count in counts.items()
    ]
    if not done:
        done = [_("It removed no stored message.")]
    return " ".join([_("The turn did not finish."), *done])


def _lines(classes: str, label: str, turns: Sequence[Turn], facts: Sequence[str]) -> Iterator[str]:
    """List the first few turns' messages, and fold the rest away."""
    lines = [
        exchange_line(f"question {classes}", label, turn.text, Style(facts))
        for turn in turns[:_MAX_LINES]
    ]
    yield from lines[:_LISTED_LINES]
    more = len(turns) - _LISTED_LINES
    if more > 0:
        summary = text("dim", ngettext("{n} more message", "{n} more messages", more), "summary")
        yield tag("details", "", summary, lines[_LISTED_LINES:])
