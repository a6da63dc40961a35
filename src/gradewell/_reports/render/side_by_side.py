"""Pairs of rows, with what differs between them marked."""

import re
from collections.abc import Iterator, Sequence
from itertools import cycle, groupby, islice
from typing import NamedTuple

from rapidfuzz.distance import Indel, Prefix

from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._reports.measures import Measure
from gradewell._reports.render.records import Text, failures, moved, panels_of, record
from gradewell._reports.rows.view import Mark, RowView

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


class RowPair(NamedTuple):
    numbers: tuple[int, int]  # in the baseline and in the candidate, counted from 1
    asked: str
    changes: list[Mark]  # of the means over repeats
    repeat: int | None  # which of several is shown, counted from 1
    shared: list[Text]  # the inputs that are the same in both
    texts: dict[str, MarkedTexts]  # by label
    scores: list[tuple[Mark, Mark]]  # those that have a reason


def side_by_side(
    runs: PairedRuns, indexes: Sequence[int], measures: Sequence[Measure]
) -> Iterator[RowPair]:
    own = [[runs.evidence(each).columns[side].measure for each in measures] for side in (0, 1)]
    for index, (before, after) in zip(indexes, runs.views(indexes), strict=True):
        count = max(len(before.repeats), len(after.repeats))
        repeats = list(islice(zip(cycle(before.repeats), cycle(after.repeats)), count))
        repeat = max(range(count), key=lambda n: _differences(repeats[n], own))
        views = repeats[repeat]
        old, new = (panels_of([view], each)[0] for view, each in zip(views, own, strict=True))
        whole = record(0, [], views, [old, new])
        was, now = ({each.label: each.text for each in panel.texts} for panel in (old, new))
        texts = {label: marked(was.get(label, ""), now.get(label, "")) for label in was | now}
        errors = failures(before.repeats + after.repeats, runs.measures)
        scores = zip(old.scores, new.scores, strict=True)
        yield RowPair(
            numbers=(before.position + 1, after.position + 1),
            asked=whole.asked,
            changes=errors + [moved(runs, measure, index) for measure in measures],
            repeat=repeat + 1 if count > 1 else None,
            shared=whole.inputs,
            texts=_responses_named_apart(*views) | texts,
            scores=[(a, b) for a, b in scores if a.text or b.text],
        )


def _differences(views: Sequence[RowView], measures: Sequence[Sequence[Measure]]) -> int:
    old, new = ([v.score(m).shown for m in own] for v, own in zip(views, measures, strict=True))
    return sum(a != b for a, b in zip(old, new, strict=True))


def _responses_named_apart(old: RowView, new: RowView) -> dict[str, MarkedTexts]:
    """As with an old and a new column of one sheet, which would otherwise never meet."""
    if old.response.label == new.response.label or not (old.response.text and new.response.text):
        return {}
    return {"The response that was scored": marked(old.response.text, new.response.text)}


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
