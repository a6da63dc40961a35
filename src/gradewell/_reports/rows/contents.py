"""A row's values as a page shows them: texts, images and messages."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import messages_of, replies_in, text_of
from gradewell._data.images import Picture, picture_of
from gradewell._data.tools import IMAGE_PARTS, TEXT_PARTS, call_of
from gradewell._data.transcripts import is_surely_call

_DEEPEST = 5
_LONGEST_RECORD = 100  # characters of a list's entry that is shown on one line


class Block(Struct):
    kind: Literal["text", "code", "image", "field", "message"]
    text: str = ""  # a field's name, or a message's role
    blocks: list["Block"] = []
    picture: Picture | None = None
    turn: int | None = None  # of a reply that is scored as one, counted from 1


def fields_of(values: Fields, depth: int = 0) -> list[Block]:
    """The ones that hold something."""
    fields = (Block("field", name, _blocks(value, depth + 1)) for name, value in values.items())
    return [field for field in fields if field.blocks]


def transcript(messages: list[dict[str, Any]], depth: int = 0) -> list[Block]:
    turns = {index: turn for turn, (_, _, index) in enumerate(replies_in(messages), 1)}
    return [
        Block("message", message["role"], _said(message, depth + 1), turn=turns.get(index))
        for index, message in enumerate(messages)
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
    if value in (None, "", [], {}):
        return []
    if picture := picture_of(value):
        return [Block("image", picture=picture)]
    if depth > _DEEPEST:
        return [Block("code", as_text(value))]
    if isinstance(value, str):
        held = _held_in(value)
        return [Block("text", value)] if held is None else _blocks(held, depth)
    with suppress(RowError):
        messages = messages_of(value)
        beside = value if isinstance(value, dict) else {}
        others = {key: item for key, item in beside.items() if key != "messages"}
        return transcript(messages, depth) + fields_of(others, depth)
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
            if any(isinstance(each, dict) and each.get("type") in IMAGE_PARTS for each in parts):
                return value
            return value if messages_of(value) else None
    return None


def _said(message: dict[str, Any], depth: int) -> list[Block]:
    spoken = ("content", "tool_calls")
    routine = (("type", "message"), ("status", "completed"))  # which every Responses message has
    others = {
        key: value
        for key, value in message.items()
        if key not in ("role", *spoken) and (key, value) not in routine
    }
    blocks = [block for key in spoken for block in _blocks(message.get(key), depth)]
    return blocks + fields_of(others, depth)


def _tool_call(part: dict[str, Any]) -> list[Block]:
    if not is_surely_call(part):
        return []
    call = call_of(part)
    blocks = [Block("code", as_text(call.arguments))]
    if result := call.result:
        blocks += fields_of(
            {"error" if result.is_error else "result": as_text(result.value)}, _DEEPEST
        )
    return [Block("field", f"Calls {call.name or 'a tool'}", blocks)]
