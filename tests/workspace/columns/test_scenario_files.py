import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadglass.agent.problems import Problem
from threadglass.agent.workspace.scenarios.files import (
    MAX_BYTES,
    Scenario,
    User,
    built_in,
    built_in_names,
    read_scenario,
    write_scenario,
)

USER = '[[users]]\nname = "Анна"\nthread = "anna-1"\n'
FILE = USER + 'policy = "trim"\nlines = ["Меня зовут Анна.", "Как меня зовут?"]\n'


@pytest.mark.parametrize("language", ["en", "ru"])
def test_every_built_in_scenario_survives_saving(language):
    scenarios = [built_in(name, language) for name in built_in_names()]
    assert len(scenarios) > 10
    assert [read_scenario(write_scenario(one).encode()) for one in scenarios] == scenarios


@given(st.lists(st.text(st.sampled_from("\"'\\\n\r\t\0\x1a\x7f\ufeff#[]=aя🙂 "))))
def test_any_lines_survive_saving(lines):
    scenario = Scenario(users=[User(name="A", thread="a", lines=lines)])
    assert read_scenario(write_scenario(scenario).encode()) == scenario


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1251"])
def test_a_file_as_windows_saves_it(encoding):
    (user,) = read_scenario(FILE.replace("\n", "\r\n").encode(encoding)).users
    assert (user.name, user.policy, user.memory) == ("Анна", "trim:messages=6", "sqlite")
    assert user.lines == ["Меня зовут Анна.", "Как меня зовут?"]


def test_a_missing_translation_falls_back_to_the_one_given():
    content = f'title = {{ en = "Names", ru = "Имена" }}\n{USER}lines.en = ["Hi"]'.encode()
    scenario = read_scenario(content, "ru")
    assert (scenario.title, scenario.users[0].lines) == ("Имена", ["Hi"])


FAULTS = {
    "": "Field users: It is missing.",
    USER + "lines = [Hello]": "Line 4 is not valid TOML: Invalid value.",
    USER + 'lines = ["Hello"\n': "Line 4 is not valid TOML: Unclosed array.",
    USER + 'lines = "Hello"': "Field users[1].lines: It must be a list.",
    USER + "watch = [1042]": "Field users[1].watch[1]: It must be text in quotes.",
    USER.replace("thread", "tread"): "Field users[1].tread: There is no such field.",
    USER.replace("[[users]]", "[users]"): "Field users: It must be a list.",
    USER.replace("anna-1", ""): "Field users[1].thread: A thread id cannot be empty.",
    USER + 'memory = "redis"': (
        "Field users[1].memory: It must be one of: 'none', 'memory', 'sqlite'."
    ),
    USER * 2 + 'memory = "none"': "Field users: Users on one thread must have the same memory.",
    USER * 2 + 'policy = "trim:messages=0"': (
        "Field users[2].policy: The option messages of trim must be a whole number from 1, not “0”."
    ),
    USER + 'policy = "own.py:trim"': (
        "Field users[1].policy: A Python file can be a policy only when you name it in local mode."
    ),
    USER * 7: "Field users: It is over the limit of 6.",
    "format = 2\nnovelty = 1\n" + USER: "Field format: It must be one of: 1.",
    "context_window = 0\n" + USER: "Field context_window: It must be a whole number from 1.",
    "context_window = " + "9" * 5_000: "The file holds a number that is too long.",
    "users = " + "[" * 5_000: "The file is nested too deeply.",
    "#" * (MAX_BYTES + 1): "A scenario file can have at most 2000000 bytes.",
}


@pytest.mark.parametrize("content", FAULTS, ids=range(len(FAULTS)))
def test_a_fault_gives_its_line_or_field_and_its_cause(content, monkeypatch):
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")
    with pytest.raises(Problem) as fault:
        read_scenario(content.encode())
    assert str(fault.value) == FAULTS[content]


def test_a_guessed_code_page_is_told():
    text, told = '[[users]]\nname = "Анна"\nthread = "a"\nlines = ["Меня зовут Анна."]', []
    for encoding in ("utf-8", "cp1251"):
        assert read_scenario(text.encode(encoding), tell=told.append).users[0].name == "Анна"
    assert list(map(str, told)) == [
        "The file is not UTF-8, and was read as Windows-1251, which is a guess."
        " Does “зовут” look wrong? Save the file as UTF-8."
    ]
