"""Comparing runs row by row."""

from collections.abc import Iterator, Sequence

import numpy as np

from gradewell._reports.comparisons.caveats import caveats
from gradewell._reports.comparisons.comparison import Change, Comparison, RowChange, Verdict
from gradewell._reports.comparisons.paired_runs import SIGNIFICANCE, Moves, PairedRuns
from gradewell._reports.measures import Measure
from gradewell._reports.run import ScoredRun
from gradewell._reports.wording import counted
from gradewell._stats.paired import Difference, holm, row_changes

_WORST_ROWS = 20


def compare_runs(pairs: Sequence[PairedRuns]) -> list[Comparison]:
    """All measures of all candidates are one family of tests, so luck gets one chance in 20."""
    count = sum(len(runs.tests) for runs in pairs)
    differences = [[runs.difference(measure, count) for measure, _ in runs.tests] for runs in pairs]
    adjusted = iter(holm([each.p_value for of_runs in differences for each in of_runs]))
    comparisons = []
    for runs, of_runs in zip(pairs, differences, strict=True):
        comparison = Comparison(
            (keys, _change(runs, measure, difference, next(adjusted)))
            for (measure, keys), difference in zip(runs.tests, of_runs, strict=True)
        )
        comparison.baseline, comparison.candidate = _labels(runs.baseline, runs.candidate)
        comparison.baseline_id, comparison.candidate_id = runs.baseline.id, runs.candidate.id
        comparison.pairing = runs.pairing
        comparison.worst_rows = worst_changes(runs, _WORST_ROWS)
        comparison.warnings = [*caveats(runs.baseline, runs.candidate, runs.pairing), *_gaps(runs)]
        comparisons.append(comparison)
    return comparisons


def _change(runs: PairedRuns, measure: Measure, difference: Difference, adjusted: float) -> Change:
    before, after = runs.before[measure.key], runs.after[measure.key]
    both = ~np.isnan(before + after)
    changes = row_changes(before, after)
    return Change(
        measure=measure,
        n=int(both.sum()),
        baseline=float(before[both].mean()) if both.any() else None,
        candidate=float(after[both].mean()) if both.any() else None,
        delta=difference.delta,
        low=difference.low,
        high=difference.high,
        p_value=difference.p_value,
        adjusted_p_value=adjusted,
        method=difference.method,
        verdict=verdict_of(measure, difference.delta, adjusted),
        detectable=difference.detectable,
        rows_up=int((changes > 0).sum()),
        rows_down=int((changes < 0).sum()),
    )


def verdict_of(measure: Measure, delta: float | None, p_value: float) -> Verdict:
    if delta is None:
        return "not compared"
    if p_value >= SIGNIFICANCE or not delta:
        return "no clear difference"
    if measure.higher_is_better is None:
        return "changed"
    return "better" if (delta > 0) == measure.higher_is_better else "worse"


def worst_changes(
    runs: PairedRuns, count: int, measures: Sequence[Measure] | None = None
) -> list[RowChange]:
    """Rows by how far their scores fell, each as a share of its scale."""
    moves = Moves(runs, measures)
    worst = moves.ordered("worse")[:count].tolist()
    changes = []
    for index, (old, new) in zip(worst, runs.views(worst), strict=True):
        fell = [key for key, fall in moves.falls.items() if fall[index] > 0]
        own = {key: runs.columns[key][1].measure for key in fell}
        new = new.worst(own[fell[0]])
        changes.append(
            RowChange(
                old.position,
                new.position,
                next(runs.baseline.flat_rows([old.row])),
                list(runs.candidate.flat_rows([new.row]))[new.repeat],
                drops={
                    k: (float(runs.before[k][index]), float(runs.after[k][index])) for k in fell
                },
                query=new.asked.text,
                query_label=new.asked.label,
                responses=(old.response.text, new.response.text),
                reasons={key: new.score(own[key]).reason for key in fell},
            )
        )
    return changes


def _labels(baseline: ScoredRun, candidate: ScoredRun) -> tuple[str, str]:
    if baseline.label != candidate.label or baseline.id == candidate.id:
        return baseline.label, candidate.label
    return f"{baseline.label} ({baseline.id})", f"{candidate.label} ({candidate.id})"


def _gaps(runs: PairedRuns) -> Iterator[str]:
    """A run that fails on the hard rows would look better on the rest."""
    for measure in runs.measures:
        before, after = np.isnan(runs.before[measure.key]), np.isnan(runs.after[measure.key])
        if measure.kind == "mean" and (partly := np.count_nonzero(runs.lost(measure)[~after])):
            yield (
                f"{measure.name} rests on fewer repeats in the candidate: some went unscored on "
                f"{counted(int(partly), 'row')}."
            )
        lost, gained = int((after & ~before).sum()), int((before & ~after).sum())
        if measure.kind == "mean" and (lost or gained):
            yield (
                f"{measure.name} leaves out rows that only one run scored: {lost:,} have no score "
                f"in the candidate, and {gained:,} none in the baseline."
            )
