"""Recognise the records of LangSmith, Langfuse and OpenTelemetry, and the envelopes around them.

To add a tracing service, write a function like `_langsmith_run`, and call it in `_span_of`.
"""

import re
from datetime import UTC, datetime
from typing import Any

from .definitions import definitions_in, take_definitions
from .names import CONVERSATION_KEYS, RecordFields, fold, is_message, spellings, type_of
from .payloads import has_system, messages_in, parsed
from .spans import Kind, RawSpan

# An API's answer or a parent keeps its spans under these keys.
_INNER_KEYS = spellings(
    "data items results runs child_runs children examples traces observations spans batches "
    "resource_spans scope_spans resource_logs scope_logs log_records"
)
_SESSION_KEYS = spellings("session_id thread_id conversation_id")
_OTEL_SESSION_KEYS = spellings("gen_ai.conversation.id session.id")
_OTEL_INPUT_KEYS = spellings("gen_ai.input.messages gen_ai.input gen_ai.prompt")
_OTEL_OUTPUT_KEYS = spellings("gen_ai.output.messages gen_ai.output gen_ai.completion")
_OTEL_MODEL_CALLS = ("", "chat", "text_completion", "generate_content")
_LANGFUSE_TYPES = spellings(
    "generation span event agent tool chain retriever evaluator embedding guardrail"
)
# What happens in these steps is no part of the chat. A subagent runs in a tool.
_TOOL_TYPES = spellings("tool retriever embedding evaluator guardrail prompt parser")
_LANGFUSE_TRACE_KEYS = spellings("observations html_path bookmarked")
_TURN_KEYS = (
    *CONVERSATION_KEYS,
    *spellings("input output id name model timestamp created_at user_id project_id tags metadata"),
)
_FLAT_FIELD = re.compile(r"(gen_ai\.\w+)\.(\d{1,9})\.(?:tool_calls\.(\d{1,9})\.)?(\w+)")
_FLAT_TOOL = re.compile(r"llm\.request\.functions\.(\d{1,9})\.(\w+)")
_WHOLE_TRACE = "trace "
"""A Langfuse trace becomes the parent of its observations, with this before its id."""


def spans_in(value: Any, outer: RawSpan | None = None, session: str = "") -> list[RawSpan]:
    """Return the spans in a record, at any depth, or nothing if it is not a tracing service's."""
    if not isinstance(value, dict):
        return []
    fields = RecordFields(value)
    if fields.has("messages", "role") and not fields.has("runtype"):
        return []
    if fields.has("observations") and (trace := fields.take_object("trace")):
        span: RawSpan | None = _langfuse_trace(trace)
    else:
        span = _span_of(fields)
    spans = []
    if span:
        if outer:
            span = span._replace(trace=outer.trace, parent=span.parent or outer.id)
        outer = span._replace(trace=span.trace or span.id, session=span.session or session)
        spans.append(outer)
    elif resource := fields.take_object("resource"):
        attributes = RecordFields(_attributes(resource.peek("attributes")))
        session = attributes.take_label(*_OTEL_SESSION_KEYS)
    elif fields.has("traces"):
        session = fields.take_label(*_SESSION_KEYS, "id")
    while items := fields.take(*_INNER_KEYS, of=list):
        for item in items:
            spans += spans_in(item, outer, session)
    return spans


def _span_of(fields: RecordFields) -> RawSpan | None:
    if fields.has("runtype") or _is_example(fields):
        return _langsmith_run(fields)
    if fields.has(*_OTEL_INPUT_KEYS) or _is_otel_span(fields):
        return _otel_span(fields)
    if type_of(fields.source) in _LANGFUSE_TYPES and _is_observation(fields):
        return _langfuse_observation(fields)
    if _is_langfuse_trace(fields):
        return _langfuse_trace(fields)
    return None


def _is_example(fields: RecordFields) -> bool:
    """Recognise an example of a LangSmith dataset, or a run that was saved without its type."""
    return fields.has("outputs", "datasetid") and isinstance(parsed(fields.peek("inputs")), dict)


def _langsmith_run(run: RecordFields) -> RawSpan:
    extra = RecordFields(parsed(run.peek("extra")))
    metadata = RecordFields(
        parsed(extra.peek("metadata") or run.take("metadata", "custommetadata"))
    )
    run_type = run.take_label("runtype").lower()
    # `dotted_order` has the start and the id of each run from the root down to this one.
    steps = run.take_label("dottedorder").split(".")
    return RawSpan(
        trace=run.take_label("traceid") or steps[0].partition("Z")[2],
        id=run.take_label("id", "runid"),
        parent=run.take_label("parentrunid"),
        # The run's own `session_id` names its project, and not its thread.
        session=metadata.take_label(*_SESSION_KEYS) or run.take_label("threadid"),
        time=_seconds(run.take("starttime", "createdat") or _dotted_time(steps[-1])),
        kind=_kind(run_type in ("llm", "chat_model"), run_type, metadata),
        name=metadata.take_label("langgraphnode") or run.take_label("name"),
        input=run.peek("inputs"),
        output=run.peek("outputs"),
        tools=take_definitions(RecordFields(parsed(extra.peek("invocationparams")))),
    )


def _dotted_time(step: str) -> str:
    """Turn `20260302T100100123456Z…` into a time in ISO's format."""
    return f"{step[:15]}.{step[15:].partition('Z')[0]}"


def _is_observation(fields: RecordFields) -> bool:
    if fields.has("traceid", "parentobservationid"):
        return not is_message(fields.source)
    return fields.has("input") and str(fields.peek("type")).isupper() and fields.has("id", "name")


def _is_langfuse_trace(fields: RecordFields) -> bool:
    # An export of chosen columns may have no more than a session, an input and an output.
    is_turn = fields.has("input") and fields.has("output") and fields.has(*CONVERSATION_KEYS)
    if is_turn and all(fold(name) in _TURN_KEYS for name in fields.source):
        return True
    if not fields.has("id") or fields.has("type", "object", "instructions", "model"):
        return False
    if not fields.has("input", "output"):
        return fields.has("observations") and fields.has("sessionid", "timestamp")
    is_dated = fields.has("timestamp") and fields.has("projectid", "userid", "tags")
    return is_dated or fields.has("sessionid", *_LANGFUSE_TRACE_KEYS)


def _langfuse_trace(trace: RecordFields) -> RawSpan:
    metadata = RecordFields(parsed(trace.peek("metadata")))
    trace_id = trace.take_label("id")
    return RawSpan(
        trace=trace_id,
        id=_WHOLE_TRACE + trace_id if trace_id else "",
        parent="",
        session=trace.take_label(*CONVERSATION_KEYS) or metadata.take_label(*_SESSION_KEYS),
        time=_seconds(trace.take("timestamp", "createdat")),
        kind="other",
        name=trace.take_label("name"),
        input=trace.peek("input"),
        output=trace.peek("output"),
    )


def _langfuse_observation(observation: RecordFields) -> RawSpan:
    metadata = RecordFields(parsed(observation.peek("metadata")))
    trace_id = observation.take_label("traceid")
    kind = type_of(observation.source)
    whole_trace = _WHOLE_TRACE + trace_id if trace_id else ""
    return RawSpan(
        trace=trace_id,
        id=observation.take_label("id"),
        parent=observation.take_label("parentobservationid") or whole_trace,
        session=observation.take_label("sessionid") or metadata.take_label(*_SESSION_KEYS),
        time=_seconds(observation.take("starttime")),
        kind=_kind(kind == "generation", kind, metadata),
        name=metadata.take_label("langgraphnode") or observation.take_label("name"),
        input=observation.peek("input"),
        output=observation.peek("output"),
    )


def _kind(is_model_call: bool, step_type: str, metadata: RecordFields) -> Kind:
    if not is_model_call:
        return "tool" if step_type in _TOOL_TYPES else "other"
    # LangChain's middleware marks the calls that it makes for itself.
    if metadata.peek("lcsource") == "summarization" or metadata.has("lcinternalcall"):
        return "side"
    return "model"


def _is_otel_span(fields: RecordFields) -> bool:
    if fields.has("spanid") and not fields.has("input", "output"):
        return not is_message(fields.source)
    if RecordFields(fields.peek("context")).has("spanid"):
        return True
    return any(name.startswith("gen_ai.") for name in _attributes(fields.peek("attributes")))


def _otel_span(span: RecordFields) -> RawSpan:
    own = _attributes(span.take("attributes", "tags"))
    found = span.source | own
    for event in span.take("events", of=list) or []:  # The messages may be on an event.
        found = _attributes(RecordFields(event).peek("attributes")) | found
    attributes = RecordFields(_unflattened(found) | found)
    ids = span.take_object("context", "spancontext") or span
    parent = span.take_object("parentspancontext")

    operation = attributes.take_label("genaioperationname")
    sent = attributes.take(*_OTEL_INPUT_KEYS)
    returned = attributes.take(*_OTEL_OUTPUT_KEYS)
    kind: Kind = "tool" if operation in ("execute_tool", "embeddings", "retrieval") else "other"
    if sent and operation in _OTEL_MODEL_CALLS:
        kind = "model"
    system = parsed(attributes.take("genaisysteminstructions"))
    if system and not has_system(messages_in(sent, "user")):
        sent = {"system": system, "messages": sent}
    return RawSpan(
        trace=ids.take_label("traceid"),
        id=ids.take_label("spanid") or span.take_label("id"),
        parent=(parent or span).take_label("parentspanid", "parentid", "spanid"),
        session=attributes.take_label(*_OTEL_SESSION_KEYS),
        time=_seconds(span.take("starttimeunixnano", "timeunixnano", "starttime", "timestamp")),
        kind=kind,
        name=attributes.take_label("genaiagentname") or span.take_label("name"),
        input=sent,
        output=returned,
        attributes=own.keys(),
        tools=definitions_in(attributes.take("genaitooldefinitions") or _flat_tools(found)),
    )


def _unflattened(attributes: dict[str, Any]) -> dict[str, Any]:
    """Make lists of messages of attributes such as `gen_ai.prompt.0.role`."""
    matches = filter(None, map(_FLAT_FIELD.fullmatch, attributes))
    lists: dict[str, dict[str, Any]] = {}
    calls: dict[tuple[str, ...], dict[str, Any]] = {}
    for match in sorted(matches, key=lambda match: (int(match[2]), int(match[3] or 0))):
        name, number, call, field = match.groups()
        role = "assistant" if name == "gen_ai.completion" else "user"
        message = lists.setdefault(name, {}).setdefault(number, {"role": role})
        if call:
            fields = calls.setdefault((name, number, call), {})
            if not fields and isinstance(message.setdefault("tool_calls", []), list):
                message["tool_calls"].append(fields)
            fields[field] = attributes[match[0]]
        elif field != "finish_reason":
            message[field] = attributes[match[0]]
    return {name: list(messages.values()) for name, messages in lists.items()}


def _flat_tools(attributes: dict[str, Any]) -> list[dict[str, Any]]:
    """Make definitions of OpenLLMetry's attributes, such as `llm.request.functions.0.name`."""
    tools: dict[str, dict[str, Any]] = {}
    for match in filter(None, map(_FLAT_TOOL.fullmatch, attributes)):
        number, field = match.groups()
        tools.setdefault(number, {})[field] = parsed(attributes[match[0]])
    return list(tools.values())


def _attributes(value: Any) -> dict[str, Any]:
    """Read attributes that are an object, or OTLP's list of keys and values."""
    value = parsed(value)
    if isinstance(value, list):
        pairs = (pair for pair in value if isinstance(pair, dict) and "key" in pair)
        return {str(pair["key"]): _otlp_value(pair.get("value")) for pair in pairs}
    return value if isinstance(value, dict) else {}


def _otlp_value(value: Any) -> Any:
    match value:
        case {"arrayValue": dict(array)} | {"array_value": dict(array)}:
            items = array.get("values")
            return list(map(_otlp_value, items)) if isinstance(items, list) else []
        case {"kvlistValue": dict(pairs)} | {"kvlist_value": dict(pairs)}:
            return _attributes(pairs.get("values"))
        case {"intValue": str(digits)} | {"int_value": str(digits)} if digits.isdecimal():
            return int(digits[:20])
        case dict():
            return next(iter(value.values()), None)
    return value


def _seconds(time: Any) -> float:
    """Return a number that puts times in order. Without times, spans keep the file's order."""
    if isinstance(time, list) and len(time) == 2:  # JavaScript gives seconds and nanoseconds.
        return _seconds(time[0]) + _seconds(time[1]) / 1e9
    text = str(time).strip('"')
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    try:
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        return 0
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
