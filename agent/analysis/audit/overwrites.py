"""The values that a thread took out of the Store, and whether their user then needed them."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

from ...checkpoints.reader import History, branch
from ...values import Step, StoreWrite
from ..reasons import Place
from ..requests import answers_of
from ..search import Search
from ..store import erasures, place_of_write, writes_of_user
from .needs import Absence, Dialogue, Suspect
from .statements import Spotter, Statement, stated_in_item

# A question about an overwritten item is looked for in this many of the user's later threads.
_MOST_LATER_THREADS = 20


def overwritten(
    history: History, thread: str, steps: Sequence[Step], spotter: Spotter
) -> list[Suspect]:
    """Return the values that these steps took out of an item, other than by updating them."""
    writes = [write for step in steps for write in step.store_writes + step.unfinished_store_writes]
    statements = {each.text: each for write in writes for each in _not_updated(write)}
    if not statements:
        return []
    user, search = writes_of_user(history, thread), Search(statements.keys())
    held_now = search.in_indexed(user.current)
    suspects = []
    for fact, write in erasures(search, writes).items():
        if place := place_of_write(history, write, steps):
            # To delete an item is deliberate, and a value may only have moved to another item.
            is_harm = write.after is not None and fact not in held_now
            suspects.append(_suspect(statements[fact], place, is_harm))
    if suspects:
        # The threads are in the order of their last write.
        start = min(suspect.checkpoint for suspect in suspects)
        at = bisect_left(user.threads, start, key=lambda name: history.head(name) or "")
        for later in user.threads[at : at + _MOST_LATER_THREADS]:
            _add_needs(suspects, branch(history.steps(later)), spotter)
    return suspects


def _not_updated(write: StoreWrite) -> list[Statement]:
    """Return an item's old values, without those that a new value of the same thing replaces."""
    old = stated_in_item(write.before)
    new = stated_in_item(write.after) if old else []
    kept = {statement.fact.key for statement in old}
    updated = {(each.noun, each.value.is_name) for each in new if each.fact.key not in kept}
    return [each for each in old if (each.noun, each.value.is_name) not in updated]


def _suspect(statement: Statement, place: Place, is_harm: bool) -> Suspect:
    # A Store is there for what the user said.
    absence = Absence(replace(statement, role="user"), place.turn)
    return Suspect(absence, place.checkpoint, lambda: (place, "store_overwritten"), is_harm)


def _add_needs(suspects: list[Suspect], line: Sequence[Step], spotter: Spotter) -> None:
    """Raise each value's need to what one of the user's threads shows after the overwrite."""
    earlier = [each for each in suspects if line and each.checkpoint <= line[-1].checkpoint]
    absences = []
    for suspect in earlier:
        turn = next(step.turn for step in line if step.checkpoint >= suspect.checkpoint)
        absences.append(Absence(suspect.statement, turn))
    needs = Dialogue(spotter, line, answers_of(line)).needs(absences)
    for suspect, need in zip(earlier, needs, strict=True):
        suspect.need = max(suspect.need, need)
