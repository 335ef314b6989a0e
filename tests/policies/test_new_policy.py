"""The example of docs/architecture.md, which claims that a policy is one file."""

import re
from pathlib import Path

from tests.workspace.database.backends import *  # noqa: F403
from tests.workspace.turns.chat import say, stored
from threadglass.agent.compare.choice import sweep
from threadglass.agent.policies.build import PolicyCode
from threadglass.agent.policies.spec import kinds, parse_policy

MANUAL = Path(__file__).parents[2] / "docs" / "architecture.md"


def test_the_manuals_example_is_parsed_swept_exported_and_run(sqlite_workspace, monkeypatch):
    registry, names = kinds(), {"__package__": "threadglass.agent.policies", "__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1], names)
    monkeypatch.setitem(registry, "tool-limit", kinds.__wrapped__()["tool-limit"])

    policy = parse_policy("tool-limit")
    assert str(sweep(policy)[-1]) == "tool-limit:calls=8"
    assert PolicyCode(policy).expressions == ["ToolCallLimitMiddleware(run_limit=2)"]
    say(sqlite_workspace, "Where are orders 1042, 2087 and 3150?", policy="tool-limit")
    results = [message.text for message in stored(sqlite_workspace) if message.role == "tool"]
    assert sum("limit exceeded" in result for result in results) == 1
