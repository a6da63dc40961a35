"""OpenInference's conventions, which flatten lists into indexed keys."""

from gradewell._core.values import Fields
from gradewell._data.tools import call_named, decoded, first
from gradewell._data.traces.span import Span
from gradewell._data.traces.step import Document, Kind, Step, indexed
from gradewell._data.transcripts.formats import read_parts
from gradewell._data.transcripts.message import Message, Omitted, Part, Returned, media, role_of

SESSION_KEYS: tuple[str, ...] = ("session.id",)

_KINDS: dict[str, Kind] = {
    "LLM": "model",
    "TOOL": "tool",
    "RETRIEVER": "retrieval",
    "RERANKER": "reranking",
    **dict.fromkeys(("GUARDRAIL", "EVALUATOR"), "guard"),
    **dict.fromkeys(("AGENT", "CHAIN"), "flow"),
}
_SWITCH = "Unset the OPENINFERENCE_HIDE_* variables in the app, or its TraceConfig's hide_* options"


def read(span: Span) -> Step | None:
    said = span.attributes
    if not (kind := _kind_of(said)):
        return None
    step = Step(span, kind, _SWITCH, given=said.get("input.value"))
    step.returned = said.get("output.value")
    if kind == "tool":
        return step.as_tool(said.get("tool.name"), first(said, "tool.id", "tool_call.id"))
    step.inputs = [_message(each, "user") for each in indexed(said, "llm.input_messages")]
    step.outputs = [_message(each, "assistant") for each in indexed(said, "llm.output_messages")]
    if not step.inputs and not step.outputs:  # a text completion
        prompts = [each.get("prompt.text") for each in indexed(said, "llm.prompts")]
        choices = [each.get("completion.text") for each in indexed(said, "llm.choices")]
        step.inputs = [Message("user", read_parts(text)) for text in prompts]
        step.outputs = [Message("assistant", read_parts(text)) for text in choices[:1]]
    step.tools = [decoded(each.get("tool.json_schema")) for each in indexed(said, "llm.tools")]
    found = indexed(said, "retrieval.documents") or indexed(said, "reranker.output_documents")
    step.documents = [Document(d.get("document.id"), d.get("document.content")) for d in found]
    step.model = said.get("llm.model_name")
    step.input_tokens = said.get("llm.token_count.prompt")
    step.output_tokens = said.get("llm.token_count.completion")
    step.is_filtered = said.get("llm.finish_reason") == "content_filter"
    return step


def _kind_of(said: Fields) -> Kind | None:
    """The kind's own attribute may have been dropped, or left out of a span written by hand."""
    if named := said.get("openinference.span.kind"):
        return _KINDS.get(str(named).upper())
    if any(key.startswith(("llm.input_messages.", "llm.output_messages.")) for key in said):
        return "model"
    if any(key.startswith("retrieval.documents.") for key in said):
        return "retrieval"
    return "flow" if "input.value" in said and "gen_ai.operation.name" not in said else None


def _message(said: Fields, usual_role: str) -> Message:
    role, content = role_of(said.get("message.role", usual_role)), said.get("message.content")
    parts = list(map(_part, indexed(said, "message.contents"))) or read_parts(content)
    if role == "tool":
        return Message(
            role, [Returned(Message(role, parts).text, said.get("message.tool_call_id"))]
        )
    for call in indexed(said, "message.tool_calls"):
        name, arguments = (call.get(f"tool_call.function.{key}") for key in ("name", "arguments"))
        parts.append(call_named(name, arguments, call.get("tool_call.id")))
    return Message(role, parts)


def _part(said: Fields) -> Part:
    kind, text = said.get("message_content.type", "text"), said.get("message_content.text")
    if kind in ("reasoning", "tool_use"):  # a call is among the message's tool_calls too
        return Omitted(said)
    if isinstance(text, str):
        return text
    return media(said, kind, url=said.get("message_content.image.image.url"))
