"""What a write comes to, once the write that it built on has left the log."""

import pytest

from threadglass.agent.checkpoints.store_log import LoggedWrite, items_of


def write(number, before, after, *, is_edit=True):
    where = {"store": "", "memory": "sqlite", "thread": "t", "namespace": "all", "key": "k"}
    who = {"user_id": "u", "by_column": True, "node": None}
    return LoggedWrite(id=str(number), before=before, after=after, is_edit=is_edit, **where, **who)


@pytest.mark.parametrize(
    ("removed", "edited", "left"),
    [
        ({"anna": 1}, {"anna": 1, "boris": 2}, {"boris": 2}),
        ({"name": "Anna", "age": 9}, {"name": "Boris", "age": 9}, {"name": "Boris"}),
        ({"p": {"a": [1]}}, {"p": {"a": [1, 2], "b": 3}}, {"p": {"a": [2], "b": 3}}),
        ({"t": "I am Anna."}, {"t": "I am Anna.\nI am Boris."}, {"t": "I am Boris."}),
        ({"t": "I am Anna."}, {"t": "I am Anna.I am Boris."}, {"t": "I am Boris."}),
        ({"t": "figs; tea"}, {"t": "figs; plums; tea"}, {"t": "plums;"}),
        ({"t": "i am anna"}, {"t": "i am anna i am boris"}, {"t": "i am boris"}),
        ({"t": "Ann"}, {"t": "Anna"}, {"t": "Anna"}),
        ({"anna": 1}, {"anna": 1}, None),
    ],
)
def test_an_edit_keeps_only_what_it_added(removed, edited, left):
    assert [item.value for item in items_of([write(2, removed, edited)])] == (
        [left] if left else []
    )
    assert items_of([write(1, None, removed), write(2, removed, edited)])[0].value == edited


def test_a_write_that_read_nothing_is_whole_and_overwrites():
    same = write(3, {"city": "Kazan"}, {"city": "Kazan"}, is_edit=False)
    assert items_of([write(1, None, {"name": "Anna"}), same])[0].value == {"city": "Kazan"}
