"""The answers that a row has on record: a target is not handed them, and they are not its own."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import Conversation, text_of
from gradewell._data.input_names import gives_answer_away, is_truth
from gradewell._data.paths import Path
from gradewell._data.tools import decoded
from gradewell._data.transcripts import Said, Transcript, transcript_in
from gradewell._data.transcripts.formats import (
    are_surely_messages,
    as_one_reply,
    held_in,
    read_parts,
)
from gradewell._data.transcripts.message import Unknown


def without_answers(fields: Fields, truths: Collection[Path]) -> Fields:
    """A row less the values at `truths`, and the columns whose names give an answer away."""
    return {
        name: _without_answers_in(value, _below(truths, name))
        for name, value in fields.items()
        if (name,) not in truths and not gives_answer_away(name)
    }


def _without_answers_in(value: Any, truths: Collection[Path]) -> Any:
    """In a list, only the items that `truths` lead to change, and each item keeps its place."""
    if () in truths:
        return None
    if isinstance(value, dict):
        return without_answers(value, truths)
    if not (truths and isinstance(value, list)):
        return value
    below = (_below(truths, at, at - len(value)) for at in range(len(value)))
    return [
        _without_answers_in(item, paths) if paths else item
        for item, paths in zip(value, below, strict=True)
    ]


def _below(paths: Collection[Path], *steps: str | int) -> list[Path]:
    return [path[1:] for path in paths if path[0] in steps]


def as_asked(conversation: Any) -> Any:
    """A conversation up to the user's last turn, without any true answer that it notes."""
    if (whole := _conversation_in(conversation)) is None:
        return conversation
    if not (asked := _until_last_question(whole)):
        raise RowError("input", "the conversation has no message from the user")
    cut = _without_truths(_with_messages(whole, list(map(_without_truths, asked))))
    return as_text(cut) if isinstance(conversation, str) else cut


def as_answered(conversation: Any, response: Any, notes: Fields) -> Any:
    """A conversation whose last turn has this response and its `notes`, not the ones on record."""
    whole = _conversation_in(conversation)
    if whole is None or not (asked := _until_last_question(whole)):
        return conversation
    recorded = [each for each in whole.held.items[len(asked) :] if isinstance(each, dict)]
    truths = {key: value for each in recorded for key, value in each.items() if is_truth(key)}
    *steps, last = reply_messages(response or "")
    answered = _with_messages(whole, [*asked, *steps, truths | notes | last])
    return as_text(answered) if isinstance(conversation, str) else answered


def reply_messages(response: Any) -> list[Fields]:
    """A target's response as messages: its own steps, or else one message that holds it."""
    if steps := steps_in(response):
        return steps
    if are_surely_messages(held_in(response).read()):  # it only repeats what it was given
        response = ""
    elif any(isinstance(part, Unknown) for part in read_parts(response)):
        response = as_text(response)  # a list of records is an answer, not a message's parts
    return [{"role": "assistant", "content": response}]


def steps_in(value: Any) -> list[Fields]:
    """The messages after the user's last, as they are written. Empty if the value has none."""
    held = held_in(decoded(value))
    messages = held.read()
    if not are_surely_messages(messages):
        return []
    if as_one_reply(held.items) is not None:
        return [{"role": "assistant", "content": held.items}]
    asked = [
        each.at
        for each in Transcript.of(messages).entries
        if isinstance(each, Said) and each.role == "user"
    ]
    steps = held.items[messages[asked[-1]].at + 1 if asked else 0 :]
    return [each if isinstance(each, dict) else {"content": each} for each in steps]


def last_reply(conversation: Any) -> Any:
    """The words that end a conversation. If none can be read, the steps after the user's last."""
    steps = steps_in(conversation)
    with suppress(RowError):
        did = transcript_in(steps, "response")
        if did and did.entries and isinstance(last := did.entries[-1], Said):
            return last.text if last.role == "assistant" else steps
    return steps


def is_history_of(conversation: Any, query: Any) -> bool:
    """Whether a query comes after the conversation, rather than being its last question."""
    whole, text = _conversation_in(conversation), text_of(query).strip()
    last = whole.asked(whole.requests[-1])[-1].text if whole and whole.requests else ""
    return bool(text) and last.strip() != text


def _conversation_in(value: Any) -> Conversation | None:
    try:
        whole = Conversation(value)
    except RowError:
        return None
    return whole if whole.held.items else None


def _until_last_question(whole: Conversation) -> list[Any]:
    """The messages as they are written. A tool's result is no question, whatever its role."""
    if not whole.requests:
        return []
    last = whole.asked(whole.requests[-1])[-1]
    return whole.held.items[: whole.messages[last.at].at + 1]


def _with_messages(whole: Conversation, messages: list[Any]) -> Any:
    return whole.notes | {whole.held.key: messages} if whole.held.key else messages


def _without_truths(notes: Any) -> Any:
    if not isinstance(notes, dict):
        return notes
    return {key: value for key, value in notes.items() if not is_truth(key)}
