"""The example in each public class's docstring, run as it is written."""

import inspect
import re
import textwrap

import pytest

import threadglass.agent
from threadglass.agent import DEMO_TOOLS, OfflineChatModel

PUBLIC = [getattr(threadglass.agent, name) for name in threadglass.agent.__all__]
CHAT = [("user", "My name is Anna."), ("assistant", "Noted."), ("user", "What is my name?")]


@pytest.mark.parametrize("public_class", [value for value in PUBLIC if inspect.isclass(value)])
def test_the_example_runs(public_class, tmp_path, monkeypatch):
    """An example asserts its own results, or defines `build_agent`, whose agent must answer."""
    monkeypatch.chdir(tmp_path)
    found = re.search(r"Example:\s+```python\n(.*?)```", public_class.__doc__, re.DOTALL)
    example = textwrap.dedent(found[1])
    assert f"{public_class.__name__}(" in example

    names = {public_class.__name__: public_class}
    exec(example, names)

    if "build_agent" in names:
        agent = names["build_agent"](OfflineChatModel(), DEMO_TOOLS)
        state = agent.invoke({"messages": CHAT}, {"configurable": {"thread_id": "anna"}})
        assert state["messages"][-1].text == "Your name is Anna."
    else:
        assert "assert " in example
