"""Conversations, and the text in the values that evaluators are given."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from gradewell._core.errors import RowError
from gradewell._data.tools import IMAGE_PARTS as IMAGE_PARTS, ToolCall, content_text
from gradewell._data.transcripts import Said, Transcript, message_of, read_messages, said_by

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
    entries = read_messages(messages).entries
    turns = []
    for asked, reply, history in _replies(entries):
        contexts = [shared_context, *(messages[said.at].get("context") for said in (*asked, reply))]
        turns.append(
            Turn(
                query=text_of([said.text for said in asked]),
                response=reply.text,
                context=text_of(contexts),
                ground_truth=text_of(messages[reply.at].get("ground_truth")),
                history=history.text,
            )
        )
    if not turns:
        raise RowError("input", "the conversation has no assistant reply to a user message")
    return turns


def replies_in(messages: list[dict[str, Any]]) -> Iterator[tuple[int, int, int]]:
    """For each turn: where the user's run of messages starts and ends, and where the reply is."""
    for asked, reply, _ in _replies(read_messages(messages).entries):
        yield asked[0].at, asked[-1].at + 1, reply.at


def _replies(entries: list[Said | ToolCall]) -> Iterator[tuple[list[Said], Said, Transcript]]:
    """What was asked, the reply, and all else before the reply."""
    asked: list[Said] = []
    end = 0
    for index, entry in enumerate(entries):
        if isinstance(entry, ToolCall):
            continue
        if entry.role == "user":
            asked, end = [*(asked if end == index else []), entry], index + 1
        elif entry.role == "assistant" and asked and not _is_preamble(entries, index):
            yield asked, entry, Transcript(entries[: end - len(asked)] + entries[end:index])


def _is_preamble(entries: list[Said | ToolCall], index: int) -> bool:
    """Whether the words only lead to tool calls, as "Let me check" does, and the reply follows."""
    after = index + 1
    while after < len(entries) and isinstance(entries[after], ToolCall):
        after += 1
    return index + 1 < after < len(entries) and said_by(entries[after], "assistant")


def user_turns(conversation: Any) -> list[Any]:
    """What the user said, without the replies."""
    messages, _ = _unpack(conversation)
    entries = read_messages(messages).entries
    places = (each.at for each in entries if isinstance(each, Said) and each.role == "user")
    return [messages[at].get("content") for at in places]


def messages_of(conversation: Any) -> list[dict[str, Any]]:
    """Its messages, with each role in lower case."""
    return _unpack(conversation)[0]


def last_turn(conversation: Any) -> Turn:
    """The turn of the user's last message. Its response is empty if nothing answers it yet."""
    messages, context = _unpack(conversation)
    entries = read_messages(messages).entries
    if entries and not said_by(entries[-1], "assistant"):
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
    if not isinstance(messages, list) or (messages and not _are_messages(messages)):
        raise RowError("input", _SHAPE)
    return {**conversation, "messages": [message_of(message) for message in messages]}


def _are_messages(items: list[Any]) -> bool:
    return all(map(message_of, items)) and any("role" in item for item in items)


def text_of(value: Any) -> str:
    """A value as a judge should read it: passages as paragraphs, messages as a transcript."""
    if isinstance(value, str):
        return value
    items = value if isinstance(value, list) else [value]
    if _are_messages(items):
        return read_messages(items).text
    return content_text([text_of(item) for item in value] if isinstance(value, list) else value)


def context_text(value: Any) -> str:
    """A table can hold a list of passages only as JSON in a cell. `[]` is then no context."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with contextlib.suppress(msgspec.DecodeError):
            value = msgspec.json.decode(value, type=list[str])
    return text_of(value)
