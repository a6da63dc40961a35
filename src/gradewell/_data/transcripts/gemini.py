"""Gemini's contents, as the REST API spells them (functionCall) or the SDK does (function_call)."""

import re
from typing import Any

from gradewell._core.values import Fields
from gradewell._data.tools import call_named
from gradewell._data.transcripts.message import (
    Message,
    Omitted,
    Part,
    ReadParts,
    Returned,
    as_list,
    filled,
    media,
    role_of,
)

_CAPITAL = re.compile("[A-Z]")
_ABOUT_A_PART = ("thought", "thought_signature", "_metadata", "media_resolution")
_CODE = "code_execution"


def is_message(item: Fields) -> bool:
    """The user's role may be left out. An event of Google's agent kit has a content inside."""
    content = filled(item.get("content") if "author" in item else item)
    if not isinstance(parts := content.get("parts"), list) or content.keys() & {
        "content",
        "tool_calls",
    }:
        return False
    return "role" in content or any(read_part(filled(part)) is not None for part in parts)


def read(item: Fields, read_parts: ReadParts) -> list[Message]:
    content = item["content"] if "author" in item else item
    role = role_of(content.get("role") or "user")
    return [Message(role, read_parts(as_list(content["parts"])), "role" not in filled(content))]


def read_part(part: Fields) -> Part | None:
    fields = _snake_case(part)
    match [(key, value) for key, value in fields.items() if not key.endswith(_ABOUT_A_PART)]:
        case [] if fields.keys() & {"thought", "thought_signature"}:
            return Omitted(part)
        case [("text", str(text))]:
            return Omitted(part) if fields.get("thought") else text
        case [("function_call", dict(call))]:
            return call_named(call.get("name"), call.get("args"), call.get("id"))
        case [("function_response", dict(answer))]:
            return _returned(answer)
        case [("executable_code", dict(code))]:
            return call_named(_CODE, {"code": code.get("code")}, is_hosted=True)
        case [("code_execution_result", dict(ran))]:
            is_error = ran.get("outcome") not in (None, "OUTCOME_OK")
            return Returned(ran.get("output"), tool=_CODE, is_error=is_error)
        case [("inline_data" | "file_data", dict(file))]:
            file = _snake_case(file)
            return media(
                part, file.get("mime_type"), data=file.get("data"), url=file.get("file_uri")
            )
    return None


def _returned(answer: Fields) -> Returned:
    """A response must be an object, so the SDK wraps a tool's value, or its error, in one."""
    value, is_error = answer.get("response"), False
    match list(filled(value).items()):
        case [("result" | "output" | "error" as key, held)]:
            value, is_error = held, key == "error"
    return Returned(value, answer.get("id"), answer.get("name"), is_error)


def _snake_case(value: Any) -> Fields:
    """Only the outer keys: those inside arguments and results are the user's."""
    return {
        _CAPITAL.sub(lambda letter: f"_{letter[0].lower()}", key): item
        for key, item in filled(value).items()
    }
