"""The exports of LangSmith, Langfuse and OpenTelemetry."""

import csv
import io
import json
import tracemalloc
from datetime import UTC, datetime
from typing import Any, NamedTuple

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages
from langchain_core.outputs import ChatGeneration

from threadglass.agent.analysis.validity import violations
from threadglass.agent.compare.transcripts.read import read_transcript
from threadglass.agent.problems import Problem


def says(role, text):
    return {"role": role, "content": text}


def tool_round(number):
    function = {"name": "seat", "arguments": json.dumps({"row": number})}
    call = {"id": f"c{number}", "type": "function", "function": function}
    result = says("tool", f"Row {number} is free") | {"tool_call_id": f"c{number}"}
    return [says("assistant", "") | {"tool_calls": [call]}, result]


SYSTEM = says("system", "You sell tickets.")
TURNS = [
    [says("user", "Меня зовут Вера."), says("assistant", "Noted.")],
    [says("user", "Is row 7 free?"), *tool_round(7), says("assistant", "Row 7 is yours.")],
    [says("user", "yes"), says("assistant", "Noted.")],
    [says("user", "yes"), says("assistant", "Noted.")],
    [says("user", "And 8 or 9?"), *tool_round(8), *tool_round(9), says("assistant", "Both.")],
    [says("user", "Thank you very much"), says("assistant", "Enjoy the film!")],
]
CHAT = [SYSTEM, *(message for turn in TURNS for message in turn)]


class Step(NamedTuple):
    """A span, before it is written in one service's format."""

    trace: str
    id: str
    time: int
    input: Any
    output: Any
    kind: str = "model"
    parent: str | None = None
    session: str | None = "s1"


def iso(step):
    return datetime.fromtimestamp(1_770_000_000 + step.time, UTC).isoformat()


def langsmith(step):
    inputs, outputs = {"question": step.input}, {"answer": step.output}
    if step.kind == "model":
        inputs = {"messages": [dumpd(convert_to_messages(step.input))]}
        [reply] = convert_to_messages(step.output)
        generation = {"text": reply.text, "message": dumpd(ChatGeneration(message=reply).message)}
        outputs = {"generations": [[generation]]}
    elif isinstance(step.input, list):
        inputs, outputs = {"messages": step.input}, {"messages": step.output}
    return {
        "id": step.id,
        "trace_id": step.trace,
        "parent_run_id": step.parent,
        "session_id": "the project",
        "run_type": {"model": "llm", "agent": "chain", "tool": "tool"}[step.kind],
        "start_time": iso(step),
        "extra": {"metadata": {"thread_id": step.session}},
        "inputs": inputs,
        "outputs": outputs,
    }


def langfuse(step):
    record = {"sessionId": step.session, "input": json.dumps(step.input)}
    if step.kind == "agent" and not step.parent:
        output = json.dumps(json.dumps(step.output))
        return record | {"id": step.trace, "timestamp": iso(step), "output": output}
    return record | {
        "id": step.id,
        "traceId": step.trace,
        "type": {"model": "GENERATION", "agent": "AGENT", "tool": "TOOL"}[step.kind],
        "parentObservationId": None if step.parent == step.trace else step.parent,
        "startTime": iso(step),
        "output": step.output[0] if step.kind == "model" else step.output,
    }


def with_parts(messages):
    if isinstance(messages, str):
        return messages
    written = []
    for message in messages:
        parts = [{"type": "text", "content": message["content"]}]
        if "tool_call_id" in message:
            result = {"id": message["tool_call_id"], "response": message["content"]}
            parts = [{"type": "tool_call_response", **result}]
        for call in message.get("tool_calls", ()):
            parts = [{"type": "tool_call", "id": call["id"], **call["function"]}]
        written.append({"role": message["role"], "parts": parts})
    return written


def otel_attributes(step):
    operations = {"model": "chat", "agent": "invoke_agent", "tool": "execute_tool"}
    attributes = {
        "gen_ai.operation.name": operations[step.kind],
        "gen_ai.conversation.id": step.session or "",
        "gen_ai.input.messages": with_parts(step.input),
        "gen_ai.output.messages": with_parts(step.output),
    }
    if step.kind == "model" and step.input[0]["role"] == "system":
        system = attributes["gen_ai.input.messages"].pop(0)
        attributes["gen_ai.system_instructions"] = system["parts"]
    return attributes


def otel_console(step):
    return {
        "context": {"trace_id": step.trace, "span_id": step.id},
        "parent_id": step.parent,
        "start_time": iso(step),
        "attributes": {
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in otel_attributes(step).items()
        },
    }


def otlp_value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(otlp_value, value))}}
    if isinstance(value, dict):
        pairs = [{"key": key, "value": otlp_value(inner)} for key, inner in value.items()]
        return {"kvlistValue": {"values": pairs}}
    return {"stringValue": value}


def otlp(step):
    span = {
        "traceId": step.trace,
        "spanId": step.id,
        "parentSpanId": step.parent or "",
        "startTimeUnixNano": str((1_770_000_000 + step.time) * 10**9),
        "attributes": otlp_value(otel_attributes(step))["kvlistValue"]["values"],
    }
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": [span]}]}]}


FORMATS = pytest.mark.parametrize("write", [langsmith, langfuse, otel_console, otlp])
MEMORIES = {
    "everything": lambda earlier: [message for turn in earlier for message in turn],
    "the last turn": lambda earlier: earlier[-1] if earlier else [],
    "no tools": lambda earlier: [m for turn in earlier for m in (turn[0], turn[-1])],
    "nothing": lambda earlier: [],
}


def session(memory="everything", root=None, side_calls=False, name="s1"):
    """Return the spans of `TURNS`. `root` is "state", "text", or None for model calls alone."""
    steps = []

    def add(trace, sent, returned, **fields):
        fields = {"id": f"{name}-{len(steps)}", "parent": trace if root else None} | fields
        steps.append(Step(trace, time=len(steps), input=sent, output=returned, **fields))

    for number, turn in enumerate(TURNS):
        trace, history = f"{name}-t{number}", MEMORIES[memory](TURNS[:number])
        question, answer = turn[0]["content"], turn[-1]["content"]
        if root == "state":
            add(trace, turn[:1], history + turn, kind="agent", id=trace, parent=None)
        elif root == "text":
            add(trace, question, answer, kind="agent", id=trace, parent=None)
        if side_calls:
            add(trace, [says("system", "Route."), *history, turn[0]], [says("assistant", "sales")])
        for position in range(1, len(turn), 2):
            add(trace, [SYSTEM, *history, *turn[:position]], [turn[position]])
        if side_calls:
            prompt = says("user", f"Summarize.\nUser: {question}\nAssistant: {answer}")
            add(trace, [prompt], [says("assistant", "The user wants to see a film.")])
    return [step._replace(session=name) for step in steps]


def read_text(text):
    transcript = read_transcript(text)
    assert not any(violations(c.messages, as_request=False) for c in transcript.conversations)
    return [[(m.role, m.full_text) for m in c.messages] for c in transcript.conversations]


def read(records):
    return read_text(json.dumps(records))


def notes(records):
    return " ".join(map(str, read_transcript(json.dumps(records)).notes))


@FORMATS
@pytest.mark.parametrize("side_calls", [False, True])
@pytest.mark.parametrize("root", [None, "state", "text"])
@pytest.mark.parametrize("memory", MEMORIES)
def test_a_session_gives_what_was_said_once(write, memory, root, side_calls):
    newest_first = session(memory, root, side_calls)[::-1]
    assert read(list(map(write, newest_first))) == read(CHAT)


@FORMATS
@pytest.mark.parametrize("memory", MEMORIES)
def test_root_spans_alone_are_enough(write, memory):
    roots = [step for step in session(memory, "state") if not step.parent]
    assert read(list(map(write, roots))) == read(CHAT[1:])


def test_runs_that_name_only_their_parents_are_one_trace():
    runs = [langsmith(step) | {"trace_id": None} for step in session(root="text", side_calls=True)]
    assert read(runs[::-1]) == read(CHAT)


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


LAYOUTS = {
    "JSONL": lines,
    "pages": lambda all: lines({"data": page, "meta": {"page": 1}} for page in (all[:9], all[9:])),
    "runs": lambda all: json.dumps({"runs": all, "cursors": {"next": None}}, indent=2),
    "concatenated": lambda all: "".join(json.dumps(record, indent=1) for record in all),
    "overlapping": lambda all: json.dumps(all[:12]) + json.dumps(all[5:]),
    "an empty last page": lambda all: lines([{"data": all, "meta": {}}, {"data": [], "meta": {}}]),
    "UTF-16": lambda all: lines(all).replace("\n", "\r\n").encode("utf-16"),
}


@FORMATS
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_way_to_save_it_reads_the_same(write, layout):
    assert read_text(LAYOUTS[layout](list(map(write, session(root="text"))))) == read(CHAT)


@FORMATS
def test_sessions_that_overlap_in_time_stay_apart(write):
    steps = sorted(session(name="a") + session("nothing", name="b"), key=lambda step: step.time)
    data = json.dumps(list(map(write, steps)))
    assert read_text(data) == read(CHAT) * 2
    assert [c.name for c in read_transcript(data).conversations] == ["a", "b"]


@FORMATS
def test_without_a_session_a_call_continues_the_history_that_it_was_sent(write):
    steps = [step._replace(session=None, trace=step.id) for step in session()]
    other = [says("user", "Hello"), says("assistant", "Hi.")]
    steps.append(Step("x", "x", 3, other[:1], other[1:], session=None))
    assert read(list(map(write, steps))) == read([CHAT, other])


@pytest.mark.parametrize("root", [None, "state", "text"])
@pytest.mark.parametrize("kept", [{5}, {0, 5}, {1, 4, 5}])
def test_turns_that_the_export_lacks_are_taken_from_the_history(root, kept):
    steps = [step for step in session(root=root) if int(step.trace[-1]) in kept]
    assert read(list(map(langsmith, steps))) == read(CHAT)
    assert ("only a later history" in notes(list(map(langsmith, steps)))) == (len(kept) > 1)


def calls(*pairs):
    """Return model calls of one session, each in a trace of its own."""
    steps = (Step(f"t{n}", f"t{n}", n, sent, [reply]) for n, (sent, reply) in enumerate(pairs))
    return list(map(langsmith, steps))


ASK, ANSWER = says("user", "Where is my parcel?"), says("assistant", "It is in Ghent.")
NEXT, LAST = says("user", "When will it come?"), says("assistant", "On Monday.")
SUMMARY = says("assistant", "The user asked about a parcel, which is in Ghent.")
TITLE = says("assistant", "Parcel location")
FIRST_CALL = ([SYSTEM, ASK], ANSWER)
SECOND_CALL = ([SYSTEM, ASK, ANSWER, NEXT], LAST)
SIDE_CALLS = {
    "a title": [FIRST_CALL, ([says("system", "Name it."), ASK], TITLE), ([SYSTEM, NEXT], LAST)],
    "a last title": [FIRST_CALL, SECOND_CALL, ([says("user", "Name a chat on parcels")], TITLE)],
    "a title from the history": [
        FIRST_CALL,
        SECOND_CALL,
        ([says("system", "Name it."), ASK, ANSWER, NEXT, LAST], TITLE),
    ],
    "a summary that replaces all": [
        FIRST_CALL,
        ([says("user", f"Sum up: {ASK['content']} {ANSWER['content']}")], SUMMARY),
        ([SYSTEM, says("user", f"So far: {SUMMARY['content']}"), NEXT], LAST),
    ],
    "a summary asked for after the history": [
        FIRST_CALL,
        ([ASK, ANSWER, says("user", "Sum up the above.")], SUMMARY),
        ([SYSTEM, says("system", SUMMARY["content"]), NEXT], LAST),
    ],
    "a regenerated reply": [([SYSTEM, ASK], says("assistant", "Lost.")), FIRST_CALL, SECOND_CALL],
}


@pytest.mark.parametrize("case", SIDE_CALLS)
def test_a_side_call_in_a_trace_of_its_own_is_left_out_with_a_note(case):
    records = calls(*SIDE_CALLS[case])
    assert read(records) == read([SYSTEM, ASK, ANSWER, NEXT, LAST])
    assert "no part of the chat" in notes(records)


def test_a_history_whose_replies_were_reworded_is_not_repeated():
    reworded = says("assistant", "Bot: It is in Ghent.")
    records = calls(FIRST_CALL, ([SYSTEM, ASK, reworded, NEXT], LAST))
    assert read(records) == read([SYSTEM, ASK, ANSWER, NEXT, LAST])


def test_another_agent_may_take_over():
    records = calls(FIRST_CALL, ([says("system", "You ship."), ASK, ANSWER, NEXT], LAST))
    assert read(records) == read([SYSTEM, ASK, ANSWER, NEXT, LAST])
    assert "The system prompt changes" in notes(records)


def test_a_question_that_failed_and_was_sent_again_is_said_once():
    records = calls(FIRST_CALL, SECOND_CALL, SECOND_CALL)
    records[1]["outputs"] = None
    assert read(records) == read([SYSTEM, ASK, ANSWER, NEXT, LAST])


@FORMATS
def test_a_prompts_template_and_a_subagent_are_not_what_the_user_said(write):
    call, result = tool_round(1)
    prompt = says("user", f"Context: depot notes. Question: {ASK['content']}")
    steps = [
        Step("t", "t", 0, ASK["content"], ANSWER["content"], "agent"),
        Step("t", "a", 1, [SYSTEM, prompt], [call], parent="t"),
        Step("t", "b", 2, "row 1", "free", "tool", parent="t"),
        Step("t", "c", 3, [says("user", "Look it up")], [ANSWER], parent="b"),
        Step("t", "d", 4, [SYSTEM, prompt, call, result], [ANSWER], parent="t"),
    ]
    assert read(list(map(write, steps))) == read([SYSTEM, ASK, call, result, ANSWER])


def test_a_run_that_resumes_after_an_interrupt_continues_its_turn():
    call, result = tool_round(1)
    first = langsmith(Step("a", "a", 0, [ASK], [ASK, call], "agent"))
    second = langsmith(Step("b", "b", 1, [], [ASK, call, result, ANSWER], "agent"))
    second["inputs"] = {"input": {"resume": True}}
    assert read([first, second]) == read([ASK, call, result, ANSWER])


RAW = {"choices": [{"index": 0, "message": ANSWER}, {"index": 1, "message": LAST}]}
DEFINITION = {"role": "tool", "content": {"type": "function", "function": {"name": "seat"}}}
GEMINI = {"content": {"role": "model", "parts": [{"text": ANSWER["content"]}]}}
LLM_RUN = {"run_type": "llm", "inputs": {"messages": [ASK], "model": "m"}, "outputs": RAW}
GENERATION = {"id": "o", "traceId": "t", "type": "GENERATION", "input": [ASK], "output": ANSWER}
GEN_AI = {"gen_ai.input.messages": [ASK], "gen_ai.output.messages": [ANSWER]}
WHOLE_ANSWERS = [reply | {"finish_reason": "stop"} for reply in (ANSWER, LAST)]
RECORDS = {
    "a provider's own request": LLM_RUN,
    "a tree": {"id": "r", "run_type": "chain", "inputs": {"job": 7}, "child_runs": [LLM_RUN]},
    "a bulk export": LLM_RUN | {"outputs": json.dumps(RAW)},
    "an example": {"dataset_id": "d", "inputs": {"question": ASK["content"]}, "outputs": ANSWER},
    "a tool's definition": GENERATION | {"input": [ASK, DEFINITION]},
    "a function's arguments": GENERATION | {"input": {"args": [ASK["content"]], "kwargs": {}}},
    "Gemini": GENERATION | {"input": {"contents": [ASK]}, "output": {"candidates": [GEMINI]}},
    "an agent's event": GENERATION | {"output": GEMINI | {"author": "shop_agent"}},
    "a downloaded trace": {"trace": {"id": "t", "input": None}, "observations": [GENERATION]},
    "a trace of the API": {"id": "t", "input": [ASK], "output": ANSWER, "observations": ["o"]},
    "attributes alone": GEN_AI,
    "alternatives": {"attributes": GEN_AI | {"gen_ai.output.messages": WHOLE_ANSWERS}},
    "an event": {"spanId": "s", "events": [{"attributes": GEN_AI}]},
}


@pytest.mark.parametrize("record", RECORDS)
def test_one_record_gives_its_exchange(record):
    assert read(RECORDS[record]) == read([ASK, ANSWER])


def test_a_response_may_be_the_only_place_that_shows_the_system_prompt():
    response = {"object": "response", "instructions": SYSTEM["content"], "output": [ANSWER]}
    for sent in ([ASK], {"instructions": SYSTEM["content"], "input": [ASK]}):
        assert read(GENERATION | {"input": sent, "output": response}) == read([SYSTEM, ASK, ANSWER])


def test_langfuses_table():
    records = [langfuse(step) for step in session(root="state") if not step.parent]
    table = io.StringIO()
    writer = csv.DictWriter(table, records[0])
    writer.writeheader()
    writer.writerows(records[::-1])
    assert read_text(table.getvalue()) == read(CHAT[1:])


def test_langsmiths_table():
    records = list(map(langsmith, session()))
    table = io.StringIO()
    writer = csv.DictWriter(table, records[0])
    writer.writeheader()
    for record in records:
        writer.writerow(record | {k: json.dumps(record[k]) for k in ("inputs", "outputs", "extra")})
    assert read_text(table.getvalue()) == read(CHAT)


def test_a_persons_table_of_inputs_and_outputs_is_no_export():
    table = "id,session_id,input,output\n1,a,yes,OK\n1,a,yes,OK\n"
    assert read_text(table) == [[("user", "yes"), ("assistant", "OK")] * 2]


@pytest.mark.parametrize(
    ("part", "text"),
    [
        ({"type": "blob", "modality": "image", "content": "aGk="}, "[image]"),
        ({"type": "uri", "modality": "video", "uri": "gs://a/b"}, "[video]"),
        ({"type": "file", "modality": "document", "file_id": "f"}, "[file]"),
    ],
)
def test_opentelemetrys_attachments(part, text):
    assert read([{"role": "user", "parts": [part]}]) == [[("user", text)]]


@pytest.mark.parametrize("key", ["response", "result"])
@pytest.mark.parametrize("role", ["tool", "user"])
def test_opentelemetrys_results_keep_their_data(role, key):
    part = {"type": "tool_call_response", "id": "c1", key: [{"row": 1}, {"row": 2}]}
    [said] = read([*with_parts(tool_round(1)[:1]), {"role": role, "parts": [part]}])
    assert said[1] == ("tool", '[{"row":1},{"row":2}]')


@pytest.mark.parametrize(
    ("record", "named"),
    [
        ({"run_type": "chain", "inputs": {"sku": 1}, "outputs": {"price": 2}}, "sku, price"),
        (GENERATION | {"input": '{"sku": 1}', "output": '{"price": 2}'}, "sku, price"),
        (GENERATION | {"input": '[{"role": "user", "content": "cut sh'}, "their inputs"),
        (GENERATION | {"input": "{'sku': 1}"}, "their inputs"),
        ({"spanId": "s", "attributes": {"gen_ai.request.model": "m"}}, "gen_ai.request.model"),
    ],
)
def test_traces_without_messages_are_refused(record, named):
    with pytest.raises(Problem, match=f"These traces hold no message with its reply.*{named}"):
        read(record)
    assert read([record | {"traceId": "other"}, LLM_RUN]) == read([ASK, ANSWER])
    assert "A trace with no" in notes([record | {"traceId": "other"}, LLM_RUN])


def turns(*outputs, **fields):
    return [{"input": f"Q{n}", "output": output} | fields for n, output in enumerate(outputs)]


@pytest.mark.parametrize("data", ['{"row": 7}', {"card": "Ряд 7"}, [7, 8], 7])
def test_an_output_of_data_is_the_reply(data):
    records = turns(data, "Bye", sessionId="s")
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    assert read(records)[0][:3] == [("user", "Q0"), ("assistant", text), ("user", "Q1")]
    assert "read as a reply in JSON" in notes(records)
    with pytest.raises(Problem, match="hold no message with its reply"):
        read(records[:1])


@pytest.mark.parametrize("output", ['{"row": 7, "se', {"error": "Timeout"}, {"answer": {"a": 1}}])
def test_an_output_that_cannot_be_read_is_noted(output):
    records = turns(output, "Bye", sessionId="s")
    assert read(records) == [[("user", "Q0"), ("user", "Q1"), ("assistant", "Bye")]]
    assert "no readable reply" in notes(records)


@pytest.mark.parametrize("key", ["sessionId", "thread_id", "conversation_id"])
@pytest.mark.parametrize("fields", [{}, {"timestamp": "2026-03-02T10:00:00Z"}, {"model": "m"}])
def test_a_session_with_an_input_and_an_output_is_enough(key, fields):
    said = [("user", "Q0"), ("assistant", "A"), ("user", "Q1"), ("assistant", "B")]
    assert read(turns("A", "B", **fields, **{key: "s"})) == [said]


@pytest.mark.parametrize(
    "record",
    [
        {"id": "j", "name": "job", "inputs": {"text": "in.md"}, "outputs": {"result": "out.pdf"}},
        {"id": "j", "name": "job", "sessionId": None, "input": "GET /", "output": "404"},
    ],
)
def test_two_texts_are_not_enough_for_a_chat(record):
    with pytest.raises(Problem, match="Nothing shows that the trace “job” is a chat"):
        read(record)
    assert read([record, LLM_RUN]) == read([ASK, ANSWER])
    assert "may be no chat" in notes([record, LLM_RUN])


def test_a_programs_log_is_no_chat():
    log = [{"severity": "WARN", "role": "user", "message": "Locked"}, {"type": "bot", "text": "Up"}]
    with pytest.raises(Problem, match="Its fields: severity, role, message"):
        read(log)


@pytest.mark.parametrize("run_type", ["llm", "chat_model", "chain"])
def test_a_call_that_was_sent_only_a_result_is_read(run_type):
    call, result = tool_round(1)
    records = calls(([ASK], call), ([call, result], ANSWER), ([ANSWER, NEXT], LAST))
    records = [record | {"run_type": run_type} for record in records]
    assert read(records) == read([ASK, call, result, ANSWER, NEXT, LAST])


@pytest.mark.parametrize(("start", "end"), [("System: ", ""), ("", "\nAI:")])
def test_messages_that_were_written_as_one_prompt(start, end):
    records = calls(FIRST_CALL, SECOND_CALL)
    first = f"{start}{SYSTEM['content']}\nHuman: {ASK['content']}"
    records[0]["inputs"] = {"prompts": [first + end]}
    second = f"{first}\nAI: {ANSWER['content']}\nHuman: {NEXT['content']}"
    records[1]["inputs"] = {"prompts": [second + end]}
    assert read(records) == read([SYSTEM, ASK, ANSWER, NEXT, LAST])


def test_a_models_other_choices_are_left_out_with_a_note():
    record = GEN_AI | {"gen_ai.output.messages": with_parts([ANSWER, LAST])}
    assert read(record) == read([ASK, ANSWER])
    assert "An alternative answer" in notes(record)


def test_opentelemetrys_flattened_messages():
    attributes = {"gen_ai.completion.0.content": CHAT[-1]["content"]}
    for number, message in reversed(list(enumerate(CHAT[:-1]))):
        fields = dict(message)
        for call in fields.pop("tool_calls", ()):
            named = {"id": call["id"], **call["function"]}
            fields |= {f"tool_calls.0.{name}": value for name, value in named.items()}
        attributes |= {f"gen_ai.prompt.{number}.{name}": value for name, value in fields.items()}
    assert read({"spanId": "s", "attributes": attributes}) == read(CHAT)


def test_a_history_that_every_call_repeats_is_held_once():
    history, records = [], []
    for number in range(60):
        history.append(says("user", f"{number} " + "word " * 1_000))
        reply = says("assistant", f"Reply {number}.")
        records.append(langfuse(Step(f"t{number}", f"o{number}", number, history, [reply])))
        history.append(reply)
    data = lines(records).encode()
    read_transcript(data)
    tracemalloc.start()
    try:
        [conversation] = read_transcript(data).conversations
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(conversation.messages) == 120
    assert peak / len(data) < 1.8
