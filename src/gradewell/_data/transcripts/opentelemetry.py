"""The messages of OpenTelemetry's conventions for generative AI: a role, and typed parts."""

from gradewell._core.values import Fields
from gradewell._data.tools import call_named, first
from gradewell._data.transcripts.message import (
    Message,
    Part,
    ReadParts,
    Returned,
    filled,
    media,
    role_of,
)


def is_message(item: Fields) -> bool:
    parts = item.get("parts")
    has_types = isinstance(parts, list) and any("type" in filled(part) for part in parts)
    return has_types and isinstance(item.get("role"), str) and not item.get("tool_calls")


def read(item: Fields, read_parts: ReadParts) -> list[Message]:
    return [Message(role_of(item["role"]), read_parts(item["parts"]))]


def read_part(part: Fields) -> Part | None:
    """`tool_call` and `reasoning` are as in Azure's and OpenAI's messages."""
    match part:
        case {"type": "text", "content": str(text)}:
            return text
        case {"type": "server_tool_call", "server_tool_call": arguments}:
            return call_named(part.get("name"), arguments, part.get("id"), is_hosted=True)
        case {"type": "tool_call_response" | "server_tool_call_response" as kind}:
            # Pydantic AI's spans say "result".
            return Returned(
                first(part, "response", "result", kind), part.get("id"), part.get("name")
            )
        case {"type": "blob" | "uri", "modality": _}:
            kind = first(part, "mime_type", "modality")
            return media(part, kind, data=part.get("content"), url=part.get("uri"))
    return None
