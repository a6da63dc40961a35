"""The answers that a row has on record: a target is not handed them, and they are not its own."""

from collections.abc import Collection
from typing import Any

import msgspec

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import messages_of, text_of
from gradewell._data.input_names import gives_answer_away, is_truth
from gradewell._data.paths import Path
from gradewell._data.transcripts import Said, read_messages


def without_answers(fields: Fields, truths: Collection[Path], within: Path = ()) -> Fields:
    """A row less the columns in `truths`, and all whose names give an answer away, at any depth."""
    return {
        name: without_answers(value, truths, path) if isinstance(value, dict) else value
        for name, value in fields.items()
        if (path := (*within, name)) not in truths and not gives_answer_away(name)
    }


def as_asked(conversation: Any) -> Any:
    """A conversation up to the user's last turn, without any true answer that it notes."""
    if (asked := _until_last_question(conversation)) is None:
        return conversation
    if not asked:
        raise RowError("input", "the conversation has no message from the user")
    whole = _with_messages(conversation, list(map(_without_truths, asked)))
    whole = _without_truths(whole) if isinstance(whole, dict) else whole
    return as_text(whole) if isinstance(conversation, str) else whole


def as_answered(conversation: Any, response: Any, notes: Fields) -> Any:
    """A conversation whose last turn has this response and its `notes`, not the ones on record."""
    if not (asked := _until_last_question(conversation)):
        return conversation
    recorded = messages_of(conversation)[len(asked) :]
    truths = {key: value for each in recorded for key, value in each.items() if is_truth(key)}
    said = _messages_in(response) or [{"role": "assistant", "content": response or ""}]
    whole = _with_messages(conversation, [*asked, *said[:-1], truths | notes | said[-1]])
    return as_text(whole) if isinstance(conversation, str) else whole


def is_history_of(conversation: Any, query: Any) -> bool:
    """Whether a query comes after the conversation, rather than being its last question."""
    asked, text = _until_last_question(conversation), text_of(query).strip()
    return bool(text) and not (asked and text_of(asked[-1].get("content")).strip() == text)


def _messages_in(value: Any) -> list[Fields] | None:
    try:
        return messages_of(value)
    except RowError:
        return None


def _until_last_question(conversation: Any) -> list[Fields] | None:
    """None if it holds no messages. A tool's result is no question, whatever its role."""
    if not (messages := _messages_in(conversation)):
        return None
    said = (each for each in read_messages(messages).entries if isinstance(each, Said))
    last = max((each.at for each in said if each.role == "user"), default=-1)
    whole = _decoded(conversation)  # each message as it is written
    return list(whole["messages"] if isinstance(whole, dict) else whole)[: last + 1]


def _decoded(conversation: Any) -> Any:
    return msgspec.json.decode(conversation) if isinstance(conversation, str) else conversation


def _with_messages(conversation: Any, messages: list[Fields]) -> Any:
    whole = _decoded(conversation)
    return whole | {"messages": messages} if isinstance(whole, dict) else messages


def _without_truths(notes: Fields) -> Fields:
    return {key: value for key, value in notes.items() if not is_truth(key)}
