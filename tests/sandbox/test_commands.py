"""A pasted script on the command line."""

import json
import runpy

from click.testing import CliRunner

from tests.compare.shop import SHOP_FILE
from threadglass.agent.cli.main import main

SCRIPT = """\
from langchain_nowhere import ChatNowhere
llm = ChatNowhere(api_key="sk-in-the-text")
class Quiet(AgentMiddleware):
    async def abefore_model(self, state, runtime):
        return None
summary = SummarizationMiddleware(llm, trigger=("messages", 8), keep=("messages", 4))
agent = create_agent(llm, middleware=[Quiet(), summary])
raise SystemExit(agent.invoke({"messages": "Hi"}))
"""


def run(tmp_path, *words):
    (tmp_path / "script.py").write_text(SCRIPT)
    return CliRunner().invoke(main, [*map(str, words), "--code", str(tmp_path / "script.py")])


def test_say_tells_what_runs(tmp_path):
    result = run(tmp_path, "say", "--db", tmp_path / "a.db", "--thread", "t", "Hi")
    assert result.exit_code == 0
    assert "line 7 is the chain" in result.stderr


def test_an_exported_policy_sends_what_was_compared(tmp_path):
    export, prompts = tmp_path / "policy.py", tmp_path / "prompts.jsonl"
    options = ["--policy", "code", "--json", "--export", export, "--prompts", prompts]
    result = run(tmp_path, "compare", SHOP_FILE, *options)
    assert json.loads(result.stdout)["summary_calls"] > 0
    assert "sk-in-the-text" not in export.read_text()
    names = runpy.run_path(str(export))
    compared = [json.loads(line) for line in prompts.read_text().splitlines()]
    first = [call["messages"] for call in compared if call["conversation"] == 0]
    assert list(names["prompts_of"](names["CONVERSATIONS"][0])) == first
