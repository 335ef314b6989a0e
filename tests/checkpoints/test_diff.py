from hypothesis import given
from hypothesis import strategies as st

from threadglass.agent.checkpoints.diff import align, changes
from threadglass.agent.checkpoints.snapshots import extended, rewritten
from threadglass.agent.middleware.values import Message

messages = st.builds(Message, st.sampled_from("abcdefgh"), st.just("user"), st.sampled_from("xy"))
lists = st.lists(messages, unique_by=lambda message: message.id).map(tuple)
careless = st.lists(
    st.builds(Message, st.sampled_from(["", "", "a", "b"]), st.just("user"), st.sampled_from("xy"))
)


@given(lists, lists)
def test_alignment_accounts_for_every_message_once(before, after):
    rows = align(before, after)
    assert tuple(row.after for row in rows if row.after) == after
    assert sorted((row.before for row in rows if row.before), key=before.index) == list(before)
    old, new = ({message.id: message for message in side} for side in (before, after))
    assert len(rows) == len(old | new)
    for row in rows:
        was, now = old.get(row.message.id), new.get(row.message.id)
        both = "kept" if was == now else "edited"
        assert row.kind == ("added" if not was else "removed" if not now else both)


@given(lists, lists, st.integers(0, 8))
def test_changes_are_the_rows_that_were_not_kept(before, after, cut):
    for old in (before, after[:cut]):
        assert changes(old, after) == [row for row in align(old, after) if row.kind != "kept"]


@given(careless, careless, careless)
def test_missing_and_repeated_ids_become_unique(first, second, third):
    earlier = extended(extended((), first), second)
    for result, source in ((earlier, first + second), (rewritten(earlier, third), third)):
        assert [message.text for message in result] == [message.text for message in source]
        assert len({message.id for message in result} - {""}) == len(source)


def test_a_summary_follows_what_it_replaced():
    one, two, three, summary = (Message(name, "user", name) for name in "123s")
    rows = align((one, two, three), (summary, three))
    assert [row.kind for row in rows] == ["removed", "removed", "added", "kept"]
