"""The two sides of a comparison: what the response says, and the best of several true answers."""

from collections.abc import Callable
from typing import Any, TypeVar

from gradewell._core.errors import RowError
from gradewell._core.values import Fields
from gradewell._data.lists import list_in
from gradewell._data.transcripts import transcript_in
from gradewell._text.numbers import is_same_number

T = TypeVar("T", float, tuple[float, ...])

UNANSWERABLE = "the question has no answer; similarity judges whether the response says so"


def said(inputs: Fields, name: str = "response") -> Any:
    """An input's value. Of an agent's messages it is the words, and not the JSON round them."""
    value = inputs.get(name)
    if value is None:
        raise RowError("input", f"{name} is missing")
    may_be_messages = not isinstance(value, str) or value.startswith(("[", "{"))
    did = transcript_in(value, name) if may_be_messages else None
    return did.reply if did and (did.reply or (did.is_answer and not did.is_unfinished)) else value


def readings(truths: list[str], written: Any) -> list[list[str]]:
    """The answers that a cell lists, and the cell as written: it may only look like a list."""
    is_both = isinstance(written, str) and truths != [written] and list_in(written)
    return [truths, [written]] if is_both else [truths]


def best_of(
    measure: Callable[[str, str], T],
    response: str,
    read: list[list[str]],
    *,
    together: Callable[[str, list[str]], T] | None = None,
    by_value: bool = True,
) -> T:
    """The best score against any reading of the truth.

    `together` measures against several answers at once, as BLEU does. With `by_value`, a response
    that is the same number as a true answer counts as spelled like it.
    """
    if by_value:
        response = next((each for each in read[0] if is_same_number(response, each)), response)
    if together and len(read[0]) > 1:
        return max(together(response, truths) for truths in read)
    return max(measure(response, truth) for truths in read for truth in truths)
