import base64
import json
import zlib

import pytest

from tests.workspace.turns.chat import KEY, new_visitor, said, say
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns import layout, playback
from threadglass.agent.workspace.columns.as_scenario import conversation_as_scenario
from threadglass.agent.workspace.columns.links import decode_link, encode_link
from threadglass.agent.workspace.columns.workbench import (
    Workbench,
    load_workbench,
)
from threadglass.agent.workspace.scenarios.files import built_in_names

# People keep links in their slides. Never replace this one.
PINNED = (
    "eNpVjlFqwzAMhu-i1zkQtzCKoScpZbiJl4nFUrBsuq0EdoSxk-xlj7tDdqPJo1CCXqRf_N__X-CRU_QZnDUgXFIXwE"
    "FOGBtOjZQYfcK3AAZGT0PxQ32novfEghmZwG0NdEw5vOSHM1LPZ4Vtdm3bVn0skQTc4QLkYzUvH8uPzpci8lMKvlfN"
    "E_nG_kNH7F6vDVwMIpoo-3t9ccIBNU2pMrEWPmyMPc7mBv5cvn_f1-CTumRNnpBc5udAsrda8VT6IeS6tnfr0J26Yo"
    "icquu63GrY-Tj_AXKSbcs"
)


def unpacked(token):
    return json.loads(zlib.decompress(base64.urlsafe_b64decode(token + "==")))


def packed(content):
    return base64.urlsafe_b64encode(zlib.compress(json.dumps(content).encode())).decode()


def without_keys(workbench):
    return workbench.model_dump(exclude={"columns": {"__all__": {"key"}}})


def test_a_link_of_format_1_still_opens(sqlite_workspace):
    workbench, selections = decode_link(PINNED)
    assert [
        (column.name, column.thread, column.policy, column.memory) for column in workbench.columns
    ] == [
        ("Анна", "anna-1", "trim:messages=6", "sqlite"),
        ("Вера", "boris-1", "pin:tokens=100,budget=1000+trim:messages=8", "memory"),
    ]
    assert (workbench.language, list(selections.values())) == ("ru", [(2, 1), (None, None)])
    layout.lay_out(sqlite_workspace, workbench)
    playback.play_to(sqlite_workspace, workbench.position, ModelChoice())
    assert said(sqlite_workspace) == ["Меня зовут Анна.", "Мой заказ 1042.", "Я живу в Казани."]


def test_another_language_translates_all_but_a_chosen_name():
    anna, vera = decode_link(PINNED, "en")[0].columns
    assert (anna.name, anna.lines[0], vera.name) == ("Anna", "My name is Anna.", "Вера")


def test_every_scenario_can_be_shared():
    for name in built_in_names():
        workbench = Workbench.named(name, "en")
        workbench.position = len(workbench.rounds)
        assert without_keys(decode_link(encode_link(workbench, {}))[0]) == without_keys(workbench)


def test_a_link_holds_no_key_workspace_id_or_typed_text(sqlite_host):
    visitor = new_visitor()
    layout.lay_out(visitor.home, Workbench.named("trim", "en"))
    say(visitor.home, "I live in Zanzibar.", model=ModelChoice(api_key=KEY))
    workbench = load_workbench(visitor.home)
    workbench.columns[0].watch = ["Zanzibar"]
    loaded = Workbench.of(conversation_as_scenario(visitor.home, workbench), "en")
    loaded.title = "Zanzibar"
    assert loaded.columns[0].lines == ["I live in Zanzibar."]
    for shared in (workbench, loaded):
        content = json.dumps(unpacked(encode_link(shared, {})))
        assert "anna-1" in content
        assert [secret for secret in ("Zanzibar", KEY, visitor.id) if secret in content] == []


def test_a_cut_or_mistyped_link_is_called_damaged():
    cut = [PINNED[:end] for end in range(len(PINNED))]
    mistyped = [PINNED[:at] + "я" + PINNED[at + 1 :] for at in (0, 50)]
    swapped = [PINNED[:at] + PINNED[at + 1] + PINNED[at] + PINNED[at + 2 :] for at in (20, 90)]
    for token in (*cut, *mistyped, *swapped, packed([]), packed("x" * 10_000_000)):
        with pytest.raises(Problem, match="This link is damaged"):
            decode_link(token)


@pytest.mark.parametrize(
    ("link", "shared"),
    [
        ({}, {"policy": "own.py:trim"}),
        ({}, {"base_url": "http://127.0.0.1/v1"}),
        ({"base_url": "http://127.0.0.1/v1"}, {}),
        ({"source": "../library/trim"}, {}),
        ({"context_window": 0}, {}),
        ({}, {"origin": 5}),
        ({}, {"thread": "lessons\x1fanna-1"}),
    ],
)
def test_a_link_cannot_name_a_file_or_an_address_even_in_local_mode(link, shared, monkeypatch):
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")
    content = unpacked(PINNED)
    assert decode_link(packed(content))
    content["columns"][0] |= shared
    with pytest.raises(Problem, match="This link is damaged"):
        decode_link(packed(content | link))


def test_a_python_file_is_not_put_in_a_link():
    workbench = Workbench.named("trim", "en")
    workbench.columns[0].policy = "pin+own.py:trim"
    with pytest.raises(Problem, match="cannot name a Python file"):
        encode_link(workbench, {})


def test_a_link_carries_the_open_tab():
    workbench = Workbench.named("trim", "en")
    _, selections = decode_link(
        encode_link(workbench, {workbench.columns[0].key: (4, 1, "returned")})
    )
    assert list(selections.values()) == [(4, 1, "returned")]
