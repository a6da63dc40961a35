"""Which words of two texts differ."""

import re
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Indel, Prefix

MOST_CHARACTERS = 4000

_LEAD = 200  # shown before the first difference, when the start is left out
_LEAST_SHARED = 0.3  # of the shorter text; with less, marks would cover all and tell nothing
_SHORT = 8  # words, which are easy to read however many are marked
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese, Chinese
_TOKEN = re.compile(rf"\s*(?:[^\W{_UNSPACED}]+|\S)\s*|\s+")


class Piece(NamedTuple):
    text: str
    is_marked: bool = False


class MarkedTexts(NamedTuple):
    before: list[Piece]
    after: list[Piece]
    note: str = ""  # what the marks do not show


def marked(before: str, after: str) -> MarkedTexts:
    """Of long texts, only a stretch from their first difference on."""
    notes = ["The same in both runs."] if before == after else []
    if max(len(before), len(after)) > MOST_CHARACTERS:
        start = 0 if before == after else max(Prefix.similarity(before, after) - _LEAD, 0)
        before, after = _stretch(before, start), _stretch(after, start)
        notes.append("Shortened: the row's page has all of it.")
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    old_words, new_words = ([token.strip() for token in tokens] for tokens in (old, new))
    if before != after and old_words == new_words:
        notes.append("Only the spacing differs.")
    removed, added = [True] * len(old), [True] * len(new)
    blocks = Indel.opcodes(old_words, new_words).as_matching_blocks()
    for block in blocks:
        removed[block.a : block.a + block.size] = [False] * block.size
        added[block.b : block.b + block.size] = [False] * block.size
    shared = sum(block.size for block in blocks if block.size > 1)  # any texts share a "the"
    shorter, longer = sorted((len(old), len(new)))
    if shared <= _LEAST_SHARED * shorter and longer > _SHORT:
        notes.append("These share few words, so none is marked.")
        return MarkedTexts([Piece(before)], [Piece(after)], " ".join(notes))
    return MarkedTexts(_pieces(old, removed), _pieces(new, added), " ".join(notes))


def _stretch(text: str, start: int) -> str:
    end = start + MOST_CHARACTERS
    return ("…" if start else "") + text[start:end] + ("…" if len(text) > end else "")


def _pieces(tokens: list[str], marks: list[bool]) -> list[Piece]:
    _slide(tokens, marks)
    pieces = []
    for is_marked, run in groupby(zip(tokens, marks, strict=True), key=lambda each: each[1]):
        text = "".join(token for token, _ in run)
        words = text.rstrip() if is_marked else text
        pieces += [Piece(words, is_marked), Piece(text[len(words) :])]
    return [piece for piece in pieces if piece.text]


def _slide(tokens: list[str], marks: list[bool]) -> None:
    """An added sentence ends with its full stop, and does not start with the one before."""
    start = 0  # of the marked stretch before `at`
    for at, token in enumerate(tokens):
        if marks[at]:
            continue
        if start < at and tokens[start].strip() == token.strip():
            marks[start], marks[at] = False, True
            start += 1
        else:
            start = at + 1
