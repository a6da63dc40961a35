"""Two runs' scores side by side, and which pairs of rows got worse or better."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from gradewell._core.errors import InputError
from gradewell._core.spec import TARGET
from gradewell._reports.comparisons.pairing import pair_rows
from gradewell._reports.evidence import Evidence, Expected, evidence_of
from gradewell._reports.measures import (
    REPEAT_KINDS,
    SPENT,
    TALLIED,
    Measure,
    main_measures,
    mean_of,
)
from gradewell._reports.rows.view import RowView
from gradewell._reports.run import ScoredRun
from gradewell._reports.table.columns import Positions, Values
from gradewell._stats.paired import row_changes

Rows = Literal["all", "worse", "better", "differing", "severer"]  # which pairs to show


class PairedRuns:
    """The measures that two runs share, and the evidence on each."""

    def __init__(
        self,
        baseline: ScoredRun,
        candidate: ScoredRun,
        id_column: str | None = None,
        cluster_by: str | None = None,
    ) -> None:
        for run in (baseline, candidate):
            run.require_every_row("be compared")
        self.baseline = baseline
        self.candidate = candidate
        self.all_measures = _shared_measures(baseline, candidate)
        further = _shared_figures(baseline, candidate)
        self.measures = [each for each in self.all_measures + further if not each.is_aside]
        self.asides = [each for each in further if each.is_aside]
        self.all_measures += [each for each in further if each.step != TARGET]
        self.all_measures += SPENT if baseline.spec.target and candidate.spec.target else []
        self._by_metric: dict[tuple[str, str], list[Measure]] = {}
        for each in self.all_measures:
            self._by_metric.setdefault((each.step, each.metric.name), []).append(each)
        self.totals = [each for each in candidate.totals if each in baseline.totals]
        if not (self.measures or self.totals or self.asides):
            raise InputError(
                f"{baseline.label} and {candidate.label} have no metric in common. "
                "Give their evaluators the same names."
            )
        self.pairing = pair_rows(baseline, candidate, id_column)
        sides = self.pairing.in_baseline, self.pairing.in_candidate
        self.positions: Positions = np.array([np.fromiter(each, np.intp) for each in sides])
        self.expected = Expected.against(baseline, candidate, self.positions, cluster_by)
        self._evidence: dict[Measure, Evidence] = {}

    def of_same_metric(self, measure: Measure) -> list[Measure]:
        """The mean and the rates of a measure's metric."""
        return self._by_metric.get((measure.step, measure.metric.name), [])

    def evidence(self, measure: Measure) -> Evidence:
        """Its first entries are those of the pairs."""
        if measure not in self._evidence:
            self._evidence[measure] = evidence_of(measure, self.expected)
        return self._evidence[measure]

    def views(self, indexes: Sequence[int]) -> Iterator[tuple[RowView, RowView]]:
        """Some pairs' rows, in the baseline and in the candidate."""
        left, right = self.positions[:, list(indexes)].tolist()
        return zip(self.baseline.views(left), self.candidate.views(right), strict=True)

    @cached_property
    def removed(self) -> list[str]:
        """What the baseline measured on the expected rows, and the candidate has no scores of."""
        rows = self.expected.baseline_positions
        assert rows is not None
        keys = {key for each in (*self.candidate.measures, *self.totals) for key in each.keys}
        steps = {each.step for each in self.candidate.measures}
        gone = [
            each.name if each.step in steps else each.step
            for each in main_measures(self.baseline.measures)
            if keys.isdisjoint(each.keys) and self.baseline.table.column(each).scored[rows].any()
            # An older file does not say which of an evaluator's other numbers are metrics.
            if each.step not in steps or each.wants_more is not None or not self._has_guesses
        ]
        totals = (each for each in self.baseline.totals if each.key not in keys)
        gone += [] if self._has_guesses else [each.name for each in totals]
        return list(dict.fromkeys(gone))

    @property
    def _has_guesses(self) -> bool:
        return _is_guessed(self.baseline) or _is_guessed(self.candidate)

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
        if second.is_statistic:
            return False
        one, other = self.evidence(first), self.evidence(second)
        sides = (one.before, other.before), (one.after, other.after)
        return all(((a == b) | np.isnan(a) & np.isnan(b)).all() for a, b in sides)


class Moves:
    """A pair with a new defect or a lost score is worse, whatever else rose.

    Any other is worse or better by the sum of its changes, each as a share of its scale.
    """

    def __init__(self, runs: PairedRuns, measures: Sequence[Measure] | None = None) -> None:
        left, right = runs.positions
        size = left.size
        self.scores: dict[Measure, tuple[Values, Values]] = {}  # before and after
        self.falls: dict[Measure, Values] = {}
        self._defects, self._lost, self._differs = np.zeros((3, size), bool)
        if not measures:
            self._lost |= runs.expected.failures()[0][:size]
        for measure in measures or main_measures(runs.measures):
            old, new = runs.evidence(measure).columns
            before, after = self.scores[measure] = old.scores[left], new.scores[right]
            drops = np.nan_to_num(row_changes(after, before), copy=False)
            self._lost |= runs.evidence(measure).lost[:size] > 0
            self._differs |= (drops != 0) | (np.isnan(before) != np.isnan(after))
            for rate in runs.of_same_metric(measure):
                self._defects |= runs.evidence(rate).defects[0][:size]
            if measure.wants_more is not None:
                self.falls[measure] = _fall(measure, drops)
        total = sum(self.falls.values(), np.zeros(size))
        self._total = np.round(total, 12)  # or a rounding error has a sign

    def worst(self, count: int) -> Positions:
        """The first of `ordered()["worse"]`, without sorting all the pairs."""
        falls = np.where(self._defects | self._lost, 0, self._total)
        least = np.partition(falls, -count)[-count] if 0 < count < falls.size else 0
        some = np.flatnonzero(self._defects | self._lost | (falls > 0) & ~(falls < least))
        groups = np.select([self._defects[some], self._lost[some]], range(2), 2)
        return some[np.lexsort([-self._total[some], groups])][:count]

    def ordered(self) -> dict[Rows, Positions]:
        """Indexes of pairs: new defects, lost scores, falls, then rises, then the rest."""
        tests = [self._defects, self._lost, self._total > 0, self._total < 0, self._differs]
        groups = np.select(tests, range(5), 5)
        every = np.lexsort([np.where(groups == 3, self._total, -self._total), groups])
        groups = groups[every]
        return {
            "all": every,
            "differing": every[groups < 5],
            "worse": every[groups < 3],
            "better": every[groups == 3],
        }


def names_of(runs: Sequence[ScoredRun]) -> list[str]:
    """Their labels, with their ids where different runs have the same label."""
    return [
        f"{run.label} ({run.id})"
        if run.id and any(other.label == run.label and other.id != run.id for other in runs)
        else run.label
        for run in runs
    ]


def _fall(measure: Measure, drops: Values) -> Values:
    fall = drops * (1 if measure.wants_more else -1)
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
    return [
        directed.get(m.key, m) if _is_guessed(defining) and m.higher_is_better is None else m
        for m in defining.measures
        if not keys.isdisjoint(m.keys)
    ]


def _shared_figures(baseline: ScoredRun, candidate: ScoredRun) -> list[Measure]:
    """Those beyond the evaluators' means and rates. To pass all of more repeats is harder."""
    known = {(m.step, m.metric.name, m.kind, m.of) for m, _ in baseline.measured}
    return [
        m
        for m, _ in candidate.measured
        if (m.kind not in TALLIED or m.step == TARGET)
        and (m.step, m.metric.name, m.kind, m.of) in known
        if m.kind not in REPEAT_KINDS or baseline.spec.repeats == candidate.spec.repeats
    ]


def _is_guessed(run: ScoredRun) -> bool:
    return not run.is_described
