"""OpenLLMetry's conventions. Its model calls were flattened keys, and are now OpenTelemetry's."""

from gradewell._core.values import Fields
from gradewell._data.tools import call_named, decoded
from gradewell._data.traces import genai
from gradewell._data.traces.span import Span
from gradewell._data.traces.step import Document, Kind, Step, indexed
from gradewell._data.transcripts.formats import read_parts
from gradewell._data.transcripts.message import Message, Returned, Unknown, filled, role_of

SESSION_KEYS: tuple[str, ...] = tuple(
    f"traceloop.association.properties.{name}_id"
    for name in ("session", "conversation", "thread", "chat")
)

_SWITCH = "Set TRACELOOP_TRACE_CONTENT=true in the app"
_OWN_KEYS = ("traceloop.", "llm.request.type", "gen_ai.is_streaming")


def read(span: Span) -> Step | None:
    said = span.attributes
    if results := [each.attributes for each in span.events if each.name == "db.query.result"]:
        found = [
            Document(r.get("db.query.result.id"), r.get("db.query.result.document"))
            for r in results
        ]
        return Step(span, "retrieval", _SWITCH, documents=found)
    # Past the limit on attributes, these may be all that is left of a call.
    is_flattened = bool(indexed(said, "gen_ai.prompt") or indexed(said, "gen_ai.completion"))
    if not is_flattened and not any(key.startswith(_OWN_KEYS) for key in said):
        return None
    if said.get("llm.request.type") in ("embedding", "rerank"):
        return None
    if (entity := said.get("traceloop.span.kind")) and "traceloop.entity.name" in said:
        return _entity(span, "tool" if entity == "tool" else "flow")
    is_call = is_flattened and "gen_ai.operation.name" not in said
    if step := genai.read_as(span, "model") if is_call else genai.read(span):
        step.switch = _SWITCH
        _add_flattened(step, said)
    return step


def _entity(span: Span, kind: Kind) -> Step:
    """A decorated function, whose input is written as {"args": [...], "kwargs": {...}}."""
    said = span.attributes
    given = decoded(said.get("traceloop.entity.input"))
    if filled(given).keys() == {"args", "kwargs"} and isinstance(given["args"], list):
        given = {str(at): each for at, each in enumerate(given["args"])} | filled(given["kwargs"])
    returned = said.get("traceloop.entity.output")
    if isinstance(returned, str) and isinstance(quoted := decoded(f"[{returned}]"), list):
        returned = quoted[0] if len(quoted) == 1 else returned  # even a text is written as JSON
    step = Step(span, kind, _SWITCH, given=given, returned=returned)
    return step.as_tool(said["traceloop.entity.name"]) if kind == "tool" else step


def _add_flattened(step: Step, said: Fields) -> None:
    replies = indexed(said, "gen_ai.completion")
    step.inputs = step.inputs or [_message(m, "user") for m in indexed(said, "gen_ai.prompt")]
    step.outputs = step.outputs or [
        _message(each, "assistant") for each in replies if each.get("role") != "thinking"
    ]
    step.is_filtered |= any(each.get("finish_reason") == "content_filter" for each in replies)
    step.tools = step.tools or [
        {key: decoded(value) for key, value in each.items()}
        for each in indexed(said, "llm.request.functions")
    ]


def _message(said: Fields, usual_role: str) -> Message:
    role, content = role_of(said.get("role", usual_role)), said.get("content")
    if role == "tool":
        return Message(role, [Returned(content, said.get("tool_call_id"))])
    parts = read_parts(listed := decoded(content))
    has_types = isinstance(listed, list) and all("type" in filled(each) for each in listed)
    if not (has_types and parts) or any(isinstance(part, Unknown) for part in parts):
        parts = read_parts(content)  # JSON that is the answer itself, and no list of parts
    for call in indexed(said, "tool_calls"):
        parts.append(call_named(call.get("name"), call.get("arguments"), call.get("id")))
    return Message(role, parts)
