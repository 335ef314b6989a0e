"""Lessons on where memory comes from."""

from agent.workbench.outcome import Outcome

from ..language import _, ngettext
from .lesson import NO, Lesson, Reveal, about_user, answer, is_yes, stored_counts, yes_or_no


def memory_lessons() -> list[Lesson]:
    return [
        Lesson(
            "no-memory",
            _(
                "A model remembers nothing between calls: it knows only what the request holds."
                " This agent has no checkpointer, so each request holds one message."
            ),
            _("Anna gives her name, then asks for it. Will the agent know?"),
            yes_or_no(),
            _no_memory,
            _("Memory is a list of messages that somebody has to store and send again."),
            expected=NO,
        ),
        Lesson(
            "checkpointer",
            _(
                "A checkpointer saves the agent's state after every step, under a thread_id. The"
                " next call with that id loads the messages and adds the new one to them."
            ),
            _("How many messages are stored after Anna's first two lines?"),
            ("1", "2", "4"),
            _checkpointer,
            _("You send one new message. The checkpointer supplies the rest."),
            expected=2,
        ),
        Lesson(
            "isolation",
            _(
                "One agent and one database serve everybody. Anna writes to anna-1, and Boris to"
                " boris-1."
            ),
            _("Boris asks for his name. Will he be told Anna's?"),
            yes_or_no(),
            _isolation,
            _("The thread_id is all that keeps conversations apart."),
            expected=NO,
        ),
        Lesson(
            "new-thread",
            _("The same Anna opens a second conversation, anna-2, with the same agent."),
            _("Will the agent know her on anna-2?"),
            yes_or_no(),
            _new_thread,
            _(
                "A checkpointer remembers a thread, not a person. Memory across threads is another"
                " mechanism: LangGraph's Store."
            ),
            expected=NO,
        ),
        Lesson(
            "restart",
            _(
                "Anna's thread is in an InMemorySaver, and Boris's in a database. Both give their"
                " names. The next step is a restart: it drops the savers and opens them again."
            ),
            _("Whose name survives the restart?"),
            (_("Both"), _("Only Anna's"), _("Only Boris's"), _("Neither")),
            _restart,
            _(
                "The two agents differ by one argument, checkpointer. For Postgres, pass a"
                " PostgresSaver there and change nothing else."
            ),
            expected=2,
        ),
    ]


def own_history_lesson() -> Lesson:
    return Lesson(
        "own-history",
        _(
            "With OpenAI's previous_response_id, the provider keeps the history and you send only"
            " a pointer to it. A thread_id looks alike, but never leaves your side. Open “Sent to"
            " model” to see what does."
        ),
        _("What is the model sent in the third turn?"),
        (_("The thread_id and the question"), _("The whole history")),
        _own_history,
        _("Here the history is yours to read, cut, summarize and take to another provider."),
        expected=1,
    )


def _no_memory(anna: Outcome) -> Reveal:
    knows = anna.answered_with(anna.facts[0])
    return Reveal(is_yes(knows), [answer(anna), _last_request(anna)])


def _checkpointer(anna: Outcome) -> Reveal:
    count = anna.stored[:2][-1]
    return Reveal(
        {1: 0, 2: 1, 4: 2}.get(count), [stored_counts(anna), answer(anna, 1), answer(anna)]
    )


def _isolation(anna: Outcome, boris: Outcome) -> Reveal:
    leaked = boris.answered_with(anna.facts[0])
    return Reveal(is_yes(leaked), _answers(boris, anna))


def _new_thread(first: Outcome, second: Outcome) -> Reveal:
    known = second.answered_with(second.facts[0])
    return Reveal(is_yes(known), _answers(first, second))


def _restart(anna: Outcome, boris: Outcome) -> Reveal:
    lost = [not user.last_sent(user.facts[0]) for user in (anna, boris)]
    return Reveal(2 * lost[0] + lost[1], _answers(anna, boris))


def _own_history(anna: Outcome) -> Reveal:
    sent = anna.calls[-1].sent if anna.calls else ()
    is_whole = any(message.text == anna.turns[0].text for message in sent)
    return Reveal(1 if is_whole else None, [_last_request(anna)])


def _answers(*users: Outcome) -> list[str]:
    return [about_user(who, answer(who)) for who in users]


def _last_request(who: Outcome) -> str:
    sent = [m for call in who.calls[-1:] for m in call.sent if m.role != "system"]
    return ngettext(
        "The last request held the system prompt and {n} message.",
        "The last request held the system prompt and {n} messages.",
        len(sent),
    )
