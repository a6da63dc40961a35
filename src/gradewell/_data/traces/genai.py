"""OpenTelemetry's conventions for generative AI: today's attributes, and the older span events."""

from typing import Any

from gradewell._core.values import Fields
from gradewell._data.tools import decoded, first
from gradewell._data.traces.span import Span
from gradewell._data.traces.step import Document, Kind, Step, is_cut_json
from gradewell._data.transcripts.formats import read_item, read_parts
from gradewell._data.transcripts.message import Message, as_list, filled, role_of

SESSION_KEYS: tuple[str, ...] = ("gen_ai.conversation.id",)

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "generate_content", "text_completion"), "model"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow"), "flow"),
    "execute_tool": "tool",
    "retrieval": "retrieval",
}
_SWITCH = (
    "Set OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY in the app"
)
_SWITCHES = {"pydantic-ai": "Give Pydantic AI InstrumentationSettings(include_content=True)"}
_MODELS = ("gen_ai.response.model", "gen_ai.request.model")
_INPUTS = ("gen_ai.input.messages", "gen_ai.prompt")
_OUTPUTS = ("gen_ai.output.messages", "gen_ai.completion")
_SYSTEM, _TOOLS = "gen_ai.system_instructions", "gen_ai.tool.definitions"
_DOCUMENTS = "gen_ai.retrieval.documents"
_SPEAKERS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def read(span: Span) -> Step | None:
    said = span.attributes
    is_unnamed_call = first(said, *_MODELS, *_INPUTS, *_OUTPUTS) is not None
    operation = said.get("gen_ai.operation.name", "chat" if is_unnamed_call else "")
    return read_as(span, kind) if (kind := _KINDS.get(str(operation))) else None


def read_as(span: Span, kind: Kind) -> Step:
    said = {k: v for event in span.events for k, v in event.attributes.items()} | span.attributes
    step = Step(span, kind, _SWITCHES.get(span.scope, _SWITCH))
    if kind == "tool":
        step.given = first(said, "gen_ai.tool.call.arguments", "tool_arguments")
        step.returned = first(said, "gen_ai.tool.call.result", "tool_response")
        return step.as_tool(said.get("gen_ai.tool.name"), said.get("gen_ai.tool.call.id"))
    step.is_cut = any(
        is_cut_json(said.get(key)) for key in (*_INPUTS, *_OUTPUTS, _SYSTEM, _TOOLS, _DOCUMENTS)
    )
    asked, answered = _in_events(span)
    step.inputs = _messages(first(said, *_INPUTS) or asked, "user")
    step.outputs = _messages(first(said, *_OUTPUTS) or answered, "assistant")
    if step.inputs and (system := decoded(said.get(_SYSTEM))):
        step.inputs.insert(0, Message("system", read_parts(system)))
    step.returned = said.get("final_result")  # Pydantic AI's
    step.tools = as_list(decoded(said.get(_TOOLS)))
    step.documents = [
        Document(each.get("id"), first(each, "content", "text"))
        for each in map(filled, as_list(decoded(said.get(_DOCUMENTS))))
    ]
    step.model = first(said, *_MODELS)
    step.input_tokens = first(said, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens")
    step.output_tokens = first(said, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens")
    step.is_filtered = "content_filter" in as_list(said.get("gen_ai.response.finish_reasons"))
    return step


def _messages(value: Any, role: str) -> list[Message]:
    """Empty if any of them has only its outline, which is what is left with content off."""
    items = as_list(decoded(value))
    if not all(isinstance(item, dict) and "role" in item for item in items):
        return [Message(role, read_parts(value))]
    messages = []
    for item in items:
        if "parts" in item:
            if {"type": "text"} in as_list(item["parts"]):
                return []
            messages.append(Message(role_of(item["role"]), read_parts(item["parts"])))
        elif item.keys() & {"content", "tool_calls"}:
            messages += read_item(item)
        else:
            return []
    return messages


def _in_events(span: Span) -> tuple[list[Fields], list[Fields]]:
    """The messages that have an event each, as Azure's SDKs and some bridges from logs write."""
    asked, answered = [], []
    for event in span.events:
        body = filled(decoded(event.attributes.get("gen_ai.event.content"))) or event.attributes
        body = body | {key: decoded(body[key]) for key in ("message", "tool_calls") if key in body}
        if role := _SPEAKERS.get(event.name):
            asked.append({"role": role, "tool_call_id": body.get("id")} | body)
        elif event.name == "gen_ai.choice":
            reply = body.get("message", {})
            reply = reply if isinstance(reply, dict) else {"content": reply}
            answered.append({"role": "assistant"} | reply)
    return asked, answered
