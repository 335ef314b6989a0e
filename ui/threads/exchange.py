"""A turn's question and answer, and the messages that have not become turns."""

from collections import Counter
from collections.abc import Iterator, Sequence

from threadglass.agent.approvals import written_calls
from threadglass.agent.checkpoints.diff import changes
from threadglass.agent.problems import Problem
from threadglass.agent.user_agent.loading import OWN_REVISION
from threadglass.agent.values import Step
from threadglass.agent.workspace.columns.view import ThreadView
from threadglass.agent.workspace.columns.withheld import Withheld
from threadglass.agent.workspace.database.ledger import Turn
from threadglass.agent.workspace.turns.turns import reply_of

from ..language import _, ngettext
from ..markup import note, tag, text
from ..messages import prose
from ..steps import node_name, step_name, value_text

_LISTED_LINES = 5
_QUOTED_LINES = 2
_QUOTED_CHARS = 50


def exchange(view: ThreadView, facts: Sequence[str]) -> Iterator[str]:
    if view.turn:
        yield _line("question", view.turn.speaker or _("user"), view.turn.text, facts)
        yield from _answer(view, view.turn, facts)
    # One without a problem is waiting in another process, if the thread still runs.
    waiting = [m.text for m in view.unsent if m.text and view.running and not m.problem]
    if held := [m for m in view.unsent if m.problem or not view.running]:
        yield from _lines("unsent", _("Not sent"), [m.text for m in held if m.text], facts)
        if cause := held[-1].problem:
            yield note("error", Problem.from_data(cause))
        else:
            yield note("warning", _("The server stopped before it came to this."))
    waiting += [job.request.text for job in view.jobs if job.turn is None and job.request.text]
    yield from _lines("waiting", _("Waiting"), waiting, facts)


def _answer(view: ThreadView, turn: Turn, facts: Sequence[str]) -> Iterator[str]:
    if turn.status == "answered" and (reply := reply_of(view.steps)):
        yield _line("reply", _("Agent"), reply.text, facts)
        if calls := ", ".join(view.rejected):
            yield text("why", _("Rejected, and so not run: {calls}", calls=calls), "div")
        if view.withheld and (view.withheld.texts or not calls):
            yield text("why", _why_unanswered(view.withheld, turn), "div")
    elif turn.status == "answered":
        yield note("info", _("The turn ended with no message from the assistant."))
    elif view.running and view.is_latest:
        streaming = next((job.reply for job in view.jobs if job.turn == turn.number), "")
        yield _line("reply live", _("Agent"), streaming, facts)
    elif view.problem:
        yield note("error", view.problem)
        yield note("info", _done_before_failing(view.steps))
        due = ", ".join(node for step in view.steps[-1:] for node in step.next_nodes)
        if due and view.is_latest and turn.revision.startswith(OWN_REVISION):
            again = _(
                "Retry runs {node} from its start. Stop does not undo a tool's call, which"
                " may still finish.",
                node=due,
            )
            yield note("warning", again)
    elif turn.status == "paused":
        yield _pause(view)
    elif turn.status == "open":
        yield note("warning", _("This turn is unfinished: it was cut off before its answer."))


def _pause(view: ThreadView) -> str:
    node = ", ".join(node_name(n) for step in view.steps[-1:] for n in step.next_nodes)
    calls, asked = written_calls(view.interrupts), "".join(map(value_text, view.interrupts))[:2_000]
    if calls and view.is_paused:
        said = _("{node} waits for you to approve or reject: {calls}", node=node, calls=calls)
        return note("warning", said)
    if calls:
        return note("info", _("Nobody approved this, so it was not run: {calls}", calls=calls))
    if not view.interrupts:
        return note("warning", _("The graph paused before {node}.", node=node))
    return note("warning", _("{node} asks: {question}", node=node, question=asked))


def _why_unanswered(withheld: Withheld, turn: Turn) -> str:
    if texts := withheld.texts:
        starts = (t[:_QUOTED_CHARS] + "…" * (len(t) > _QUOTED_CHARS) for t in texts[:_QUOTED_LINES])
        quoted = ", ".join(_("“{text}”", text=start) for start in starts)
        if (more := len(texts) - _QUOTED_LINES) > 0:
            quoted += " " + ngettext("and {n} more", "and {n} more", more)
        if withheld.has_summary:
            return _("Sent only as a summary, if at all: {messages}", messages=quoted)
        return _("Not sent to the model: {messages}", messages=quoted)
    if withheld.was_emptied:
        return _("Not sent to the model: all that was said before the restart.")
    if not withheld.is_complete:
        return _("All that is stored was sent. What another program removed earlier is unknown.")
    if turn.number == 1:
        return _("This thread holds no earlier message, and the offline rules found no answer.")
    return _("Not forgetting: the whole thread was sent, and no offline rule found an answer.")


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
    return " ".join(
        [_("The turn did not finish."), *(done or [_("It removed no stored message.")])]
    )


def _lines(classes: str, label: str, said: Sequence[str], facts: Sequence[str]) -> Iterator[str]:
    lines = [_line(f"question {classes}", label, content, facts) for content in said[:100]]
    yield from lines[:_LISTED_LINES]
    if (more := len(said) - _LISTED_LINES) > 0:
        summary = text("dim", ngettext("{n} more message", "{n} more messages", more), "summary")
        yield tag("details", "", summary, lines[_LISTED_LINES:])


def _line(classes: str, who: str, content: str, facts: Sequence[str]) -> str:
    return tag("div", classes, text("who", who), prose(content, facts, 400))
