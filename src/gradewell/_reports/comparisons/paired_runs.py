"""Two runs' scores side by side, and which pairs of rows got worse or better."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from gradewell._core.errors import InputError
from gradewell._reports.comparisons.pairing import pair_rows
from gradewell._reports.measures import Measure, mean_of, measures_for
from gradewell._reports.rows.view import RowView
from gradewell._reports.run import ResultRun, ScoredRun
from gradewell._reports.table.blocks import State
from gradewell._reports.table.columns import Column, Mask, Positions, Values, mean_over_repeats
from gradewell._stats.paired import Difference, paired_difference, row_changes

SIGNIFICANCE = 0.05

Rows = Literal["all", "worse", "better", "differing", "severer"]  # which pairs to show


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
        # By key: the baseline's, and the candidate's.
        self.columns: dict[str, tuple[Column, ...]] = {}
        self._cells: dict[str, tuple[Values, ...]] = {}
        for measure in self.measures:
            old, old_cells = _scores_in(baseline, measure)
            new, new_cells = _scores_in(candidate, measure)
            self.columns[measure.key] = old, new
            self._cells[measure.key] = old_cells[left], new_cells[right]
        self.before = {key: mean_over_repeats(old) for key, (old, _) in self._cells.items()}
        self.after = {key: mean_over_repeats(new) for key, (_, new) in self._cells.items()}
        self.clusters: Positions | None = None
        if column := cluster_by or candidate.spec.cluster_by:
            self.clusters = candidate.clusters_by(column)[right]
        elif baseline.clusters is not None:
            self.clusters = baseline.clusters[left]

    def views(self, indexes: Sequence[int]) -> Iterator[tuple[RowView, RowView]]:
        """Some pairs' rows, in the baseline and in the candidate."""
        left, right = (positions[list(indexes)].tolist() for positions in self.positions)
        return zip(self.baseline.views(left), self.candidate.views(right), strict=True)

    def worst_repeat(self, measure: Measure, index: int) -> int:
        """Of the candidate's repeats of a pair, the one that was scored and did worst."""
        cells = self._cells[measure.key][1][index]
        return int(np.nanargmin(cells if measure.higher_is_better else -cells))

    def _scored(self, measure: Measure) -> list[Values]:
        """In each run, the share of each pair's repeats that were scored; NaN for a skip."""
        shares = []
        sides = self.columns[measure.key], self._cells[measure.key], self.positions
        for column, cells, positions in zip(*sides, strict=True):
            scored = (~np.isnan(cells)).mean(axis=1)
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
        self.falls: dict[Measure, Values] = {}
        self._lost, self._differs = np.zeros(size, bool), np.zeros(size, bool)
        for measure in measures or [m for m in runs.measures if m.kind == "mean"]:
            before, after = runs.before[measure.key], runs.after[measure.key]
            drops = np.nan_to_num(row_changes(after, before))
            self._lost |= np.isnan(after) & ~np.isnan(before)
            self._differs |= (drops != 0) | (np.isnan(before) != np.isnan(after))
            if measure.higher_is_better is not None:
                self.falls[measure] = _fall(measure, drops)
        total = sum(self.falls.values(), np.zeros(size))
        self._total = np.round(total, 12)  # or a rounding error has a sign

    def ordered(self) -> dict[Rows, Positions]:
        """Indexes of pairs: the worse, those that lost a score, the better, then the rest."""
        worse, better = self._total > 0, self._total < 0
        groups = np.select([worse, self._lost, better, self._differs], [0, 1, 2, 3], 4)
        every = np.lexsort([-np.abs(self._total), groups])
        return {
            "all": every,
            "differing": every[self._differs[every]],
            "worse": every[worse[every]],
            "better": np.argsort(self._total, kind="stable")[: better.sum()],
        }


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


def _scores_in(run: ScoredRun, measure: Measure) -> tuple[Column, Values]:
    """A run's column for either run's measure, and what each row and repeat adds to that.

    Only their keys need agree: `tone.passed` may be a pass rate in an old file, and the mean of a
    number called "passed" in the other run.
    """
    is_defect_rate = measure.kind == "defect_rate"  # which is held against the same line in both
    wanted = measures_for(measure.step, (measure.metric,))[0] if is_defect_rate else measure
    keys = (*wanted.keys, *measure.keys)
    own = next(each for key in keys for each in run.measures if key in each.keys)
    column = run.table.column(own)
    cells = column.cells(measure if is_defect_rate else own)
    if measure.kind == "mean" and own.kind != "mean":
        column = replace(column, values=cells, deciding=cells)
    return column, cells
