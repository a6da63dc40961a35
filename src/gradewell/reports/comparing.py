"""Comparing runs row by row."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import nan

import numpy as np
from numpy.typing import NDArray

from gradewell.core.errors import InputError
from gradewell.core.values import Fields
from gradewell.reports.caveats import caveats
from gradewell.reports.comparison import Change, Comparison, RowChange, Verdict
from gradewell.reports.measures import Measure
from gradewell.reports.pairing import Identify, pair, ways_to_pair
from gradewell.reports.scored_run import ScoredRun, error_in
from gradewell.reports.tallies import group_name
from gradewell.reports.wording import counted
from gradewell.stats.paired import Difference, holm, paired_difference, row_changes

Values = NDArray[np.float64]  # one for each row or pair; NaN where there is no score

SIGNIFICANCE = 0.05
_WORST_ROWS = 20


@dataclass
class _Columns:
    """What one pass over a run keeps of each row."""

    size: int
    values: dict[str, Values]
    scored: dict[str, Values]  # the share of a row's repeats with a score; NaN if all were skipped
    identities: list[list[str]]
    clusters: list[str]


class PairedRuns:
    """Two runs' values, side by side for each pair of rows."""

    def __init__(
        self,
        baseline: ScoredRun,
        candidate: ScoredRun,
        id_column: str | None = None,
        cluster_by: str | None = None,
    ) -> None:
        self.baseline = baseline
        self.candidate = candidate
        self.measures = _shared_measures(baseline, candidate)
        ways = ways_to_pair(baseline, candidate, id_column)
        cluster_keys = _cluster_keys(baseline, candidate, cluster_by)
        before, after = (
            self._read(run, [way.identify[side] for way in ways], cluster_keys[side])
            for side, run in enumerate((baseline, candidate))
        )
        self.pairing = pair(ways, [before.identities, after.identities], (before.size, after.size))
        left, right = np.array(self.pairing.pairs).T
        self.before = {key: values[left] for key, values in before.values.items()}
        self.after = {key: values[right] for key, values in after.values.items()}
        self._scored = {
            key: (shares[left], after.scored[key][right]) for key, shares in before.scored.items()
        }
        side, positions = (after, right) if after.clusters else (before, left)
        self.clusters = np.array(side.clusters)[positions] if side.clusters else None

    def _read(self, run: ScoredRun, identifiers: list[Identify], cluster: str | None) -> _Columns:
        values = {measure.key: array("d") for measure in self.measures}
        scored = {measure.key: array("d") for measure in self.measures}
        columns = _Columns(0, {}, {}, [[] for _ in identifiers], [])
        for repeats in run.cases():
            columns.size += 1
            for measure in self.measures:
                found = [value for row in repeats if (value := measure.value_in(row)) is not None]
                applies = found or any(error_in(row, measure.step) for row in repeats)
                values[measure.key].append(sum(found) / len(found) if found else nan)
                scored[measure.key].append(len(found) / len(repeats) if applies else nan)
            for identities, identify in zip(columns.identities, identifiers, strict=True):
                identities.append(identify(repeats[0]))
            if cluster:  # a row with no value there is a cluster by itself
                name = group_name(repeats[0].get(cluster))
                columns.clusters.append(f"#{columns.size}" if name is None else f"={name}")
        columns.values = {key: np.asarray(column) for key, column in values.items()}
        columns.scored = {key: np.asarray(column) for key, column in scored.items()}
        return columns

    def applicable(self, measure: Measure) -> NDArray[np.bool_]:
        """Every pair but those that both runs skipped."""
        before, after = self._scored[measure.key]
        return ~(np.isnan(before) & np.isnan(after))

    def lost(self, measure: Measure) -> Values:
        """For each pair, the share of the baseline's scored repeats that the candidate lacks."""
        before, after = map(np.nan_to_num, self._scored[measure.key])
        shortfall = np.maximum(before - after, 0)
        return np.asarray(shortfall / np.where(before > 0, before, 1))

    @cached_property
    def tests(self) -> list[tuple[Measure, list[str]]]:
        """The measures to test, with their keys. A pass rate that is the very mean is one test."""
        tests: list[tuple[Measure, list[str]]] = []
        for measure in self.measures:
            last = tests[-1][0] if tests else None
            is_sibling = last and (last.step, last.metric) == (measure.step, measure.metric)
            if last and is_sibling and self._are_equal(last, measure):
                tests[-1][1].extend(measure.keys)
            else:
                tests.append((measure, list(measure.keys)))
        return tests

    def _are_equal(self, first: Measure, second: Measure) -> bool:
        return all(
            np.array_equal(side[first.key], side[second.key], equal_nan=True)
            for side in (self.before, self.after)
        )

    def difference(self, measure: Measure, tests: int, after: Values | None = None) -> Difference:
        """`after` stands in for the candidate's values. `tests` is how many are made together."""
        before = self.before[measure.key]
        after = self.after[measure.key] if after is None else after
        both = ~np.isnan(before + after)
        return paired_difference(
            before[both],
            after[both],
            scale=measure.scale,
            clusters=None if self.clusters is None else self.clusters[both],
            significance=SIGNIFICANCE / tests,
        )


def compare_runs(pairs: Sequence[PairedRuns]) -> list[Comparison]:
    """All measures of all candidates are one family of tests, so luck gets one chance in 20."""
    count = sum(len(runs.tests) for runs in pairs)
    differences = [[runs.difference(measure, count) for measure, _ in runs.tests] for runs in pairs]
    adjusted = iter(holm([each.p_value for of_runs in differences for each in of_runs]))
    comparisons = []
    for runs, of_runs in zip(pairs, differences, strict=True):
        comparison = Comparison()
        for (measure, keys), difference in zip(runs.tests, of_runs, strict=True):
            comparison.put(keys, _change(runs, measure, difference, next(adjusted)))
        comparison.baseline, comparison.candidate = _labels(runs.baseline, runs.candidate)
        comparison.baseline_id, comparison.candidate_id = (
            runs.baseline.run_id,
            runs.candidate.run_id,
        )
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
    measures = measures or [m for m in runs.measures if m.kind == "mean"]
    falls = {m.key: _fall(runs, m) for m in measures if m.higher_is_better is not None}
    total = sum(falls.values(), np.zeros(len(runs.pairing.pairs)))
    worst = [int(index) for index in np.argsort(-total, kind="stable")[:count] if total[index] > 0]
    positions = [runs.pairing.pairs[index] for index in worst]
    before = _rows_at(runs.baseline, {left for left, _ in positions})
    after = _rows_at(runs.candidate, {right for _, right in positions})
    return [
        RowChange(
            left,
            right,
            before[left],
            after[right],
            drops={
                key: (float(runs.before[key][index]), float(runs.after[key][index]))
                for key, fall in falls.items()
                if fall[index] > 0
            },
        )
        for index, (left, right) in zip(worst, positions, strict=True)
    ]


def _fall(runs: PairedRuns, measure: Measure) -> Values:
    before, after = runs.before[measure.key], runs.after[measure.key]
    fall = np.nan_to_num(row_changes(after, before)) * (1 if measure.higher_is_better else -1)
    low, high = measure.scale
    width = float(np.abs(fall).max()) if low is None or high is None else high - low
    return fall / width if width else fall


def _rows_at(run: ScoredRun, positions: set[int]) -> dict[int, Fields]:
    cases = zip(range(max(positions, default=-1) + 1), run.cases(), strict=False)
    return {position: repeats[0] for position, repeats in cases if position in positions}


def _shared_measures(baseline: ScoredRun, candidate: ScoredRun) -> list[Measure]:
    """As the run that knows more defines them: a file does not say its scales."""
    defining, other = (baseline, candidate) if candidate.spec is None else (candidate, baseline)
    keys = {key for measure in other.measures for key in measure.keys}
    if other.spec is None:  # nor does it say which of its scores have a defect line
        defects = (m for m in defining.measures if m.kind == "defect_rate")
        keys |= {m.key for m in defects if f"{m.step}.{m.metric.name}" in keys}
    # One file's rows may show a direction that the other's do not.
    directed = {m.key: m for m in other.measures if m.higher_is_better is not None}
    shared = [
        directed.get(m.key, m) if defining.spec is None and m.higher_is_better is None else m
        for m in defining.measures
        if not keys.isdisjoint(m.keys) and m.metric.style != "part"
    ]
    if not shared:
        raise InputError(
            f"{baseline.label} and {candidate.label} have no metric in common. "
            "Give their evaluators the same names."
        )
    return shared


def _cluster_keys(
    baseline: ScoredRun, candidate: ScoredRun, cluster_by: str | None
) -> tuple[str | None, str | None]:
    """The column that was asked for, or else the one that a run was made with."""
    if name := cluster_by or (candidate.spec and candidate.spec.cluster_by):
        return None, candidate.require_column(name, "to cluster by")
    if name := baseline.spec and baseline.spec.cluster_by:
        return baseline.require_column(name, "to cluster by"), None
    return None, None


def _labels(baseline: ScoredRun, candidate: ScoredRun) -> tuple[str, str]:
    if baseline.label != candidate.label or baseline.run_id == candidate.run_id:
        return baseline.label, candidate.label
    return f"{baseline.label} ({baseline.run_id})", f"{candidate.label} ({candidate.run_id})"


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
