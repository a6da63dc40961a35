"""The fields of a message in a node's template: `## name:`, `## tool_calls:` and their like.

As with roles, only the template's own lines count, so they are marked before any data is seen.
"""

import ast
import contextlib
import json
import re
import secrets
from typing import Any

from gradewell._core.chat import ChatMessage
from gradewell._core.errors import RowError

_MARK = f"({secrets.randbits(128)})"
_HEAD = r"^[ \t]*#{0,2}[ \t]*(?:%s)[ \t]*:[ \t]*$"
_FIELD = re.compile(_HEAD % "name|content|tool_calls|tool_call_id", re.M)
_TOOL_ROLE = re.compile(
    rf"^[ \t]*#?[ \t]*(?i:tool)[ \t]*:(?=[ \t]*\n\s*{_HEAD % 'tool_call_id'})", re.M
)


def with_fields_marked(source: str) -> str:
    """A tool's message is opened as a user's, and is known later by its `tool_call_id`."""
    return _FIELD.sub(rf"{_MARK}\g<0>{_MARK}", _TOOL_ROLE.sub("user:", source))


def with_fields_read(message: ChatMessage) -> ChatMessage:
    """Marked lines that do not make up a message's fields stay text."""
    content = message["content"]
    if isinstance(content, str):
        return _read(message, content)
    first, *others = content
    if "text" in first:
        message = _read(message, first["text"])
        first = first | {"text": message["content"]}
    others = [p | {"text": p["text"].replace(_MARK, "")} if "text" in p else p for p in others]
    return message | {"content": [first, *others] if first.get("text", True) else others}


def _read(message: ChatMessage, text: str) -> ChatMessage:
    opening, *parts = text.split(_MARK)
    opening = opening.strip()
    match [line.strip(" \t#:") for line in parts[::2]]:
        case ["tool_calls"] if message["role"] == "assistant":
            return message | {"content": opening or None, "tool_calls": _calls(parts[1].strip())}
        case ["name" | "tool_call_id" as key, "content", *_] if not opening:
            fields = {key: parts[1].strip(), "content": "".join(parts[3:]).strip()}
            if key == "tool_call_id":
                return message | fields | {"role": "tool"}
            if len(fields[key].split()) == 1:
                return message | fields
    return message | {"content": text.replace(_MARK, "")}


def _calls(text: str) -> list[Any]:
    """From a list as Python or JSON writes it, or as an llm node prints it: an item a line."""
    listed = text if text.startswith("[") else "[" + text.replace("\n", ",") + "]"
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            calls = parse(listed)
            if isinstance(calls, list) and calls and all(isinstance(c, dict) for c in calls):
                return calls
    raise RowError("input", f"tool_calls must be a list of calls, not {text[:60]!r}")
