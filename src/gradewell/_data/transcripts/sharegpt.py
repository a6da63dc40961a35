"""ShareGPT's `from` and `value`, with calls as LLaMA-Factory or Hermes writes them."""

from collections.abc import Callable
from typing import Any

from gradewell._core.values import Fields
from gradewell._data.tools import call_of, decoded
from gradewell._data.transcripts.message import (
    ROLES,
    Message,
    Part,
    ReadParts,
    Returned,
    Unknown,
    as_list,
    filled,
    role_of,
)


def is_message(item: Fields) -> bool:
    return isinstance(item.get("from"), str) and "value" in item


def read(item: Fields, read_parts: ReadParts) -> list[Message]:
    role, value = role_of(item["from"]), item["value"]
    if role == "function_call":
        return [Message("assistant", list(map(_call, as_list(decoded(value)))))]
    if role in ("tool", "function_response"):
        return [Message("tool", _tagged(value, "tool_response", _result) or [Returned(value)])]
    calls = _tagged(value, "tool_call", _call) if role == "assistant" else []
    return [Message(role, calls or read_parts(value), is_doubtful=role not in ROLES)]


def _tagged(value: Any, tag: str, read_tagged: Callable[[Any], Part]) -> list[Part]:
    """The parts of a text that has JSON in such tags. Empty if it has none."""
    if not isinstance(value, str) or f"</{tag}>" not in value:
        return []
    before, *pieces = value.split(f"<{tag}>")
    parts: list[Part] = [before.strip()]
    for piece in pieces:
        inside, _, after = piece.partition(f"</{tag}>")
        parts += [read_tagged(decoded(inside.strip())), after.strip()]
    return [part for part in parts if part != ""]


def _call(value: Any) -> Part:
    if isinstance(value, dict):
        return call_of(value)
    return Unknown(value, "has a tool call that is no JSON object")


def _result(value: Any) -> Part:
    if filled(value).keys() >= {"name", "content"}:
        return Returned(value["content"], tool=value["name"])
    return Returned(value)
