"""What a verdict may rest on: which rows were expected, scored, paired and lost.

Gates, comparisons and headlines all ask here. A lost row counts as the worst it could have been.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import nan

import numpy as np

from gradewell._core.spec import TARGET, DataSpec
from gradewell._reports.measures import Measure, measures_for
from gradewell._reports.run import ScoredRun
from gradewell._reports.table.blocks import State
from gradewell._reports.table.columns import Column, Mask, Positions, Values, mean_over_repeats
from gradewell._stats.paired import Difference, paired_difference
from gradewell._stats.statistics import Statistic, statistic_difference

SIGNIFICANCE = 0.05
NO_ROW = -1


@dataclass(frozen=True)
class Expected:
    """The rows that a verdict is about, by their positions in each run, or NO_ROW."""

    run: ScoredRun
    positions: Positions
    baseline: ScoredRun | None = None
    baseline_positions: Positions | None = None
    clusters: Positions | None = None
    left_out: int = 0  # the baseline's rows that `where`, `limit` or `sample` left out on purpose

    @classmethod
    def of(cls, run: ScoredRun) -> "Expected":
        data = run.spec.data
        return cls(run, np.concatenate([np.arange(data.rows), np.full(data.bad_rows, NO_ROW)]))

    @classmethod
    def against(
        cls, baseline: ScoredRun, run: ScoredRun, pairs: Positions, cluster_by: str | None
    ) -> "Expected":
        """The pairs, then the baseline's rows that the run lacks, then the run's own."""
        old, new = pairs
        missing = np.delete(np.arange(baseline.spec.data.rows), old)
        unread = _newly_unread(run, baseline)  # which no limit excuses
        absent, picked = missing.size, baseline.may_meet(run.where)
        missing = missing[[at in picked for at in missing.tolist()]]
        cut = max(min(_may_leave_out(run.spec.data, len(picked)), missing.size - unread), 0)
        missing, added = missing[cut:], np.delete(np.arange(run.spec.data.rows), new)
        before = np.concatenate([old, missing, np.full(added.size, NO_ROW)])
        after = np.concatenate([new, np.full(missing.size, NO_ROW), added])
        clusters = None
        if column := cluster_by or run.spec.cluster_by:
            clusters = np.where(after == NO_ROW, -1 - before, run.clusters_by(column)[after])
        elif baseline.clusters is not None:
            clusters = baseline.clusters[before]
        return cls(run, after, baseline, before, clusters, absent - missing.size)

    @property
    def missing(self) -> int:
        return int(np.count_nonzero(self.positions == NO_ROW))

    @property
    def unread(self) -> int:
        """The bad rows that the run skipped, beyond the baseline's and those that are `missing`."""
        return max(_newly_unread(self.run, self.baseline) - self.missing, 0)

    def failures(self, steps: list[str] | None = None) -> tuple[Mask, Mask]:
        """The rows on which these steps failed in this run alone, and in the baseline alone."""

        def failed(run: ScoredRun | None, positions: Positions | None) -> Mask:
            if run is None or positions is None:
                return np.zeros(self.positions.size, bool)
            own = [step for step in run.table.steps if steps is None or step in steps]
            return np.asarray(failed_rows(run, own)[positions] & (positions >= 0))

        now, then = failed(self.run, self.positions), failed(self.baseline, self.baseline_positions)
        return now & ~then, then & ~now & (self.positions >= 0)

    @property
    def crashes(self) -> tuple[Mask, Mask]:
        """The failures of the application itself."""
        return self.failures([TARGET])


def failed_rows(run: ScoredRun, steps: list[str]) -> Mask:
    """The rows on which these steps failed. A simulated user's failure is not the target's."""
    failed = run.table.rows_where(State.ERROR, steps)
    if steps == [TARGET] and (target := run.summary.target) and target.simulator_errors:
        failed = failed.copy()
        for row in run.views(np.flatnonzero(failed).tolist()):
            failed[row.position] = any(TARGET in each.failures for each in row.repeats)
    return failed


def _newly_unread(run: ScoredRun, baseline: ScoredRun | None) -> int:
    return max(run.spec.data.bad_rows - (baseline.spec.data.bad_rows if baseline else 0), 0)


def _may_leave_out(data: DataSpec, baseline_rows: int) -> int:
    """A limit excuses nothing if the data ended before it, nor a sample the rows that were gone."""
    read = data.drawn_from or data.rows
    if data.limit == read < baseline_rows or (data.sample == data.rows and not data.drawn_from):
        return baseline_rows
    return read - data.rows


@dataclass(frozen=True)
class Evidence:
    """One measure on the expected rows. Its arrays have an entry for each, and NaN for no score."""

    measure: Measure
    expected: Expected
    columns: tuple[Column, ...]  # the baseline's if there is one, and then the run's
    cells: Values  # the run's, for each repeat
    before: Values
    lost: Values  # the share of a row that should have a score, and has none
    applies: Mask  # all but the rows that both runs skipped

    @cached_property
    def after(self) -> Values:
        return mean_over_repeats(self.cells)

    @cached_property
    def paired(self) -> Mask:
        return np.asarray(~np.isnan(self.before + self.after))

    @property
    def regained(self) -> Mask:
        """The rows that both runs have, and only this one scored."""
        is_in_both = self.expected.baseline_positions != NO_ROW
        return np.asarray(np.isnan(self.before) & ~np.isnan(self.after) & is_in_both)

    @property
    def defects(self) -> tuple[Mask, Mask]:
        """The rows with a defect in this run alone, and in the baseline alone."""
        if not self.measure.is_of_kind("defect_rate"):
            return np.zeros(self.before.size, bool), np.zeros(self.before.size, bool)
        return (self.before == 0) & (self.after > 0), (self.before > 0) & (self.after == 0)

    def worst_repeat(self, index: int) -> int:
        """One with no score, or else the one that did worst."""
        cells = self.cells[index] * (1 if self.measure.wants_more else -1)
        return int(np.nan_to_num(cells, nan=-np.inf).argmin())

    @property
    def levels(self) -> tuple[float | None, float | None]:
        """The measure in the baseline and in the run, on the rows that both scored."""
        if not self.paired.any():
            return None, None
        return float(self.before[self.paired].mean()), float(self.after[self.paired].mean())

    def value_at_worst(self, wants_more: bool) -> float | None:
        """The measure with what was lost at its worst. None if it could then be anything."""
        values = self.at_worst(wants_more)
        return None if values is None else float(values.mean())

    def difference_at_worst(self, tests: int) -> Difference | None:
        values = self.at_worst(bool(self.measure.wants_more))
        return None if values is None else self.difference(tests, values)

    def at_worst(self, wants_more: bool) -> Values | None:
        """Each row's value with what was lost at its worst. None if the scale has no such end."""
        if not self.lost.any():
            return self.after
        if (worst := self.measure.scale[0 if wants_more else 1]) is None:
            return None
        filled = (1 - self.lost) * np.nan_to_num(self.after) + self.lost * worst
        return np.where(self.lost > 0, filled, self.after)

    def difference(self, tests: int, after: Values | None = None) -> Difference:
        """`after` stands in for the run's values. `tests` is how many are made together."""
        after = self.after if after is None else after
        both, clusters = ~np.isnan(self.before + after), self.expected.clusters
        return paired_difference(
            self.before[both],
            after[both],
            scale=self.measure.scale,
            clusters=None if clusters is None else clusters[both],
            significance=SIGNIFICANCE / tests,
        )


class _OfStatistic(Evidence):
    """For a measure that is no mean. Its arrays are those of the metric that it is a figure of."""

    def _statistic(self, side: int, rows: Mask) -> Statistic:
        """In the baseline (0) or in the run (-1)."""
        positions = self.expected.positions if side else self.expected.baseline_positions
        assert positions is not None
        return self.columns[side].statistic(self.measure, positions[rows])

    def _at_worst(self, rows: Mask, wants_more: bool) -> Statistic | None:
        lost = (np.isnan(self.cells) & (self.lost > 0)[:, None])[rows]
        found = self._statistic(-1, rows)
        return found.at_worst(lost, wants_more) if lost.any() else found

    def _difference(self, tests: int, rows: Mask, after: Statistic) -> Difference:
        clusters = None if self.expected.clusters is None else self.expected.clusters[rows]
        before = self._statistic(0, rows)
        return statistic_difference(before, after, clusters, SIGNIFICANCE / tests)

    @property
    def levels(self) -> tuple[float | None, float | None]:
        return self._statistic(0, self.paired).value, self._statistic(-1, self.paired).value

    def value_at_worst(self, wants_more: bool) -> float | None:
        found = self._at_worst(self.applies, wants_more)
        return None if found is None else found.value

    def difference_at_worst(self, tests: int) -> Difference | None:
        rows = ~np.isnan(self.before)
        after = self._at_worst(rows, bool(self.measure.wants_more))
        return None if after is None else self._difference(tests, rows, after)

    def difference(self, tests: int, after: Values | None = None) -> Difference:
        assert after is None, "one value for each row does not make a statistic"
        return self._difference(tests, self.paired, self._statistic(-1, self.paired))


def evidence_of(measure: Measure, expected: Expected) -> Evidence:
    """With no baseline, every repeat of every row should have a score.

    With one, those should that the baseline scored, and none should fail that did not fail there.
    """
    is_compared = expected.baseline is not None
    make = _OfStatistic if measure.is_statistic else Evidence
    column, cells, failed = _scores_in(expected.run, measure, expected.positions, is_compared)
    scored = _share_of_repeats(~np.isnan(cells))
    if expected.baseline is None or expected.baseline_positions is None:
        nothing, everything = np.full(scored.size, nan), np.ones(scored.size, bool)
        return make(measure, expected, (column,), cells, nothing, 1 - scored, everything)

    positions = expected.baseline_positions
    old, old_cells, old_failed = _scores_in(expected.baseline, measure, positions, is_compared)
    was_scored = _share_of_repeats(~np.isnan(old_cells))
    lost = np.zeros(scored.size)
    fewer = np.flatnonzero(scored < was_scored)
    lost[fewer] = (was_scored[fewer] - scored[fewer]) / was_scored[fewer]
    was_skipped = (was_scored == 0) & (old_failed == 0)
    np.putmask(lost, was_skipped, failed)
    applies = (~was_skipped | (scored > 0) | (failed > 0)) & (positions != NO_ROW)
    before = mean_over_repeats(old_cells)
    return make(measure, expected, (old, column), cells, before, lost, applies)


def _scores_in(
    run: ScoredRun, measure: Measure, positions: Positions, is_compared: bool
) -> tuple[Column, Values, Values]:
    """A run's column for either run's measure, and some rows' cells and share of failures.

    Only their keys need agree: `tone.passed` may be a pass rate in an old file, and the mean of a
    number called "passed" in the other run.
    """
    is_defect_rate = measure.kind == "defect_rate"  # which is held against the same line in both
    wanted = measures_for(measure.step, (measure.metric,))[0] if is_defect_rate else measure
    keys = (*wanted.keys, *measure.keys)
    listed = (run.measure_by_key[key] for key in keys if key in run.measure_by_key)
    own = measure if measure.is_statistic or measure.step == TARGET else next(listed)
    column = run.table.column(own)
    cells = column.cells(measure if is_defect_rate else own)
    if measure.kind == "mean" and own.kind != "mean":
        column = replace(column, values=cells, deciding=cells)
    elif measure.kind == "mean" and is_compared and measure.metric.defect_at is not None:
        cells = column.deciding  # a mean of the turns would let harmless ones make up for a harm
    failed = np.isnan(cells) & (column.step_states != State.SCORED.value)
    cells, failed = cells.take(positions, axis=0), failed.take(positions, axis=0)
    absent = np.flatnonzero(positions == NO_ROW)
    cells[absent], failed[absent] = nan, False
    return column, cells, _share_of_repeats(failed)


def _share_of_repeats(cells: Mask) -> Values:
    return cells[:, 0].astype(float) if cells.shape[1] == 1 else cells.mean(axis=1)
