"""The table: each metric's scores, each row's deciding score and state, and any rows' figures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.scores import LATENCY, Metric, meets
from gradewell._core.spec import TARGET, RunSpec
from gradewell._reports.measures import REPEAT_KINDS, SPENT, TALLIED, Measure
from gradewell._reports.summary import Figure, MetricSummary, StepSummary, Summary
from gradewell._reports.table.blocks import Block, State
from gradewell._reports.table.labels import Labels
from gradewell._stats.estimate import Estimate, Tally
from gradewell._stats.statistics import Quantile, Statistic

Values = NDArray[np.float64]  # NaN where there is none
States = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Positions = NDArray[np.intp]

_AS_PASSES = np.array([{State.PASSED: 1, State.FAILED: 0}.get(each, nan) for each in State])
_PERCENTILES = 50.0, 95.0  # of latency; a gate may name any


@dataclass(frozen=True)
class Column:
    """One metric. Its arrays have a line for each row, with a cell for each repeat.

    Its masks have one entry for each row: a row counts once, however often it was repeated.
    """

    measure: Measure  # the metric's mean
    values: Values
    deciding: Values  # what a pass line is held against: of a conversation, maybe its worst turn
    states: States
    step_states: States
    labels: Labels | None = None  # of a classifier

    @property
    def name(self) -> str:
        return self.measure.name

    @property
    def metric(self) -> Metric:
        return self.measure.metric

    def cells(self, measure: Measure) -> Values:
        """What each row and repeat adds to the metric's mean, or to one of its rates."""
        if measure.kind in REPEAT_KINDS:
            passes = self.states == State.PASSED
            holds = passes.all(axis=1) if measure.kind == "pass_all_rate" else passes.any(axis=1)
            has_run = (self.step_states != State.ABSENT).all(axis=1)
            of_rows = np.where(has_run & (self.passed | self.failed | self.errors), holds, nan)
            return np.broadcast_to(of_rows[:, None], passes.shape)
        if measure.kind == "pass_rate":
            return _AS_PASSES.take(self.states)
        if measure.kind == "defect_rate":
            if (line := measure.metric.defect_at) is None:
                return np.broadcast_to(nan, self.values.shape)
            is_defect = meets(self.deciding, line)
            return np.where(np.isnan(self.deciding), nan, is_defect)
        return self.values

    @cached_property
    def scores(self) -> Values:
        """Each row's deciding score: the one that is charted, filtered by and shown."""
        return mean_over_repeats(self.deciding)

    @cached_property
    def scored(self) -> Mask:
        return in_any_repeat(~np.isnan(self.values))

    @cached_property
    def passed(self) -> Mask:
        return in_any_repeat(self.states == State.PASSED) & ~self.failed

    @cached_property
    def failed(self) -> Mask:
        return in_any_repeat(self.states == State.FAILED)

    @cached_property
    def errors(self) -> Mask:
        # A metric that was not declared has no score at all where its evaluator failed.
        is_absent = ~in_any_repeat(self.states != State.ABSENT)
        is_lost = is_absent & in_any_repeat(self.step_states == State.ERROR)
        return is_lost | ~self.scored & in_any_repeat(self.states == State.ERROR)

    @cached_property
    def skipped(self) -> Mask:
        return in_any_repeat(self.step_states != State.ABSENT) & ~self.scored & ~self.errors

    @property
    def has_defects(self) -> bool:
        metric = self.metric
        return metric.defect_at is not None or metric.is_flag

    @cached_property
    def defects(self) -> Mask:
        line = self.metric.defect_at
        return in_any_repeat(meets(self.deciding, 1 if line is None else line)) & self.has_defects

    @cached_property
    def flawed(self) -> Mask:
        """The rows that failed, or that have a defect and no pass line to fail."""
        return self.failed | (self.defects & ~self.passed)

    @cached_property
    def _has_verdicts(self) -> bool:
        return bool((self.passed | self.failed).any())

    @cached_property
    def _figures(self) -> list[Values | None]:
        """What each row adds to the mean, and to any pass rate and defect rate."""
        has = True, self._has_verdicts, self.metric.defect_at is not None
        measures = (structs.replace(self.measure, kind=kind) for kind in TALLIED)
        return [
            mean_over_repeats(self.cells(measure)) if is_had else None
            for measure, is_had in zip(measures, has, strict=True)
        ]

    def statistic(self, measure: Measure, rows: Positions) -> Statistic:
        """A measure that is no mean, on some rows. One at a position below zero has no score."""
        if self.labels:
            return self.labels.rate(measure, rows)
        cells = np.where(rows[:, None] < 0, nan, self.values[rows])
        return Quantile(cells, float(measure.of or 0) / 100)

    def estimate(self, measure: Measure, rows: Positions, clusters: Positions | None) -> Estimate:
        """Any measure of the metric, as if the run had only these rows."""
        of_rows = None if clusters is None else clusters[rows]
        errors, skipped = int(self.errors[rows].sum()), int(self.skipped[rows].sum())
        if measure.is_statistic:
            found, n = self.statistic(measure, rows), int(self.scored[rows].sum())
            return Estimate(found.value, *found.interval(of_rows), n, errors, skipped)
        tally = tally_of(mean_over_repeats(self.cells(measure)[rows]), of_rows)
        return tally.estimate(*measure.scale, errors * (measure.kind not in REPEAT_KINDS), skipped)

    @cached_property
    def further_measures(self) -> list[Measure]:
        """Those that a tally does not give."""
        mean = self.measure
        if mean.step == TARGET:
            percents = _PERCENTILES if self.metric == LATENCY else ()
            return [mean, *(mean.figure("quantile", each) for each in percents)]
        has_verdicts = not self.metric.is_part and self._has_verdicts
        kinds = REPEAT_KINDS if has_verdicts and self.values.shape[1] > 1 else ()
        return [*map(mean.figure, kinds), *(self.labels.measures(mean) if self.labels else ())]

    def summary(
        self, rows: Positions | slice, clusters: Positions | None, blocked: int
    ) -> MetricSummary:
        """As if the run had only these rows."""
        of_rows = None if clusters is None else clusters[rows]
        values, passes, defects = (
            Tally() if each is None else tally_of(each[rows], of_rows) for each in self._figures
        )
        return MetricSummary.of(
            self.metric,
            (values, passes, defects),
            errors=int(self.errors[rows].sum()),
            skipped=int(self.skipped[rows].sum()),
            is_rate=self.measure.is_rate,
            has_verdicts=self._has_verdicts,
            blocked=blocked,
        )


@dataclass(frozen=True)
class Table:
    """All of a run's scores."""

    columns: dict[tuple[str, str], Column]  # by step and metric
    steps: dict[str, States]  # ABSENT until it has run, then SCORED or ERROR
    seconds: Values  # of the target's calls that gave an answer
    first_text_seconds: Values  # of those that streamed it

    @classmethod
    def of(cls, spec: RunSpec, measures: Sequence[Measure], blocks: Sequence[Block]) -> "Table":
        shape = spec.data.rows, spec.repeats

        def values(parts: Iterable[bytes]) -> Values:
            return np.frombuffer(b"".join(parts), np.float64).reshape(shape)

        def states(parts: Iterable[bytes]) -> States:
            return np.frombuffer(b"".join(parts), np.uint8).reshape(shape)

        def absent(block: Block) -> tuple[bytes, bytes, bytes]:
            cells = len(block.seconds) // 8
            return np.full(cells, nan).tobytes(), b"", bytes(cells)

        steps = {step.name: states(b.steps[step.name] for b in blocks) for step in spec.steps}
        columns = {}
        means = [each for each in measures if each.kind == "mean" and each.step != TARGET]
        for measure in means + SPENT if spec.target else means:
            key = measure.step, measure.metric.name
            parts = [block.columns.get(key) or absent(block) for block in blocks]
            classes = [cell for block in blocks for cell in block.classes.get(key, ())]
            scores = deciding = values(plain for plain, _, _ in parts)
            if any(worst for _, worst, _ in parts):
                deciding = values(worst or plain for plain, worst, _ in parts)
            columns[key] = Column(
                measure,
                scores,
                deciding,
                states(each for _, _, each in parts),
                steps[measure.step],
                Labels(classes, shape) if classes else None,
            )
        first_text = values(block.first_text_seconds or absent(block)[0] for block in blocks)
        return cls(columns, steps, values(block.seconds for block in blocks), first_text)

    @property
    def size(self) -> int:
        return len(self.seconds)

    @cached_property
    def main(self) -> list[Column]:
        """The columns that are no part of another metric."""
        return [each for each in self.columns.values() if not each.metric.is_part]

    def column(self, measure: Measure) -> Column:
        return self.columns[measure.step, measure.metric.name]

    def named(self, name: str) -> Column:
        by_name = {each.name: each for each in self.main}
        if name not in by_name:
            raise InputError(f'This run has no metric "{name}".{did_you_mean(name, by_name)}')
        return by_name[name]

    def rows_where(self, state: State, steps: Iterable[str] | None = None) -> Mask:
        """The rows on which any of these steps, or else any at all, is in a state."""
        found = np.zeros(self.size, bool)
        for step in self.steps if steps is None else steps:
            found |= in_any_repeat(self.steps[step] == state)
        return found

    def summary(
        self, whole: Summary, clusters: Positions | None, rows: Positions | None = None
    ) -> Summary:
        """The run's summary with this table's figures, of some rows or of all."""
        chosen = slice(None) if rows is None else rows  # a slice copies nothing
        steps = []
        for step in whole.steps:
            metrics = [
                self.columns[step.name, each.metric.name].summary(chosen, clusters, each.blocked)
                for each in step.metrics
            ]
            tried = int(in_any_repeat(self.steps[step.name] != State.ABSENT)[chosen].sum())
            errors = int(self.rows_where(State.ERROR, [step.name])[chosen].sum())
            steps.append(structs.replace(step, metrics=metrics, rows=tried, errors=errors))
        target = steps.pop(0) if whole.target else None
        errors = int(self.rows_where(State.ERROR)[chosen].sum())
        return self.with_figures(Summary(steps, target, errors, whole.cut_off), clusters, rows)

    def with_figures(
        self, summary: Summary, clusters: Positions | None, rows: Positions | None = None
    ) -> Summary:
        """A summary of some rows or of all, with the figures that a tally does not give."""
        chosen = np.arange(self.size) if rows is None else rows

        def completed(step: StepSummary) -> StepSummary:
            columns = [each for (name, _), each in self.columns.items() if name == step.name]
            figures = [
                Figure(column.metric.name, m.kind, m.of, column.estimate(m, chosen, clusters))
                for column in columns
                for m in column.further_measures
            ]
            confusion = next((c.labels.confusion(chosen) for c in columns if c.labels), None)
            return structs.replace(step, figures=figures, confusion=confusion)

        target = summary.target and completed(summary.target)
        evaluators = list(map(completed, summary.evaluators))
        return structs.replace(summary, evaluators=evaluators, target=target)

    def at_severity(self, line: int) -> "Table":
        """As it would have come out if harms counted as defects from this severity on."""
        harms = {k: _moved(c, line) for k, c in self.columns.items() if c.metric.kind == "severity"}
        labels = {}
        for key, label in self.columns.items():
            beside = [c.deciding >= line for (step, _), c in harms.items() if step == key[0]]
            if label.metric.is_label and beside:  # it says whether any of them is a defect
                values = np.where(np.isnan(label.values), nan, np.logical_or.reduce(beside))
                labels[key] = replace(label, values=values, deciding=values)
        return replace(self, columns=self.columns | harms | labels)


def _moved(harm: Column, line: int) -> Column:
    metric, states = harm.metric.at_severity(line), harm.states
    if metric.threshold != harm.metric.threshold:
        verdicts = np.where(harm.deciding > line - 1, State.FAILED, State.PASSED).astype(np.uint8)
        states = np.where(np.isnan(harm.values), states, verdicts)
    return replace(harm, measure=structs.replace(harm.measure, metric=metric), states=states)


def in_any_repeat(cells: Mask) -> Mask:
    return cells[:, 0] if cells.shape[1] == 1 else np.asarray(cells.any(axis=1))


@np.errstate(over="ignore")
def mean_over_repeats(cells: Values) -> Values:
    """For each row, the mean of those of its repeats that have a value."""
    if cells.shape[1] == 1:
        return cells[:, 0]
    counts = np.count_nonzero(~np.isnan(cells), axis=1)
    totals = np.nan_to_num(cells).cumsum(axis=1)[:, -1]  # in order, as a tally adds
    return np.asarray(totals / np.where(counts, counts, nan))


@np.errstate(all="ignore")  # a sum that overflows gives no estimate, as in any tally
def tally_of(values: Values, clusters: Positions | None) -> Tally:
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
