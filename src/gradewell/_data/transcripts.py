"""Messages in Azure's, OpenAI's (chat and Responses) and Anthropic's formats, read into one form.

The formats group things into messages differently, so the form is flat: what was said and what was
called, in order, with each result on its call.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, as_text
from gradewell._data import tools
from gradewell._data.paths import look_up
from gradewell._data.tools import WITHHELD, ToolCall, ToolResult, content_text

_APPROVAL = "mcp_approval_request"
# Neither said to the user nor done.
_UNSEEN = (
    *("reasoning", "thinking", "redacted_thinking", "compaction", "item_reference"),
    *("mcp_list_tools", "mcp_approval_response", _APPROVAL),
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


@dataclass(frozen=True)
class Said:
    role: str
    text: str
    at: int = field(default=0, compare=False)  # the place of its message in the list


Entry = Said | ToolCall


@dataclass(frozen=True)
class Transcript:
    """What was said and what was called, in order."""

    entries: list[Entry]

    @property
    def calls(self) -> list[ToolCall]:
        return [entry for entry in self.entries if isinstance(entry, ToolCall)]

    @property
    def reply(self) -> str:
        """All that the assistant said."""
        said = (entry for entry in self.entries if isinstance(entry, Said))
        return content_text([each.text for each in said if each.role == "assistant"])

    @property
    def conduct(self) -> str:
        """All that the assistant said and did, with nothing that a tool or the user said."""
        acts = (entry for entry in self.entries if is_assistants(entry))
        return content_text(
            [each.text if isinstance(each, Said) else each.wording for each in acts]
        )

    @property
    def returned(self) -> str:
        """All that tools returned, their errors too."""
        unmatched = [e.text for e in self.entries if isinstance(e, Said) and e.role == "tool"]
        return content_text([*(as_text(result.value) for result in self.results), *unmatched])

    @property
    def results(self) -> list[ToolResult]:
        """The tools' results, without those that the provider withheld."""
        return [call.result for call in self.calls if call.result and call.result is not WITHHELD]

    @property
    def evidence(self) -> str:
        """All that the tools found."""
        found = (result for result in self.results if not result.is_error)
        return content_text([as_text(result.value) for result in found if result.value])

    @property
    def is_answer(self) -> bool:
        """Whether it is the assistant's part, even an empty one, and not only the user's words."""
        said = {entry.role for entry in self.entries if isinstance(entry, Said)}
        return bool(self.calls) or "assistant" in said or "user" not in said

    @property
    def is_unfinished(self) -> bool:
        """Whether it ends by waiting for a tool."""
        last = self.entries[-1] if self.entries else None
        return isinstance(last, ToolCall) and last.result is None

    def json_lines(self, *, numbered: bool = False) -> str:
        """A line each, so that no text can pass for another speaker's, or for a result."""
        numbers = count(1)
        return "\n".join(
            as_text({entry.role: entry.text})
            if isinstance(entry, Said)
            else as_text(({"call": next(numbers)} if numbered else {}) | entry.shown)
            for entry in self.entries
        )

    @property
    def text(self) -> str:
        return "\n\n".join(
            f"{entry.role.capitalize()}: {entry.text}"
            if isinstance(entry, Said)
            else f"Tool call: {as_text(entry.shown)}"
            for entry in self.entries
        )


def said_by(entry: Entry, role: str) -> bool:
    return isinstance(entry, Said) and entry.role == role


def is_assistants(entry: Entry) -> bool:
    """An unknown role, such as "model", may be its too."""
    return isinstance(entry, ToolCall) or entry.role not in ("user", "human", "system", "tool")


def transcript_in(value: Any, name: str, *, strict: bool = True) -> Transcript | None:
    """None if the value, or the JSON in it, is no messages. If strict, broken ones raise."""
    items = _messages_in(value, name)
    return None if items is None else read_messages(items, name if strict else None)


def read_messages(items: list[Any], name: str | None = None) -> Transcript:
    """With a `name` to blame, a fault is a RowError. With none, all that can be read is kept."""
    entries: list[Entry] = []
    waiting: list[ToolCall] = []
    left: list[ToolCall] = []  # unanswered when the user spoke, so last in line for a result

    def fault(at: int, problem: str) -> None:
        if name:
            raise RowError("input", f"{name}: message {at + 1} {problem}")

    for at, item in enumerate(items):
        if (message := message_of(item)) is None:
            fault(at, 'has no "role", and is not a tool call or a result')
            entries.append(Said("assistant", content_text(item), at))
            continue
        for part in _parts(message, at, is_last=at == len(items) - 1):
            if isinstance(part, tuple):
                if not any(_answer(each, *part, message.get("name")) for each in (waiting, left)):
                    fault(at, f"is a result, but no call before it awaits one (id: {part[0]})")
                    entries.append(Said("tool", as_text(part[1].value), at))
                continue
            entries.append(part)
            if said_by(part, "user"):
                left += waiting
                waiting.clear()
            if isinstance(part, ToolCall) and not part.name:
                fault(at, "has a tool call with no name")
            if isinstance(part, ToolCall) and not part.result:
                waiting.append(part)
    return Transcript(entries)


def _answer(waiting: list[ToolCall], call_id: Any, result: ToolResult, tool: Any) -> bool:
    """Some servers give no ids, or the same each time, so the earliest call that fits is taken."""
    for index, call in enumerate(waiting):
        has_ids = call_id is not None and call.id is not None
        if call.id == call_id if has_ids else tool in (None, call.name):
            waiting.pop(index).result = result
            return True
    return False


def _parts(message: Fields, at: int, *, is_last: bool) -> Iterator[Entry | tuple[Any, ToolResult]]:
    role, content = message["role"], message.get("content") or message.get("refusal")
    if not content and isinstance(spoken := look_up(message, "audio.transcript"), str):
        content = spoken
    parts: list[Any] = content if isinstance(content, list) else [content]
    if role in ("tool", "function") and not any(tools.is_result(_kind_of(each)) for each in parts):
        yield message.get("tool_call_id"), tools.result_of(message.get("content"))
        return
    role = "system" if role == "developer" else role
    calls = message.get("tool_calls") or message.get("function_call") or []
    words: list[Any] = []
    for part in parts:
        kind = _kind_of(part)
        if tools.is_result(kind):
            call_id, result = tools.result_in(part)
            yield message.get("tool_call_id") if call_id is None else call_id, result
        elif tools.is_call(kind) or (kind == _APPROVAL and is_last):
            if (text := content_text(words)).strip():
                yield Said(role, text, at)
            words = []
            yield tools.call_of(part)
        elif kind not in _UNSEEN:
            words.append(part)
    text = content_text(words)
    if text.strip() or (len(words) == len(parts) and not calls):  # an empty message is still one
        yield Said(role, text, at)
    for call in calls if isinstance(calls, list) else [calls]:
        yield tools.call_of(call if isinstance(call, dict) else {})


def calls_in(value: Any, name: str) -> list[ToolCall]:
    """From a list of calls, in which a name alone is a call too, or from messages."""
    items = tools.listed(value, name)
    if any(isinstance(item, dict) and "role" in item for item in items):
        return read_messages(items, name).calls
    calls = []
    for number, item in enumerate(items, 1):
        if _kind_of(item) in _UNSEEN or tools.is_result(_kind_of(item)):
            return read_messages(items, name).calls
        calls.append(tools.call_of(item if isinstance(item, dict) else {"name": item}))
        if not calls[-1].name or not isinstance(item, dict | str):
            raise RowError("input", f"{name}: call {number} has no name")
    return calls


def _messages_in(value: Any, name: str) -> list[Any] | None:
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
    if are_parts and any(_kind_of(item) in tools.TEXT_PARTS for item in items):
        return [{"role": "assistant", "content": items}]  # the content of one reply
    return items


def _kind_of(part: Any) -> str:
    return str(part.get("type")) if isinstance(part, dict) else ""


def message_of(item: Any) -> Fields | None:
    """With its role in lower case. A Responses item that has no role becomes a message's part."""
    if not isinstance(item, dict):
        return None
    if isinstance(item.get("role"), str):
        return item | {"role": item["role"].strip().lower()}
    kind = _kind_of(item)
    if tools.is_result(kind):
        return {"role": "tool", "content": [item]}
    is_known = tools.is_call(kind) or kind in _UNSEEN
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
    return _is_chat_call(part) or (tools.is_call(_kind_of(part)) and _is_surely_message(part))


def _is_chat_call(item: Any) -> bool:
    arguments = look_up(item, "function.arguments") if _kind_of(item) == "function" else None
    return isinstance(arguments, str | dict)


def _is_surely_message(item: Any) -> bool:
    """An application's own JSON may have a `role` or a `type` too."""
    message = message_of(item)
    if message is None or message["role"] not in _ROLES:
        return False
    if "role" not in item:
        if _kind_of(item) in _UNSEEN:
            return bool(item.keys() & {"arguments", "signature"} or {"id", "summary"} <= set(item))
        has_call = item.keys() & {"arguments", "input", "queries"}
        return bool(has_call) or _kind_of(item) in _TELLING_KINDS
    return bool(item.keys() & {"content", "tool_calls", "function_call", "refusal", "audio"})
