"""Pairs of rows, with what differs between them marked."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._reports.measures import Measure
from gradewell._reports.render.records import Text, failures, moved, panels_of, record
from gradewell._reports.render.word_marks import MarkedTexts, marked
from gradewell._reports.rows.view import Mark, RowView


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
    own = [[runs.columns[each.key][side].measure for each in measures] for side in (0, 1)]
    for index, (before, after) in zip(indexes, runs.views(indexes), strict=True):
        count = max(len(before.repeats), len(after.repeats))
        repeats = [
            [each.repeats[n % len(each.repeats)] for each in (before, after)] for n in range(count)
        ]
        repeat = max(range(count), key=lambda n: _differences(repeats[n], own))
        views = repeats[repeat]
        old, new = (panels_of([view], each)[0] for view, each in zip(views, own, strict=True))
        whole = record(0, [], views, [old, new])
        texts = [{each.label: each.text for each in panel.texts} for panel in (old, new)]
        yield RowPair(
            numbers=(before.position + 1, after.position + 1),
            asked=whole.asked,
            changes=failures(before.repeats + after.repeats, runs.measures)
            + [moved(runs, measure, index) for measure in measures],
            repeat=repeat + 1 if count > 1 else None,
            shared=whole.inputs,
            texts=_responses_named_apart(*views)
            | {k: marked(*(side.get(k, "") for side in texts)) for k in texts[0] | texts[1]},
            scores=[
                (a, b) for a, b in zip(old.scores, new.scores, strict=True) if a.text or b.text
            ],
        )


def _differences(views: Sequence[RowView], measures: Sequence[Sequence[Measure]]) -> int:
    old, new = ([v.score(m).shown for m in own] for v, own in zip(views, measures, strict=True))
    return sum(a != b for a, b in zip(old, new, strict=True))


def _responses_named_apart(old: RowView, new: RowView) -> dict[str, MarkedTexts]:
    """As with an old and a new column of one sheet, which would otherwise never meet."""
    if old.response.label == new.response.label or not (old.response.text and new.response.text):
        return {}
    return {"The response that was scored": marked(old.response.text, new.response.text)}
