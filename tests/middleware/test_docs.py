"""The examples of `docs/middleware.md`, run from its own text."""

import re
from pathlib import Path

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.middleware.agents import THREAD, Listener, text
from threadglass_middleware import count_tokens

PAGE = (Path(__file__).parents[2] / "docs" / "middleware.md").read_text("utf-8")


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL), ids=len)
def test_an_example_recalls_within_its_limit_and_forgets_what_is_deleted(example):
    with SqliteSaver.from_conn_string(":memory:") as saver:
        names = {"model": (model := Listener()), "tools": [], "checkpointer": saver}
        exec(example, names)
        agent = names["agent"]
        agent.invoke({"messages": [HumanMessage("My dog is Rex.", id="first")]}, THREAD)
        for line in [*["word " * 500] * 10, "Who is my dog?"]:
            agent.invoke({"messages": [("user", line)]}, THREAD)
        assert "> User: My dog is Rex." in text(model.calls[-1])
        assert count_tokens(m for m in model.calls[-1] if m.type != "system") <= 4000

        agent.update_state(THREAD, {"messages": [RemoveMessage(id="first")]})
        agent.invoke({"messages": [("user", "Who is my dog?")]}, THREAD)
        assert "Rex" not in text(model.calls[-1])
