"""Who changed what the previous call had sent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...middleware.values import Message
from ...values import ModelCall, Step
from ..authors import is_merged
from ..requests import SUMMARY_EVENT
from .bars import Break
from .edits import Edit, Edits
from .pieces import Piece, PreviousCall

_SELECTORS = {"recall": "RecallMiddleware", "pin": "PinFactsMiddleware"}


@dataclass(frozen=True, slots=True)
class Difference:
    """A call that repeats only the first `shared` pieces of the previous call."""

    call: ModelCall
    step: Step
    pieces: Sequence[Piece]
    shared: int
    previous: PreviousCall

    def blame(self, edits: Edits, subgraph: str) -> Break | None:
        """Return who made it, or `None` if the call only starts afresh.

        `subgraph` is the namespace of the steps that `edits` has seen.
        """
        call, step, previous = self.call, self.step, self.previous
        is_answer = call.purpose == "reply" and bool(step.before or step.after)
        is_next_answer = is_answer and previous.step_number < edits.step_number
        if not (is_next_answer or self._has_previous_reply()):
            return None

        found = self.laid_to_caller()
        if found.position is not None:
            for edit in self._suspects(edits):
                if edit and edit.step_number >= previous.step_number:
                    return found._replace(node=edit.node)

        # No step changed the state, so the change was made on the way to the model.
        middleware = self._wrapper()
        if call.subgraph != subgraph:
            if not self._has_previous_reply():
                return None  # A subagent was given a new task.
            inner = call.subgraph.removeprefix(subgraph).lstrip("|")
            caller = inner.partition("|")[0].partition(":")[0]
            return found._replace(node=caller, middleware=middleware, is_inside_subgraph=True)
        if is_merged(step) and not middleware:
            return found._replace(node=None)
        return found._replace(middleware=middleware or self._selector())

    def laid_to_caller(self) -> Break:
        position = self.shared - 1 if self.shared else None
        return Break(self.call.node, position, self.previous.bar.place)

    @property
    def _old(self) -> Piece:
        return self.previous.pieces[self.shared]

    @property
    def _new_message(self) -> Message | None:
        return self.call.sent[self.shared - 1] if 0 < self.shared < len(self.pieces) else None

    @property
    def _is_in_prompt(self) -> bool:
        """Whether the definitions or a system message differ."""
        new = self._new_message
        return self._old.part in ("tools", "system") or bool(new and new.role == "system")

    def _has_previous_reply(self) -> bool:
        """Return whether the call goes on with the conversation of the previous one."""
        reply_id = self.previous.reply_id
        return bool(reply_id) and any(piece.id == reply_id for piece in reversed(self.pieces))

    def _suspects(self, edits: Edits) -> Iterator[Edit | None]:
        """Yield the edits that would explain why the messages differ there, the surest first."""
        yield edits.of_message(self._old.id, self._old.digest)
        if message := self._new_message:
            new = self.pieces[self.shared]
            yield edits.of_message(new.id, new.digest)
            if message.role == "system":
                yield from (edit for _, edit in edits.fields_in(message, self.step))
            if self._old.part == new.part == "system" and not new.added:
                return  # The model's node adds the system prompt itself.
        yield edits.of_request()

    def _wrapper(self) -> str | None:
        """Return the middleware that edited the request there, if it left its mark."""
        if self._is_in_prompt:
            return None
        new = self._new_message
        if new and new.is_context_edited and new.id == self._old.id:
            return "ContextEditingMiddleware"
        if any(write.field == SUMMARY_EVENT for write in self.step.returned):
            return "SummarizationMiddleware"
        return None

    def _selector(self) -> str | None:
        """Return `recall` or `pin`, if no other hook changed the messages of either call."""
        is_alone = self.call.is_only_selected and self.previous.is_only_selected
        if is_alone and not self._is_in_prompt:
            return _SELECTORS.get(self.call.selected_by or "")
        return None
