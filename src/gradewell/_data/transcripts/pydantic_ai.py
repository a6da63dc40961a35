"""Pydantic AI's requests and responses. One request may hold several speakers' parts."""

from typing import Any

from gradewell._core.values import Fields, as_text
from gradewell._data.tools import call_named, content_text, decoded
from gradewell._data.transcripts.message import (
    Message,
    Omitted,
    Part,
    ReadParts,
    Returned,
    as_list,
    filled,
    media,
    unknown_part,
)

_OUTPUT_TOOL = "final_result"  # a structured answer is written as a call of this tool
_BOOKKEEPING = ("instruction-baseline", "model-settings-delta", "tool-availability-delta")


def is_message(item: Fields) -> bool:
    return item.get("kind") in ("request", "response") and isinstance(item.get("parts"), list)


def read(item: Fields, read_parts: ReadParts) -> list[Message]:
    is_doubtful = not any("part_kind" in filled(part) for part in item["parts"])
    if item["kind"] == "response":
        return [Message("assistant", list(map(_response_part, item["parts"])), is_doubtful)]
    messages = [
        Message(*_request_part(part), is_doubtful, refuses_answer=_refuses_answer(part))
        for part in item["parts"]
    ]
    if instructions := item.get("instructions"):
        messages.insert(
            0, Message("system", [as_text(instructions)], is_doubtful, is_standing=True)
        )
    return messages


def _request_part(part: Any) -> tuple[str, list[Part]]:
    match part:
        case {"part_kind": "system-prompt", "content": str(text)}:
            return "system", [text]
        case {"part_kind": "user-prompt", "content": content}:
            return "user", list(map(_user_content, as_list(content)))
        case {"part_kind": "instruction" | "instruction-delta", "content": str(text)}:
            return "system", [text]
        case {"part_kind": kind} if kind in _BOOKKEEPING or _refuses_answer(part):
            return "system", [Omitted(part)]
        case {"part_kind": "tool-return"} if _is_output(part):
            return "tool", [Omitted(part)]
        case {"part_kind": "tool-return" | "retry-prompt"}:
            return "tool", [_returned(part)]
    return "user", [unknown_part(part)]


def _response_part(part: Any) -> Part:
    match part:
        case {"part_kind": "text", "content": str(text)}:
            return text
        case {"part_kind": "thinking" | "compaction"}:
            return Omitted(part)
        case {"part_kind": "tool-call"} if _is_output(part):
            return content_text(decoded(part.get("args")))
        case {"part_kind": "tool-call" | "builtin-tool-call" as kind}:
            name, call_id = part.get("tool_name"), part.get("tool_call_id")
            return call_named(name, part.get("args"), call_id, is_hosted=kind != "tool-call")
        case {"part_kind": "builtin-tool-return"}:
            return _returned(part)
        case {"part_kind": "file", "content": dict(file)}:
            return _user_content(file)
    return unknown_part(part)


def _user_content(content: Any) -> Part:
    match content:
        case str(text) | {"kind": "text-content", "content": str(text)}:
            return text
        case {"kind": "structured-content", "value": value}:
            return as_text(value)
        case {"kind": "cache-point"}:
            return Omitted(content)
        case {"kind": "image-url"}:
            return media(content, "image", url=content.get("url"))
        case {"kind": "binary"}:
            return media(content, content.get("media_type"), data=content.get("data"))
    return unknown_part(content)


def _returned(part: Fields) -> Returned:
    is_error = part["part_kind"] == "retry-prompt" or part.get("outcome") not in (None, "success")
    return Returned(part.get("content"), part.get("tool_call_id"), part.get("tool_name"), is_error)


def _refuses_answer(part: Any) -> bool:
    """Whether the framework sent an answer back to the model, so that the user never saw it."""
    match part:
        case {"part_kind": "retry-feedback"}:
            return True
        case {"part_kind": "retry-prompt"}:
            return _is_output(part) or not part.get("tool_name")
        case {"part_kind": "tool-return", "outcome": "retried"}:
            return _is_output(part)
    return False


def _is_output(part: Fields) -> bool:
    """Older versions have no `tool_kind`, and only the default name tells."""
    name = str(part.get("tool_name"))
    is_default = name == _OUTPUT_TOOL or name.startswith(f"{_OUTPUT_TOOL}_")
    return is_default or part.get("tool_kind") == "output"
