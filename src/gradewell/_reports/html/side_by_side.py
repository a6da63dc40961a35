"""Pairs of rows, with what differs between them marked."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradewell._core.values import Fields
from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._reports.comparisons.word_marks import MarkedTexts, marked
from gradewell._reports.html.comparison_view import moved, panel_maker
from gradewell._reports.html.records import Mark, Panel, Text, failures, record
from gradewell._reports.measures import Measure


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
    positions = [runs.pairing.pairs[index] for index in indexes]
    baseline = dict(runs.baseline.cases_at([left for left, _ in positions]))
    candidate = dict(runs.candidate.cases_at([right for _, right in positions]))
    makers = panel_maker(runs.baseline), panel_maker(runs.candidate)
    for left, right in positions:
        before, after = baseline[left], candidate[right]
        repeat = _most_changed(before, after, measures)
        rows = before[repeat % len(before)], after[repeat % len(after)]
        old, new = (maker.panels([row])[0] for maker, row in zip(makers, rows, strict=True))
        whole = record(right, 0, [], rows, [old, new], runs.candidate.excerpts)
        changes = [moved(measure, before, after) for measure in measures]
        yield RowPair(
            numbers=(left + 1, right + 1),
            asked=whole.asked,
            changes=failures([*before, *after], runs.measures) + changes,
            repeat=repeat + 1 if max(len(before), len(after)) > 1 else None,
            shared=whole.inputs,
            texts=_responses_named_apart(runs, *rows) | _texts(old, new),
            scores=list(_scores(old, new, measures)),
        )


def _most_changed(before: list[Fields], after: list[Fields], measures: Sequence[Measure]) -> int:
    def changed(repeat: int) -> int:
        old, new = before[repeat % len(before)], after[repeat % len(after)]
        return sum(measure.value_in(old) != measure.value_in(new) for measure in measures)

    return max(range(max(len(before), len(after))), key=changed)


def _responses_named_apart(runs: PairedRuns, old: Fields, new: Fields) -> dict[str, MarkedTexts]:
    """As with an old and a new column of one sheet, which would otherwise never meet."""
    left, right = runs.baseline.excerpts, runs.candidate.excerpts
    keys = left.response_key(old), right.response_key(new)
    if len({(key or "").partition(".")[2] for key in keys}) == 1:  # an input's or an output's
        return {}
    texts = left.response_in(old), right.response_in(new)
    return {"The response that was scored": marked(*texts)} if all(texts) else {}


def _texts(old: Panel, new: Panel) -> dict[str, MarkedTexts]:
    before, after = ({each.label: each.text for each in panel.texts} for panel in (old, new))
    return {label: marked(before.get(label, ""), after.get(label, "")) for label in before | after}


def _scores(old: Panel, new: Panel, measures: Sequence[Measure]) -> Iterator[tuple[Mark, Mark]]:
    before, after = ({score.name: score for score in panel.scores} for panel in (old, new))
    for name in (measure.name for measure in measures):
        pair = before.get(name, Mark(name, "none")), after.get(name, Mark(name, "none"))
        if any(score.text for score in pair):
            yield pair
