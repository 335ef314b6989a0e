"""The values that a thread took out of the Store, and whether their user then needed them."""

from bisect import bisect_left
from collections.abc import Sequence

from ...checkpoints.reader import History, branch
from ...values import Step, StoreWrite
from ..reasons import Place
from ..requests import answers_of
from ..search import Search
from ..store import erasures, place_of_write, writes_of_user
from .needs import Absence, Dialogue, Suspect
from .statements import Spotter, Statement, arrivals, stated_in_item
from .wording import asks_to_forget, is_correction

# A question about an overwritten item is looked for in this many of the user's later threads.
_MOST_LATER_THREADS = 20


def overwritten(
    history: History, thread: str, steps: Sequence[Step], spotter: Spotter
) -> list[Suspect]:
    """Return the values that these steps took out of an item, other than by updating them."""
    writes = [write for step in steps for write in step.store_writes + step.unfinished_store_writes]
    if not any(write.before for write in writes):
        return []
    user = writes_of_user(history, thread)
    statements: dict[str, Statement] = {}
    updated: set[str] = set()
    inputs = {step.turn: m.text for step, m in arrivals(steps) if m.role == "user"}
    said = {w.id: inputs.get(step.turn, "") for step in steps for w in step.store_writes}
    for write in writes:
        old = stated_in_item(write.before)
        statements.update((statement.text, statement) for statement in old)
        updated.difference_update(statement.text for statement in old)
        updated.update(_updated(old, write, said.get(write.id, "")))
    search = Search(each.fact for each in statements.values())
    held_now = search.in_indexed(user.current)

    by_author: dict[str, list[Suspect]] = {}
    for fact, write in erasures(search, writes).items():
        author = user.other_authors.get(write.id, thread)
        # One user's new value is no update of another user's.
        if author == thread and (fact in updated or asks_to_forget(said.get(write.id, ""))):
            continue
        if place := place_of_write(history, write, steps):
            # To delete an item is deliberate, and a value may only have moved to another item.
            is_harm = write.after is not None and fact not in held_now and fact not in updated
            absence = Absence(statements[fact], place.turn, has_rivals=author == thread)
            by_author.setdefault(author, []).append(_suspect(absence, place, is_harm))
    for author, suspects in by_author.items():
        start = min(suspect.checkpoint for suspect in suspects)
        threads = history.threads_of_user(author)  # They are in the order of their last write.
        at = bisect_left(threads, start, key=lambda name: history.head(name) or "")
        for later in threads[at : at + _MOST_LATER_THREADS]:
            _add_needs(suspects, branch(history.steps(later)), spotter)
    return [suspect for suspects in by_author.values() for suspect in suspects]


def _updated(old: list[Statement], write: StoreWrite, said: str) -> list[str]:
    """Return those of an item's old values that a new value of the same thing replaces."""
    after = stated_in_item(write.after) if old else []
    old_keys, new_keys = ({each.fact.key for each in side} for side in (old, after))
    gone = [each for each in old if each.fact.key not in new_keys]
    new = [each for each in after if each.fact.key not in old_keys]
    if len(gone) == 1 and new and is_correction(said):
        return [gone[0].text]  # The item may word the new value differently.
    things = {each.thing for each in new}
    return [each.text for each in gone if each.thing in things]


def _suspect(absence: Absence, place: Place, is_harm: bool) -> Suspect:
    return Suspect(absence, place.checkpoint, lambda: (place, "store_overwritten"), is_harm)


def _add_needs(suspects: list[Suspect], line: Sequence[Step], spotter: Spotter) -> None:
    """Raise each value's need to what one of the user's threads shows after the overwrite."""
    earlier = [each for each in suspects if line and each.checkpoint <= line[-1].checkpoint]
    absences = []
    for suspect in earlier:
        turn = next(step.turn for step in line if step.checkpoint >= suspect.checkpoint)
        absences.append(suspect.absence._replace(first_turn=turn))
    signs = Dialogue(spotter, line, answers_of(line)).needs(absences)
    for suspect, sign in zip(earlier, signs, strict=True):
        suspect.need = max(suspect.need, sign.need)
