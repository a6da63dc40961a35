"""Conversations, and the text in the values that evaluators are given."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from gradewell._core.errors import RowError
from gradewell._core.values import as_text

IMAGE_PARTS = ("image_url", "input_image", "image")

_SHAPE = 'a conversation must look like {"messages": [{"role": ..., "content": ...}, ...]}'


@dataclass(frozen=True)
class Turn:
    """One reply of the assistant, with what it answers."""

    query: str
    response: str
    context: str
    ground_truth: str
    history: str  # all that was said before the query


def turns_of(conversation: Any) -> list[Turn]:
    """Each reply paired with the user's message before it. An opening greeting is only history."""
    messages, shared_context = _unpack(conversation)
    turns = []
    for start, end, index in replies_in(messages):
        asked, message = messages[start:end], messages[index]
        contexts = [shared_context, *(m.get("context") for m in (*asked, message))]
        turns.append(
            Turn(
                query=text_of([m.get("content") for m in asked]),
                response=text_of(message.get("content")),
                context=text_of(contexts),
                ground_truth=text_of(message.get("ground_truth")),
                history=text_of(messages[:start] + messages[end:index]),
            )
        )
    if not turns:
        raise RowError("input", "the conversation has no assistant reply to a user message")
    return turns


def replies_in(messages: list[dict[str, Any]]) -> Iterator[tuple[int, int, int]]:
    """For each turn: where the user's run of messages starts and ends, and where the reply is."""
    start = end = 0
    for index, message in enumerate(messages):
        role = _role(message)
        if role == "user":
            start, end = (start if end == index else index), index + 1
        elif role == "assistant" and end and not _only_calls_tools(message):
            yield start, end, index


def user_turns(conversation: Any) -> list[Any]:
    """What the user said, without the replies."""
    messages, _ = _unpack(conversation)
    return [message.get("content") for message in messages if _role(message) == "user"]


def messages_of(conversation: Any) -> list[dict[str, Any]]:
    """Its messages, with each role in lower case."""
    return [message | {"role": _role(message)} for message in _unpack(conversation)[0]]


def last_turn(conversation: Any) -> Turn:
    """The turn of the user's last message. Its response is empty if nothing answers it yet."""
    messages, context = _unpack(conversation)
    if messages and _role(messages[-1]) != "assistant":
        messages = [*messages, {"role": "assistant"}]
    return turns_of({"messages": messages, "context": context})[-1]


def noted_in(conversation: Any, key: str) -> Any:
    """A value that the conversation holds beside its messages."""
    return _as_dict(conversation).get(key)


def _unpack(conversation: Any) -> tuple[list[dict[str, Any]], Any]:
    whole = _as_dict(conversation)
    return whole["messages"], whole.get("context")


def _as_dict(conversation: Any) -> dict[str, Any]:
    if isinstance(conversation, str):  # a spreadsheet holds it as JSON in a cell
        try:
            conversation = msgspec.json.decode(conversation)
        except (msgspec.DecodeError, RecursionError) as error:
            raise RowError("input", f"the conversation is not valid JSON ({error})") from None
    if isinstance(conversation, list):
        conversation = {"messages": conversation}
    messages = conversation.get("messages") if isinstance(conversation, dict) else None
    if not isinstance(messages, list) or not all(map(_is_message, messages)):
        raise RowError("input", _SHAPE)
    return dict(conversation)


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("role"), str)


def _role(message: dict[str, Any]) -> str:
    return str(message["role"]).strip().lower()


def _only_calls_tools(message: dict[str, Any]) -> bool:
    content = message.get("content")
    if isinstance(content, list) and content:
        return all(isinstance(part, dict) and "tool" in str(part.get("type")) for part in content)
    return bool(message.get("tool_calls")) and not content


def text_of(value: Any) -> str:
    """A value as a judge should read it: passages as paragraphs, messages as a transcript."""
    if value is None:
        return ""
    if isinstance(value, list):
        return "\n\n".join(text for item in value if (text := text_of(item)).strip())
    if _is_message(value):
        return f"{_role(value).capitalize()}: {text_of(value.get('content'))}"
    if isinstance(value, dict):
        if value.get("type") in ("text", "input_text", "output_text"):
            return text_of(value.get("text"))
        if value.get("type") in IMAGE_PARTS:
            return "[an image]"
        if not value:
            return ""
    return as_text(value)


def context_text(value: Any) -> str:
    """A table can hold a list of passages only as JSON in a cell. `[]` is then no context."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with contextlib.suppress(msgspec.DecodeError):
            value = msgspec.json.decode(value, type=list[str])
    return text_of(value)
