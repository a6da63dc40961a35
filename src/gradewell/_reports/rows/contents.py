"""A row's values as a page shows them: texts, images and messages."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import Conversation, text_of
from gradewell._data.images import Picture, picture_of
from gradewell._data.tools import TEXT_PARTS, ToolCall
from gradewell._data.transcripts import openai_chat
from gradewell._data.transcripts.formats import INSTRUCTIONS, are_surely_messages, read_item
from gradewell._data.transcripts.message import Message, Omitted, Part, Returned, Unknown, filled

_DEEPEST = 5
_LONGEST_RECORD = 100  # characters of a list's entry that is shown on one line


class Block(Struct):
    kind: Literal["text", "code", "image", "field", "message", "empty"]
    text: str = ""  # a field's name, or a message's role
    blocks: list["Block"] = []
    picture: Picture | None = None
    turn: int | None = None  # of a reply that is scored as one, counted from 1


def fields_of(values: Fields, depth: int = 0) -> list[Block]:
    """All of a row's, as an empty response matters. Further in, those that hold something."""
    empty = [] if depth else [Block("empty")]
    fields = (Block("field", k, _blocks(value, depth + 1) or empty) for k, value in values.items())
    return [field for field in fields if field.blocks]


def transcript(conversation: Conversation, depth: int = 0) -> list[Block]:
    turns = {reply.at: turn for turn, (_, _, reply) in enumerate(conversation.replies, 1)}
    return [
        Block("message", _speaker(message), _said(message, depth + 1), turn=turns.get(index))
        for index, message in enumerate(conversation.messages)
    ]


def verbatim(message: dict[str, Any]) -> Block:
    """A message whose text is shown exactly, whatever it looks like."""
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    blocks = [
        Block("image", picture=picture)
        if isinstance(part, dict) and (picture := picture_of(part))
        else Block("code", text_of(part))
        for part in parts
    ]
    return Block("message", message["role"], blocks)


def walk(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block
        yield from walk(block.blocks)


def origins_in(blocks: Iterable[Block]) -> list[str]:
    """The other hosts that images are at."""
    pictures = (block.picture for block in walk(blocks) if block.picture)
    return list(dict.fromkeys(picture.origin for picture in pictures if picture.origin))


def _blocks(value: Any, depth: int) -> list[Block]:
    if value in (None, [], {}) or (isinstance(value, str) and not value.strip()):
        return []
    if picture := picture_of(value):
        return [Block("image", picture=picture)]
    if depth > _DEEPEST:
        return [Block("code", as_text(value))]
    if isinstance(value, str):
        held = _held_in(value)
        return [Block("text", value)] if held is None else _blocks(held, depth)
    with suppress(RowError):
        whole = Conversation(value)
        shown = (whole.held.key, *INSTRUCTIONS)
        others = {key: item for key, item in whole.notes.items() if key not in shown}
        return transcript(whole, depth) + fields_of(others, depth)
    if isinstance(value, list):
        if all(isinstance(item, int | float) for item in value):
            return [Block("text", as_text(value))]
        if all(map(_is_short_record, value)):
            return [Block("code", "\n".join(map(as_text, value)))]
        return [block for item in value for block in _blocks(item, depth + 1)]
    if not isinstance(value, dict):
        return [Block("text", as_text(value))]
    if value.get("type") in TEXT_PARTS and "text" in value:
        return [Block("text", text_of(value))]
    return _tool_call(value) or fields_of(value, depth)


def _is_short_record(item: Any) -> bool:
    is_record = isinstance(item, dict) and "type" not in item and len(item) > 1
    is_record = is_record and not any(map(picture_of, (item, *item.values())))
    return is_record and "function" not in item and len(as_text(item)) <= _LONGEST_RECORD


def _held_in(text: str) -> Any:
    """The messages or images that a spreadsheet holds as JSON in a cell. Other JSON is text."""
    if text.lstrip().startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError, RowError):
            value = msgspec.json.decode(text)
            parts = value if isinstance(value, list) else [value]
            if any(isinstance(each, dict) and picture_of(each) for each in parts):
                return value
            return value if Conversation(value).messages else None
    return None


def _speaker(message: Message) -> str:
    """Some formats put a tool's results in a message of the user's."""
    are_results = message.parts and all(isinstance(part, Returned) for part in message.parts)
    return "tool" if are_results else message.role or "unknown"


def _said(message: Message, depth: int) -> list[Block]:
    """Its parts, and what stands beside them. Of a library's dump, that is only our own notes."""
    written = filled(message.written)
    is_plain = "role" in written and "parts" not in written
    unread = (filled(part.written) for part in message.parts if isinstance(part, Unknown))
    shown = {"role", *openai_chat.BODY, *(key for each in unread for key in each)}
    routine = (("type", "message"), ("status", "completed"))  # which every Responses message has
    others = {
        key: value
        for key, value in written.items()
        if (is_plain or key in openai_chat.NOTES)
        and key not in shown
        and (key, value) not in routine
    }
    blocks = [block for part in message.parts for block in _part(part, depth)]
    return blocks + fields_of(others, depth)


def _part(part: Part, depth: int) -> list[Block]:
    match part:
        case ToolCall():
            return _call(part)
        case Returned(content, is_error=is_error):
            return fields_of({"error": content}, depth) if is_error else _blocks(content, depth)
        case Omitted(written) | Unknown(written):
            return (
                fields_of(written, depth) if isinstance(written, dict) else _blocks(written, depth)
            )
    return _blocks(part, depth)


def _tool_call(value: Fields) -> list[Block]:
    match messages := read_item(value):
        case [Message(parts=[ToolCall() as call])] if are_surely_messages(messages):
            return _call(call)
    return []


def _call(call: ToolCall) -> list[Block]:
    blocks = [Block("code", as_text(call.arguments))]
    if result := call.result:
        blocks += fields_of(
            {"error" if result.is_error else "result": as_text(result.value)}, _DEEPEST
        )
    return [Block("field", f"Calls {call.name or 'a tool'}", blocks)]
