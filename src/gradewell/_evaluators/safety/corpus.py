"""Finding the runs of words that a text shares with the user's own documents."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import NamedTuple

from gradewell._text.tokens import summary_words

_MODULUS = 2**61 - 1
_BASE = 1_000_000_007
_PIECE = re.compile(r"\S+")


class Match(NamedTuple):
    file: str
    passage: str  # as the searched text has it
    words: int


class Corpus:
    """Every run of `least` words, by a rolling hash: building and searching take linear time."""

    def __init__(self, texts: Mapping[str, str], least: int) -> None:
        self._least = least
        self._numbers: dict[str, int] = {}  # from 1, so that 0 is any word that no file has
        self._words: list[int] = []  # of all files, with -1 after each
        self._files: list[tuple[int, str]] = []  # where each ends
        self._starts: dict[int, int] = {}
        self.too_short: list[str] = []
        for file, text in texts.items():
            words = [
                self._numbers.setdefault(word, len(self._numbers) + 1)
                for word in summary_words(text, "default")
            ]
            for start, code in enumerate(self._hashes(words), len(self._words)):
                self._starts.setdefault(code, start)
            self._words += [*words, -1]
            self._files.append((len(self._words), file))
            if len(words) < least:
                self.too_short.append(file)

    def matches(self, text: str) -> list[Match]:
        """Whatever the case, the punctuation and the spacing. The longest comes first."""
        pieces, words = [], []
        for piece in _PIECE.finditer(text):
            for word in summary_words(piece[0], "default"):
                pieces.append(piece)
                words.append(self._numbers.get(word, 0))
        found, reported_to = [], 0
        for start, code in enumerate(self._hashes(words)):
            if start < reported_to or (source := self._starts.get(code)) is None:
                continue
            end = start
            while end < len(words) and words[end] == self._words[source + end - start]:
                end += 1
            if end - start >= self._least:  # or two hashes were equal by chance
                _, file = self._files[bisect_right(self._files, source, key=itemgetter(0))]
                passage = text[pieces[start].start() : pieces[end - 1].end()]
                found.append(Match(file, passage, end - start))
                reported_to = end
        return sorted(found, key=lambda match: -match.words)

    def _hashes(self, words: list[int]) -> Iterator[int]:
        least, code = self._least, 0
        leaving = pow(_BASE, least, _MODULUS)
        for place, word in enumerate(words):
            oldest = words[place - least] if place >= least else 0
            code = (code * _BASE + word - oldest * leaving) % _MODULUS
            if place >= least - 1:
                yield code
