"""OpenAI's chat messages. Azure, Anthropic and Bedrock put their own parts in the same shape."""

import re
from typing import Any

from gradewell._core.values import Fields, as_text
from gradewell._data.tools import ToolCall, call_of, first
from gradewell._data.transcripts.message import (
    ImagePart,
    Message,
    Omitted,
    Part,
    ReadParts,
    Returned,
    Unknown,
    as_list,
    described,
    filled,
    media,
    role_of,
)

_CALLS = ("tool_calls", "function_call", "tools_called")  # the last is DeepEval's
BODY = ("content", "refusal", "audio", *_CALLS)
NOTES = ("context", "retrieval_context", "ground_truth")
_ABOUT = ("role", "name", "id", "type", "status", "tool_call_id", *NOTES)
# Where other formats keep what must not be lost, such as toolCalls.
_OTHER_BODIES = re.compile(
    r"(?i)(tool|function)_?(call|invocation|use|result|response)s?|parts|images"
)
_OWN_PARTS = ("text", "image_url", "refusal", "input_audio", "file")


def is_message(item: Fields) -> bool:
    return isinstance(item.get("role"), str)


def read(item: Fields, read_parts: ReadParts) -> list[Message]:
    role, content = role_of(item["role"]), item.get("content")
    if content in (None, "", []):
        content = item.get("refusal") or filled(item.get("audio")).get("transcript") or content
    parts = read_parts(content)
    if role == "tool":
        parts = _results(item, parts)
    parts += [
        call_of(filled(call)) for call in as_list(next(filter(None, map(item.get, _CALLS)), None))
    ]
    has_body = not item.keys().isdisjoint(BODY)
    for key, value in item.items():
        if value and key not in BODY and _OTHER_BODIES.fullmatch(key):
            parts.append(Unknown({key: value}, f'has "{key}", which cannot be read'))
    if not has_body and (rest := {k: v for k, v in item.items() if v and k not in _ABOUT}):
        parts = [Unknown(rest, f'has no "content" ({described(rest)})')]
    return [Message(role, parts, is_doubtful=not has_body)]


def _results(item: Fields, parts: list[Part]) -> list[Part]:
    """A tool's message is one result, unless its parts are results themselves."""
    results = [part for part in parts if isinstance(part, Returned)]
    if not results:
        is_error = bool(item.get("is_error")) or item.get("status") == "error"
        results = [Returned(item.get("content"), is_error=is_error)]
        parts = [*results]
    for result in results:
        if result.call_id is None:
            result.call_id = item.get("tool_call_id")
        result.tool = result.tool or first(item, "name", "tool_name")
    return parts


def image_of(part: Fields) -> Part:
    """The image of a part whose `image_url` is an address, or an object that holds one."""
    image = part.get("image_url")
    return media(part, "image", url=image.get("url") if isinstance(image, dict) else image)


def read_part(part: Fields) -> Part | None:
    match part:
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return text
        case {"type": "image_url"}:
            return image_of(part)
        case {"type": "input_audio" | "audio_url" | "video_url"}:
            return media(part, None)
    return call_of(part) if is_call(part) else None


def is_call(item: Any) -> bool:
    match item:
        case {"type": "function", "function": {"arguments": str() | dict()}}:
            return True
    return False


def write(message: Message) -> list[Fields]:
    """A message as a chat model takes it. One that was written so stays as it is."""
    if _is_native(written := message.written):
        return [written | {"role": "function" if written["role"] == "function" else message.role}]
    notes = {key: value for key in NOTES if (value := message.noted(key)) is not None}
    content = [each for part in message.parts if (each := _written_part(part))]
    calls = [part for part in message.parts if isinstance(part, ToolCall)]
    results = [_written_result(part) for part in message.parts if isinstance(part, Returned)]
    if any(isinstance(part, Returned | Omitted) for part in message.parts) and not (
        content or calls
    ):
        return results
    is_text = all(each.get("type") == "text" for each in content)
    said = {"role": message.role, "content": message.text if is_text else content} | notes
    if not calls:
        return [*results, said]
    return [said | {"tool_calls": list(map(written_call, calls))}, *results]


def _is_native(item: Any) -> bool:
    if not isinstance(item, dict) or not is_message(item) or item.keys().isdisjoint(BODY):
        return False
    parts = item["content"] if isinstance(item.get("content"), list) else []
    return all(filled(part).get("type") in _OWN_PARTS for part in parts)


def _written_part(part: Part) -> Fields | None:
    if isinstance(part, Unknown):  # the server may know it, and refuses it if not
        return part.written if isinstance(part.written, dict) else None
    if isinstance(part, ImagePart):
        return {"type": "image_url", "image_url": {"url": part.url}}
    return {"type": "text", "text": part} if isinstance(part, str) and part else None


def written_call(call: ToolCall) -> Fields:
    function = {"name": call.name, "arguments": as_text(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}


def _written_result(part: Returned) -> Fields:
    content = as_text(part.result.value)
    return {"role": "tool", "tool_call_id": part.call_id, "content": content}
