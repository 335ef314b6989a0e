"""Tool definitions: reading them from each source, and billing them."""

import json
import runpy

import pytest
from click.testing import CliRunner
from langchain.agents import create_agent
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.compare.test_compare import replayed_none, run
from tests.compare.transcripts.test_traced_agent import Model, track
from tests.policies.chats import assistant, lookup, small_talk, system, user
from threadglass.agent import CallRecorder
from threadglass.agent.analysis.cost import PromptCache, Usage
from threadglass.agent.analysis.probes import Probe
from threadglass.agent.cli.main import main
from threadglass.agent.compare.caveats import caveats
from threadglass.agent.compare.export import export_policy
from threadglass.agent.compare.sources import read_database
from threadglass.agent.compare.transcripts.conversation import Conversation
from threadglass.agent.compare.transcripts.read import read_transcript
from threadglass.agent.middleware.messages import to_openai
from threadglass.agent.middleware.tokens import count_tokens, tool_tokens
from threadglass.agent.models.providers import ModelChoice

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
FUNCTION = {"name": "weather", "description": "Today's weather.", "parameters": SCHEMA}
OPENAI = {"type": "function", "function": FUNCTION}
ANTHROPIC = {"name": "weather", "input_schema": SCHEMA}
GEMINI = {"functionDeclarations": [FUNCTION]}
BEDROCK = {"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}
ASKED, ANSWER = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
CHAT = [ASKED, ANSWER]
CONTENTS = [{"role": role, "parts": [{"text": "Hi"}]} for role in ("user", "model")]
RUN = {"id": "r", "run_type": "llm", "inputs": {"messages": [ASKED]}, "outputs": ANSWER}
GENERATION = {"id": "g", "traceId": "t", "type": "GENERATION", "output": ANSWER}
OTEL = {"gen_ai.input.messages": json.dumps([ASKED]), "gen_ai.output.messages": [ANSWER]}
FLAT = {
    "gen_ai.prompt.0.content": "Hi",
    "gen_ai.completion.0.content": "Hello",
    "llm.request.functions.0.name": "weather",
    "llm.request.functions.0.description": "Today's weather.",
    "llm.request.functions.0.parameters": json.dumps(SCHEMA),
}
LARGE = ({"name": "find", "description": "word " * 1500},)

SOURCES = {
    "fine-tuning": ({"messages": CHAT, "tools": [OPENAI]}, OPENAI),
    "functions": ({"messages": CHAT, "functions": [FUNCTION]}, FUNCTION),
    "batch": ({"custom_id": "1", "body": {"messages": CHAT, "tools": [OPENAI]}}, OPENAI),
    "responses": ({"input": "Hi", "output": "Hello", "tools": [FUNCTION]}, FUNCTION),
    "anthropic": ({"system": "Be brief.", "messages": CHAT, "tools": [ANTHROPIC]}, ANTHROPIC),
    "bedrock": ({"messages": CHAT, "toolConfig": {"tools": [BEDROCK]}}, BEDROCK),
    "gemini": ({"contents": CONTENTS, "tools": [GEMINI]}, GEMINI),
    "gemini's client": ({"contents": CONTENTS, "config": {"tools": [GEMINI]}}, GEMINI),
    "sharegpt": ({"conversations": CHAT, "tools": json.dumps([FUNCTION])}, FUNCTION),
    "langsmith": (RUN | {"extra": {"invocation_params": {"tools": [OPENAI]}}}, OPENAI),
    "langsmith's wrapper": (RUN | {"inputs": {"messages": [ASKED], "tools": [OPENAI]}}, OPENAI),
    "langfuse": (GENERATION | {"input": {"messages": [ASKED], "tools": [OPENAI]}}, OPENAI),
    "langfuse's callback": (
        GENERATION | {"input": json.dumps([ASKED, {"role": "tool", "content": OPENAI}])},
        OPENAI,
    ),
    "opentelemetry": (
        {"spanId": "s", "attributes": OTEL | {"gen_ai.tool.definitions": json.dumps([FUNCTION])}},
        FUNCTION,
    ),
    "openllmetry": ({"spanId": "s", "attributes": FLAT}, FUNCTION),
}


@pytest.mark.parametrize(("record", "definition"), SOURCES.values(), ids=SOURCES)
def test_each_source_hands_on_its_definitions(record, definition):
    transcript = read_transcript(json.dumps(record))
    assert transcript.conversations[0].tools == (definition,)
    assert not transcript.notes


def test_a_trace_has_the_tools_of_the_model_call_inside_it_and_a_change_is_noted():
    runs = []
    for turn, tool in enumerate((OPENAI, ANTHROPIC)):
        said = {"inputs": {"messages": [ASKED | {"content": f"Hi {turn}"}]}, "start_time": turn}
        root = RUN | said | {"id": f"t{turn}", "run_type": "chain", "thread_id": "chat"}
        inner = RUN | said | {"extra": {"invocation_params": {"tools": [tool]}}}
        runs.append(root | {"child_runs": [inner]})
    transcript = read_transcript(json.dumps(runs))
    assert [chat.tools for chat in transcript.conversations] == [(OPENAI,)]
    assert "The tools change" in str(transcript.notes[0])


@pytest.mark.parametrize("tools", [["weather"], "weather", {"a": 1}, [[], 5], 7])
def test_what_is_no_definition_is_named_as_unread(tools):
    transcript = read_transcript(json.dumps({"messages": CHAT, "tools": tools}))
    assert not transcript.conversations[0].tools
    assert "not read: tools" in str(transcript.notes[0])


def test_a_remote_tools_key_is_not_read():
    remote = {"type": "mcp", "server_label": "shop", "headers": {"Authorization": "secret"}}
    (chat,) = read_transcript(json.dumps({"messages": CHAT, "tools": [remote]})).conversations
    assert chat.tools == ({"type": "mcp", "server_label": "shop"},)


@pytest.mark.parametrize("records", ["agent.db", "calls.db"])
def test_a_database_gives_the_definitions_of_its_recorded_calls(tmp_path, records):
    class Bound(Model):
        def bind_tools(self, tools, **options):
            return self.bind(tools=list(map(convert_to_openai_tool, tools)))

    path, calls = str(tmp_path / "agent.db"), str(tmp_path / records)
    with SqliteSaver.from_conn_string(path) as saver:
        agent = create_agent(Bound(messages=iter(["Hello."])), [track], checkpointer=saver)
        config = {"configurable": {"thread_id": "t"}, "callbacks": [CallRecorder(calls)]}
        agent.invoke({"messages": [("user", "Hi")]}, config)
    (chat,) = read_database(
        None, tmp_path, path, calls="" if calls == path else calls
    ).conversations
    assert chat.tools == (convert_to_openai_tool(track),)


def test_definitions_count_in_the_bill_and_the_largest_prompt_but_are_no_history():
    messages = (system("Be brief."), user("I am Anna."), assistant(), *small_talk(2))
    probes = (Probe("Who am I?", ("Anna",)),)
    bare, defined = (
        run([Conversation("chat", messages, probes, tools)], "none", "trim:messages=1")
        for tools in ((), LARGE)
    )
    size = tool_tokens(LARGE)
    off = PromptCache("off")
    for without, score in zip(bare, defined, strict=True):
        assert score.history_tokens == without.history_tokens
        assert score.largest_call == without.largest_call
        assert score.largest_prompt == without.largest_prompt + size
        assert score.billed_under(off) == without.billed_under(off) + 3 * size
    none, trimmed = defined
    assert none == replayed_none([Conversation("chat", messages, probes, LARGE)])
    # A trimmer breaks the history, while the tools and the system prompt before it stay cached.
    start = size + count_tokens(messages[:1])
    assert trimmed.usage[PromptCache("breakpoints")].read >= 2 * start
    whole = trimmed.usage[off].plain
    assert trimmed.usage[PromptCache("last-message")].written > whole / 2
    assert bare[1].usage[PromptCache("breakpoints")] == Usage(whole - 3 * size)


def test_a_caveat_counts_the_conversations_that_lack_definitions():
    turn = tuple(lookup("find", {}, "found"))
    chats = [Conversation("1", turn), Conversation("2", turn, tools=LARGE)]

    def said(conversations):
        found = caveats(run(conversations, "none"), ["1", "2"], budget=9000)
        return " ".join(str(sentence) for caveat in found for sentence in caveat.sentences)

    assert "without tool definitions: 1." in said(chats)
    assert "definitions" not in said(chats[1:])
    assert "no system prompt" in said(chats[1:])


def test_the_command_a_budget_and_an_exported_file_count_the_same(tmp_path):
    messages = [user("I am Anna."), assistant(), *small_talk(20)]
    line = {"messages": list(map(to_openai, messages)), "tools": LARGE}
    path = tmp_path / "chat.jsonl"
    path.write_text(json.dumps(line))
    budget = tool_tokens(LARGE) + 300
    words = ["compare", str(path), "--policy", "trim:tokens=900", "--budget", str(budget), "--json"]
    given, found = map(json.loads, CliRunner().invoke(main, words).stdout.splitlines())
    assert (given["fits"], found["fits"], found["policy"]) == (False, True, "trim:tokens=300")

    chats = read_transcript(path.read_bytes()).conversations
    (score,) = run(chats, found["policy"])
    (tmp_path / "policy.py").write_bytes(export_policy(score, chats, [], ModelChoice()))
    exported = runpy.run_path(str(tmp_path / "policy.py"))["replayed_score"]()
    assert exported.billed_tokens == score.billed_tokens == found["billed_tokens"]
    assert exported.largest_prompt == found["largest_prompt"]
