"""Two runs' scores side by side, and which pairs of rows got worse or better."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from gradewell._core.errors import InputError
from gradewell._reports.comparisons.pairing import pair_rows
from gradewell._reports.measures import Measure, mean_of, measures_for
from gradewell._reports.rows.view import RowView
from gradewell._reports.run import ResultRun, ScoredRun
from gradewell._reports.table.blocks import State
from gradewell._reports.table.columns import Column, Mask, Positions, Values
from gradewell._stats.paired import Difference, paired_difference, row_changes

SIGNIFICANCE = 0.05

Kind = Literal["all", "worse", "better", "differing"]


class PairedRuns:
    """Each array of values has one for each pair: NaN where there is no score."""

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
        self.pairing = pair_rows(baseline, candidate, id_column)
        self.positions: Sequence[Positions] = tuple(np.array(self.pairing.pairs).T)
        left, right = self.positions
        # Each run has its own name for a metric, if one is an older file.
        self.columns = {m.key: (_column(baseline, m), _column(candidate, m)) for m in self.measures}
        self.before = {m.key: self.columns[m.key][0].by_row(m)[left] for m in self.measures}
        self.after = {m.key: self.columns[m.key][1].by_row(m)[right] for m in self.measures}
        self.clusters: Positions | None = None
        if column := cluster_by or candidate.spec.cluster_by:
            self.clusters = candidate.clusters_by(column)[right]
        elif baseline.clusters is not None:
            self.clusters = baseline.clusters[left]

    def views(self, indexes: Sequence[int]) -> Iterator[tuple[RowView, RowView]]:
        """Some pairs' rows, in the baseline and in the candidate."""
        left, right = (positions[list(indexes)].tolist() for positions in self.positions)
        return zip(self.baseline.views(left), self.candidate.views(right), strict=True)

    def _scored(self, measure: Measure) -> list[Values]:
        """In each run, the share of each pair's repeats that were scored; NaN for a skip."""
        shares = []
        for column, positions in zip(self.columns[measure.key], self.positions, strict=True):
            scored = (~np.isnan(column.cells(measure)[positions])).mean(axis=1)
            went_well = (column.step_states[positions] == State.SCORED).all(axis=1)
            shares.append(np.where(went_well & (scored == 0), np.nan, scored))
        return shares

    def applicable(self, measure: Measure) -> Mask:
        """Every pair but those that both runs skipped."""
        before, after = self._scored(measure)
        return ~(np.isnan(before) & np.isnan(after))

    def lost(self, measure: Measure) -> Values:
        """For each pair, the share of the baseline's scored repeats that the candidate lacks."""
        before, after = map(np.nan_to_num, self._scored(measure))
        shortfall = np.maximum(before - after, 0)
        return np.asarray(shortfall / np.where(before > 0, before, 1))

    @cached_property
    def tests(self) -> list[tuple[Measure, list[str]]]:
        """The measures to test, with their keys. A pass rate that is the very mean is one test."""
        tests: list[tuple[Measure, list[str]]] = []
        for measure in self.measures:
            last = tests[-1][0] if tests else None
            if last and last.is_of_same_metric(measure) and self._are_equal(last, measure):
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


class Moves:
    """A pair is worse or better by the sum of its changes, each as a share of its scale."""

    def __init__(self, runs: PairedRuns, measures: Sequence[Measure] | None = None) -> None:
        size = len(runs.pairing.pairs)
        self.falls: dict[str, Values] = {}
        self._lost, self._differs = np.zeros(size, bool), np.zeros(size, bool)
        for measure in measures or [m for m in runs.measures if m.kind == "mean"]:
            before, after = runs.before[measure.key], runs.after[measure.key]
            drops = np.nan_to_num(row_changes(after, before))
            self._lost |= np.isnan(after) & ~np.isnan(before)
            self._differs |= (drops != 0) | (np.isnan(before) != np.isnan(after))
            if measure.higher_is_better is not None:
                self.falls[measure.key] = _fall(measure, drops)
        self._total = np.round(
            sum(self.falls.values(), np.zeros(size)), 12
        )  # or a rounding error has a sign

    def which(self, kind: Kind) -> Mask:
        if kind in ("worse", "better"):
            return np.asarray(self._total > 0 if kind == "worse" else self._total < 0)
        return self._differs if kind == "differing" else np.ones_like(self._differs)

    def ordered(self, kind: Kind) -> Positions:
        """Indexes of pairs: the worse, those that lost a score, the better, then the rest."""
        groups = np.select(
            [self._total > 0, self._lost, self._total < 0, self._differs], [0, 1, 2, 3], 4
        )
        found = np.flatnonzero(self.which(kind))
        sizes = -np.abs(self._total[found])
        return found[np.lexsort([sizes] if kind == "better" else [sizes, groups[found]])]


def _fall(measure: Measure, drops: Values) -> Values:
    fall = drops * (1 if measure.higher_is_better else -1)
    low, high = measure.scale
    width = float(np.abs(fall).max()) if low is None or high is None else high - low
    return fall / width if width else fall


def _shared_measures(baseline: ScoredRun, candidate: ScoredRun) -> list[Measure]:
    """As the run that knows more defines them: an older file does not say its scales."""
    defining, other = (baseline, candidate) if _is_guessed(candidate) else (candidate, baseline)
    keys = {key for measure in other.measures for key in measure.keys}
    # A defect line can be held against the other run's scores, even if that run drew none.
    keys |= {
        each.key
        for each in defining.measures
        if each.kind == "defect_rate" and not keys.isdisjoint(mean_of(each, defining.measures).keys)
    }
    # One file's rows may show a direction that the other's do not.
    directed = {m.key: m for m in other.measures if m.higher_is_better is not None}
    shared = [
        directed.get(m.key, m) if _is_guessed(defining) and m.higher_is_better is None else m
        for m in defining.measures
        if not keys.isdisjoint(m.keys) and not m.metric.is_part
    ]
    if not shared:
        raise InputError(
            f"{baseline.label} and {candidate.label} have no metric in common. "
            "Give their evaluators the same names."
        )
    return shared


def _is_guessed(run: ScoredRun) -> bool:
    return isinstance(run, ResultRun) and not run.is_described


def _column(run: ScoredRun, measure: Measure) -> Column:
    """The run's column of the metric that either run's measure is of."""
    keys = [*measure.keys, *measures_for(measure.step, [measure.metric])[0].keys]
    own = (each for key in keys for each in run.measures if key in each.keys)
    return run.table.column(next(own))
