"""A run's values as arrays with a cell for each row and repeat, wherever the run is kept."""

from array import array
from collections.abc import Callable, Sequence
from math import nan

import numpy as np
from numpy.typing import NDArray

from gradewell._core.outputs import PER_TURN, value_keys, worst_turn
from gradewell._core.spec import TARGET
from gradewell._core.values import Fields
from gradewell._reports.measures import Measure
from gradewell._reports.report import Report
from gradewell._reports.scored.run import ScoredRun, error_in
from gradewell._reports.scored.stored_rows import StoredRows
from gradewell._reports.table.score_blocks import State
from gradewell._reports.table.score_table import Values

Flags = NDArray[np.bool_]


class Cells:
    """Read from the rows one by one, which is all that a file allows."""

    def __init__(self, run: ScoredRun) -> None:
        self.run = run
        self.repeats = self._count_repeats()  # of each row
        self._starts = np.cumsum(self.repeats) - self.repeats

    def _count_repeats(self) -> NDArray[np.int64]:
        return np.array([len(repeats) for repeats in self.run.cases()], np.int64)

    def _each(self, read: Callable[[Fields], float | None]) -> Values:
        return np.asarray(array("d", (nan if v is None else v for v in map(read, self.run.rows()))))

    def values(self, measure: Measure) -> Values:
        return self._each(measure.value_in)

    def highest(self, measure: Measure, key: str) -> Values:
        """The score under one of the measure's keys, or its highest turn's."""
        prefix = f"outputs.{measure.step}."

        def read(row: Fields) -> float | None:
            score = row.get(prefix + key)
            if not isinstance(score, int | float) or not np.isfinite(float(score)):
                return None
            return max(score, worst_turn(row, key, prefix) or score)

        return self._each(read)

    def failed(self, step: str) -> Flags:
        """Where a step, or "target", has an error or has yet to run."""
        return np.asarray(self._each(lambda row: error_in(row, step) is not None) > 0)

    def by_row(self, combine: np.ufunc, cells: Values | Flags) -> Values:
        with np.errstate(over="ignore"):
            return np.asarray(combine.reduceat(cells.astype(float), self._starts))

    def means(self, measures: Sequence[Measure]) -> dict[str, tuple[Values, Values]]:
        """Each row's mean, and the share of its repeats behind that: NaN if all were skipped."""
        steps = {measure.step for measure in measures}
        failed = {step: self.by_row(np.add, self.failed(step)) for step in steps}
        means = {}
        for measure in measures:
            values = self.values(measure)
            counts = self.by_row(np.add, ~np.isnan(values))
            means[measure.key] = (
                self.by_row(np.add, np.nan_to_num(values)) / np.where(counts, counts, nan),
                np.where(counts + failed[measure.step], counts / self.repeats, nan),
            )
        return means


class _TableCells(Cells):
    """The same from a stored run's score table, without reading a row."""

    def __init__(self, run: ScoredRun, report: Report) -> None:
        self._table = report.scores
        self._keys = {step.name: step.keys for step in report.summary.evaluators}
        super().__init__(run)

    def _count_repeats(self) -> NDArray[np.int64]:
        return np.full(*self._table.shape, dtype=np.int64)

    def values(self, measure: Measure) -> Values:
        if not self._has(measure) or (measure.kind == "defect_rate" and self._own_turns(measure)):
            return super().values(measure)
        column = self._table.column(measure.step, measure.metric.name)
        if measure.kind == "pass_rate":
            verdicts = [column.states == State.PASSED, column.states == State.FAILED]
            return np.select(verdicts, [1.0, 0.0], nan).ravel()
        if measure.kind == "defect_rate" and (line := measure.metric.defect_at) is not None:
            return np.where(np.isnan(column.values), nan, column.deciding >= line).ravel()
        return column.values.ravel()

    def _has(self, measure: Measure) -> bool:
        """The other run may have defined the measure, and keep it under the same key otherwise."""
        mine = (measure.step, measure.metric.name, measure.metric.style, measure.kind)
        return any(
            mine == (m.step, m.metric.name, m.metric.style, m.kind) for m in self.run.measures
        )

    def _own_turns(self, measure: Measure) -> bool:
        """The table lacks the turns that a user's code lists for a metric that it declares."""
        metric = measure.metric
        is_declared = metric.style == "plain" and metric.higher_is_better is not None
        return is_declared and f"{PER_TURN}.{metric.name}" in self._keys[measure.step]

    def highest(self, measure: Measure, key: str) -> Values:
        if key not in value_keys(measure.metric) or self._own_turns(measure):
            return super().highest(measure, key)
        column = self._table.column(measure.step, measure.metric.name)
        return np.asarray(np.maximum(column.values, column.deciding)).ravel()

    def failed(self, step: str) -> Flags:
        if "error" in self._keys.get(step, ()):  # returned by a user's code, and not raised
            return super().failed(step)
        states = self._table.steps.get(TARGET if step == "target" else step)
        if states is None:
            return np.zeros(self.repeats.sum(), bool)
        return np.asarray(states != State.SCORED).ravel()


def cells_of(run: ScoredRun) -> Cells:
    return _TableCells(run, run.rows.report) if isinstance(run.rows, StoredRows) else Cells(run)
