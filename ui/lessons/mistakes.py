"""Four mistakes to make and mend, and three pitfalls."""

from agent.problems import Problem
from agent.workbench.outcome import Outcome

from ..explanations import reason_text, violation_text
from ..language import _
from .forgetting import fates
from .lesson import (
    NO,
    YES,
    Lesson,
    Reveal,
    about_user,
    answer,
    failure,
    is_yes,
    stored_counts,
    yes_or_no,
)


def mistake_lessons() -> list[Lesson]:
    return [
        Lesson(
            "no-thread-id",
            _("The agent has a checkpointer, but the call passes no thread_id."),
            _("What happens?"),
            (_("It answers, and remembers"), _("It answers, and forgets"), _("An error")),
            _no_thread_id,
            _("The fix: pass a config with a thread_id to every call."),
            expected=2,
            fix={"mistake": None},
            expected_mended=0,
            intends=lambda _who, problem: "thread_id" in str(problem),
        ),
        Lesson(
            "one-thread",
            _("The thread_id is a constant left over from testing, so Boris gets Anna's."),
            _("Boris asks for his order number. Will he be told Anna's?"),
            yes_or_no(),
            _one_thread,
            _("The fix: give every conversation its own thread_id."),
            expected=YES,
            fix={"thread": "boris-1"},
            expected_mended=NO,
        ),
        Lesson(
            "resend",
            _(
                "The client keeps its own list of messages and sends all of it each time, as it"
                " would to a bare model. The checkpointer keeps them too."
            ),
            _("How many messages are stored after three turns?"),
            ("6", "9", "12"),
            _resend,
            _(
                "Plain dicts have no ids, so each is stored as new; messages that keep their ids"
                " would be merged. The fix: send only the new message."
            ),
            expected=2,
            fix={"mistake": None},
            expected_mended=0,
        ),
        Lesson(
            "blind-cut",
            _(
                "This trimmer keeps the last four messages, whatever they are. Anna's first"
                " question makes the agent call a tool twice."
            ),
            _("Would a provider accept the history in the second turn?"),
            yes_or_no(),
            _blind_cut,
            _("The fix: cut only before a user message, so a call and its results go together."),
            expected=NO,
            fix={"mistake": None, "policy": "trim:messages=4"},
            expected_mended=YES,
            intends=_is_rejected_history,
        ),
    ]


def pitfall_lessons() -> list[Lesson]:
    return [
        Lesson(
            "old-checkpoints",
            _("Anna gives her phone number. A few turns later, trimming removes that message."),
            _("Is the number still in the database?"),
            yes_or_no(),
            _old_checkpoints,
            _(
                "Trimming changes only the newest checkpoint: page back to turn 1 and see. To erase"
                " the text, delete the thread and vacuum the file, as Delete in Inspect does."
            ),
            expected=YES,
        ),
        Lesson(
            "long-tool-turn",
            _(
                "A popular trimmer takes the last six messages, then skips to a user message."
                " Thread anna-1 has it. Anna's request takes three rounds of tool calls: seven"
                " messages in one turn."
            ),
            _("What will that trimmer do?"),
            (_("Let the turn finish"), _("Crash")),
            _long_tool_turn,
            _("A trimmer must keep the current turn whole, even over its limit."),
            expected=1,
            intends=lambda _who, problem: "IndexError" in str(problem),
        ),
        Lesson(
            "summarizer-input",
            _(
                "By default, SummarizationMiddleware shows the summarizer only the last 4,000"
                " tokens of what it replaces. Thread anna-1 has that default, anna-2 has no limit,"
                " and both fire at 6,000."
            ),
            _("Anna gives her name first. Will it reach the summary in anna-1?"),
            yes_or_no(),
            _summarizer_input,
            _("Set trim_tokens_to_summarize=None, or keep the trigger below that limit."),
            expected=NO,
        ),
    ]


def _no_thread_id(anna: Outcome) -> Reveal:
    return Reveal(2 if anna.failure else is_yes(anna.last_sent(anna.facts[0])), [answer(anna)])


def _one_thread(anna: Outcome, boris: Outcome) -> Reveal:
    return Reveal(is_yes(boris.answered_with(anna.facts[0])), [about_user(boris, answer(boris))])


def _resend(anna: Outcome) -> Reveal:
    return Reveal({6: 0, 9: 1, 12: 2}.get(anna.stored[-1]), [stored_counts(anna)])


def _is_rejected_history(who: Outcome, problem: Problem) -> bool:
    return bool(who.violations) and "rejected the request" in str(problem)


def _blind_cut(anna: Outcome) -> Reveal:
    broken = [violation_text(violation) for violation in anna.violations[:1]]
    if anna.failure:
        broken.append(failure(anna))
    return Reveal(is_yes(not broken), broken or [_("Every request had a valid history.")])


def _old_checkpoints(anna: Outcome) -> Reveal:
    holding, steps = anna.holding(anna.facts[0])
    held = _(
        "The checkpoints of {holding} steps out of {steps} hold it.", holding=holding, steps=steps
    )
    return Reveal(is_yes(holding > 0), [answer(anna), held])


def _long_tool_turn(naive: Outcome, careful: Outcome) -> Reveal:
    findings = [
        about_user(naive, failure(naive)),
        about_user(careful, f"{failure(careful)} {stored_counts(careful)}"),
    ]
    return Reveal(int(naive.failure is not None), findings)


def _summarizer_input(limited: Outcome, unlimited: Outcome) -> Reveal:
    if limited.first_cut is None:
        return Reveal(None, [_("No summary was written.")])
    reason = limited.trace(limited.facts[0]).reason
    cause = " " + _("The cause: {reason}.", reason=reason_text(reason)) if reason else ""
    findings = [
        about_user(limited, fates(limited) + cause),
        about_user(unlimited, answer(unlimited)),
    ]
    return Reveal(is_yes(not reason), findings)
