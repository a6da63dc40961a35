"""LangChain's messages: the objects, and what model_dump, messages_to_dict and dumpd write."""

from gradewell._core.values import Fields
from gradewell._data.tools import ToolCall, call_named, call_of, first
from gradewell._data.transcripts.message import (
    Message,
    Part,
    ReadParts,
    Returned,
    as_list,
    filled,
    media,
    role_of,
)

_TYPES = ("human", "ai", "system", "tool", "function", "chat")
_OWN_KEYS = ("additional_kwargs", "response_metadata", "tool_call_id")


def is_message(item: Fields) -> bool:
    kind, fields = _opened(item)
    return kind in _TYPES and "content" in fields and (kind == "chat" or "role" not in fields)


def read(item: Fields, read_parts: ReadParts) -> list[Message]:
    kind, fields = _opened(item)
    role = role_of(fields.get("role") if kind == "chat" else kind)
    is_sure = (
        fields is not item or kind in ("human", "ai") or any(map(item.__contains__, _OWN_KEYS))
    )
    if role == "tool":
        call_id, is_error = fields.get("tool_call_id"), fields.get("status") == "error"
        result = Returned(fields["content"], call_id, fields.get("name"), is_error)
        return [Message(role, [result], is_doubtful=not is_sure)]
    raw = filled(fields.get("additional_kwargs"))
    listed = [*as_list(fields.get("tool_calls")), *as_list(fields.get("invalid_tool_calls"))]
    calls = [
        call_of(filled(call) | {"type": "function", "error": None})  # an error is the parser's
        for call in listed or as_list(first(raw, "tool_calls", "function_call"))
    ]
    # The content may hold the same calls again, in the provider's form.
    ids = {str(call.id) for call in calls}
    parts = [
        part
        for part in read_parts(fields["content"] or raw.get("refusal"))
        if not (isinstance(part, ToolCall) and str(part.id) in ids)
    ]
    return [Message(role, [*parts, *calls], is_doubtful=not is_sure)]


def read_part(part: Fields) -> Part | None:
    """LangChain's own content blocks. The content may also hold any provider's."""
    match part:
        case {"type": "image"}:
            kind, url = part.get("mime_type") or "image", first(part, "url", "image_url")
            return media(part, kind, data=first(part, "base64", "data"), url=url)
        case {"type": "text-plain", "text": str(text)}:
            return text
        case {"type": "server_tool_call", "args": arguments}:
            return call_named(part.get("name"), arguments, part.get("id"), is_hosted=True)
        case {"type": "invalid_tool_call"}:
            return call_named(part.get("name"), part.get("args"), part.get("id"))
        case {"type": "server_tool_result"}:
            is_error = part.get("status") == "error"
            return Returned(part.get("output"), part.get("tool_call_id"), is_error=is_error)
    return None


def _opened(item: Fields) -> tuple[str, Fields]:
    """A message's type, such as "ai" for an AIMessageChunk, and its fields."""
    match item:
        case {"lc": _, "id": [*_, name], "kwargs": dict(fields)} | {
            "type": name,
            "data": dict(fields),
        }:
            pass
        case _:
            name, fields = item.get("type"), item
    return str(name).removesuffix("Chunk").removesuffix("Message").lower(), fields
