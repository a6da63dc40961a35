"""Each metric of a run with its column of scores: which rows stand where, and any rows' summary."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from gradewell._core.scores import Metric
from gradewell._reports.report import Report
from gradewell._reports.summary import MetricSummary
from gradewell._reports.table.groups import Codes
from gradewell._reports.table.score_blocks import State
from gradewell._reports.table.score_table import Column, States, Values, mean_over_repeats
from gradewell._reports.wording import metric_names
from gradewell._stats.estimate import Estimate, Tally

Mask = NDArray[np.bool_]  # a cell for each row
Positions = NDArray[np.intp]


@dataclass(frozen=True)
class MetricColumn:
    """A row counts here as it does in the run's summary: once, however often it was repeated."""

    name: str
    step: str
    summary: MetricSummary
    column: Column
    step_states: States

    @property
    def metric(self) -> Metric:
        return self.summary.metric

    @cached_property
    def scored(self) -> Mask:
        return ~np.isnan(self.column.means)

    @cached_property
    def failed(self) -> Mask:
        return in_any_repeat(self.column.states == State.FAILED)

    @cached_property
    def errors(self) -> Mask:
        # A metric that was not declared has no score at all where its evaluator failed.
        is_absent = ~in_any_repeat(self.column.states != State.ABSENT)
        step_failed = self._tried & ~in_any_repeat(self.step_states == State.SCORED)
        has_error = in_any_repeat(self.column.states == State.ERROR)
        return ~self.scored & (has_error | is_absent & step_failed)

    @cached_property
    def skipped(self) -> Mask:
        return self._tried & ~self.scored & ~self.errors

    @property
    def has_defects(self) -> bool:
        metric = self.metric
        return metric.defect_at is not None or (metric.is_label and not metric.higher_is_better)

    @cached_property
    def defects(self) -> Mask:
        if self.metric.defect_at is None:
            return (self.column.means > 0) & self.has_defects
        return self._defect_shares > 0

    def summary_of(self, rows: Positions, clusters: Codes | None) -> MetricSummary:
        """As if the run had only these rows. The count of blocked rows stays the whole run's."""
        whole = self.summary
        counts = int(self.errors[rows].sum()), int(self.skipped[rows].sum())

        def estimate(values: Values, low: float | None = 0, high: float | None = 1) -> Estimate:
            tally = _tally(values[rows], None if clusters is None else clusters[rows])
            return tally.estimate(low, high, *counts)

        scale = (0, 1) if whole.is_rate else (self.metric.low, self.metric.high)
        return replace(
            whole,
            mean=estimate(self.column.means, *scale),
            passed=whole.passed and estimate(self._pass_shares),
            defects=whole.defects and estimate(self._defect_shares),
        )

    @cached_property
    def _tried(self) -> Mask:
        return in_any_repeat(self.step_states != State.ABSENT)

    @cached_property
    def _pass_shares(self) -> Values:
        passed, failed = (self.column.states == each for each in (State.PASSED, State.FAILED))
        return mean_over_repeats(np.where(passed | failed, passed, np.nan))

    @cached_property
    def _defect_shares(self) -> Values:
        deciding = self.column.deciding
        is_defect = deciding >= (self.metric.defect_at or 0)
        return mean_over_repeats(np.where(np.isnan(deciding), np.nan, is_defect))


def in_any_repeat(cells: NDArray[np.bool_]) -> Mask:
    return np.asarray(cells.any(axis=1))


def metric_columns(report: Report, *, with_parts: bool = False) -> list[MetricColumn]:
    table = report.scores
    return [
        MetricColumn(
            name, step.name, each, table.column(step.name, each.metric.name), table.steps[step.name]
        )
        for step in report.summary.evaluators
        for name, each in zip(metric_names(step), step.metrics, strict=True)
        if with_parts or not each.metric.is_part
    ]


@np.errstate(all="ignore")  # a sum that overflows gives no estimate, as in any tally
def _tally(values: Values, clusters: Codes | None) -> Tally:
    has_value = ~np.isnan(values)
    if not (values := values[has_value]).size:
        return Tally()
    total = float(values.cumsum()[-1])  # in order, as a tally adds, so the mean is the very same
    squares = float(np.square(values - total / values.size).sum())
    sums: list[tuple[int, float]] = []
    if clusters is not None:
        _, codes, sizes = np.unique(clusters[has_value], return_inverse=True, return_counts=True)
        sums = list(zip(sizes.tolist(), np.bincount(codes, values).tolist(), strict=True))
    return Tally.of(values.size, total, squares, (float(values.min()), float(values.max())), sums)
