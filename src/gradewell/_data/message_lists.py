"""Telling whether a value is meant as messages, and getting at them. It may be any JSON."""

import re
from typing import Any

from gradewell._core.values import Fields
from gradewell._data import tools
from gradewell._data.paths import look_up

APPROVAL = "mcp_approval_request"
# Neither said to the user nor done.
UNSEEN = (
    *("reasoning", "thinking", "redacted_thinking", "compaction", "item_reference"),
    *("mcp_list_tools", "mcp_approval_response", APPROVAL),
)

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_TELLING_KINDS = (
    *("function_call", "function_call_output", "tool_call", "tool_use", "output_text"),
    *("web_search_call", "code_interpreter_call", "image_generation_call", "computer_call"),
    *("shell_call", "local_shell_call", "apply_patch_call"),
)
_OPENS_AS_LIST = re.compile(r"""\s*(?:\{\s*["']messages["']\s*:\s*)?\[\s*\{""")
_SIGN_OF_MESSAGES = re.compile(
    rf"""["'](?:role["']\s*:\s*["'](?:{"|".join(_ROLES)})"""
    rf"""|type["']\s*:\s*["'](?:reasoning|{"|".join(_TELLING_KINDS)}))["']"""
)


def messages_in(value: Any, name: str) -> list[Any] | None:
    """None if the value, or the JSON in it, is not meant as messages. Broken JSON raises."""
    if isinstance(value, str) and _OPENS_AS_LIST.match(value) and _SIGN_OF_MESSAGES.search(value):
        held = tools.listed(value, name)  # which says where JSON that was cut short ends
        value = held if value.lstrip().startswith("[") else held[0]
    items = _items(tools.decoded(value))
    if items and all(map(_is_chat_call, items)):
        return [{"role": "assistant", "tool_calls": items}]
    if not any(map(_is_surely_message, items)):
        return None
    are_parts = all(isinstance(item, dict) and "role" not in item for item in items)
    if are_parts and any(kind_of(item) in tools.TEXT_PARTS for item in items):
        return [{"role": "assistant", "content": items}]  # the content of one reply
    return items


def kind_of(part: Any) -> str:
    return str(part.get("type")) if isinstance(part, dict) else ""


def message_of(item: Any) -> Fields | None:
    """With its role in lower case. A Responses item that has no role becomes a message's part."""
    if not isinstance(item, dict):
        return None
    if isinstance(item.get("role"), str):
        return item | {"role": item["role"].strip().lower()}
    kind = kind_of(item)
    if tools.is_result(kind):
        return {"role": "tool", "content": [item]}
    is_known = tools.is_call(kind) or kind in UNSEEN
    return {"role": "assistant", "content": [item]} if is_known else None


def _items(value: Any) -> list[Any]:
    if not isinstance(value, dict):
        return value if isinstance(value, list) else []
    if value.get("object") == "chat.completion":
        return [look_up(value, "choices[0].message")]
    held = value.get("output" if value.get("object") == "response" else "messages")
    if not isinstance(held, list):
        return [value]
    return [{"role": "system", "content": value["system"]}, *held] if value.get("system") else held


def is_surely_call(part: Fields) -> bool:
    return _is_chat_call(part) or (tools.is_call(kind_of(part)) and _is_surely_message(part))


def _is_chat_call(item: Any) -> bool:
    arguments = look_up(item, "function.arguments") if kind_of(item) == "function" else None
    return isinstance(arguments, str | dict)


def _is_surely_message(item: Any) -> bool:
    """An application's own JSON may have a `role` or a `type` too."""
    message = message_of(item)
    if message is None or message["role"] not in _ROLES:
        return False
    if "role" not in item:
        if kind_of(item) in UNSEEN:
            return bool(item.keys() & {"arguments", "signature"} or {"id", "summary"} <= set(item))
        has_call = item.keys() & {"arguments", "input", "queries"}
        return bool(has_call) or kind_of(item) in _TELLING_KINDS
    return bool(item.keys() & {"content", "tool_calls", "function_call", "refusal", "audio"})
