"""Finding rows by their words: in the data, the target's output, the reasons and the errors."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any

import msgspec
import numpy as np

from gradewell._core.values import search_terms, whole_text
from gradewell._reports.run import ScoredRun
from gradewell._reports.table.columns import Mask
from gradewell._store.results import StoredRow

_BLOCK_ROWS = 5000
_MOST_WORDS = 20


class _Index(msgspec.Struct):
    """A block of rows, each as the numbers of its words. Only the vocabulary is then searched."""

    vocabulary: str  # a word on each line
    numbers: bytes  # row after row
    starts: list[int]  # of each row, in those


def rows_holding(run: ScoredRun, words: str) -> Mask:
    """Those that have each of the words, or a longer one with it inside, in any case.

    Words in quotation marks must follow each other.
    """
    wanted, room = [], _MOST_WORDS
    for term in search_terms(whole_text(words)):
        if phrase := _words(term)[:room]:
            wanted.append(phrase)
            room -= len(phrase)
    found = np.ones(run.spec.data.rows, bool)
    for start, load in zip(count(0, _BLOCK_ROWS), index_blocks(run)):
        index = msgspec.msgpack.decode(load(), type=_Index)
        vocabulary = index.vocabulary.split("\n")
        numbers = np.frombuffer(index.numbers, np.min_scalar_type(len(vocabulary)))
        for phrase in wanted:
            matches = None  # where the phrase, as far as it is read, ends
            for word in phrase:
                here = np.array([word in each for each in vocabulary]).take(numbers)
                if matches is not None:
                    here &= np.roll(matches, 1)
                    here[index.starts] = False
                matches = here
            assert matches is not None
            found[start : start + _BLOCK_ROWS] &= np.logical_or.reduceat(matches, index.starts)
    return found


def index_blocks(run: ScoredRun) -> Iterator[Callable[[], bytes]]:
    """For each block, a call that loads it, or else makes and keeps it."""
    for start in range(0, run.spec.data.rows, _BLOCK_ROWS):
        yield partial(run.kept, f"search/{start}", partial(_block, run, start))


def _words(text: str) -> list[str]:
    return unicodedata.normalize("NFC", text.casefold()).split()


def _block(run: ScoredRun, start: int) -> bytes:
    vocabulary: defaultdict[str, int] = defaultdict(count().__next__)
    numbers: list[int] = []
    starts = []
    for row in run.rows(range(run.spec.data.rows)[start : start + _BLOCK_ROWS]):
        starts.append(len(numbers))
        numbers += map(vocabulary.__getitem__, _words(" ".join(_texts(row))) or [""])
    packed = np.array(numbers, np.min_scalar_type(len(vocabulary))).tobytes()
    return msgspec.msgpack.encode(_Index("\n".join(vocabulary), packed, starts))


def _texts(row: StoredRow) -> Iterator[str]:
    yield from _leaves(row.fields)
    for outcomes in row.outcomes:
        for outcome in outcomes.values():
            if outcome.output:
                yield from _leaves(outcome.output)
            if failure := outcome.first_failure:
                yield str(failure)
            for score in outcome.scores:
                for each in (score, *(score.turns or ())):
                    if each.reason:
                        yield each.reason


def _leaves(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        elif value is not None and not (text := str(value)).startswith("data:image/"):
            yield text
