"""Comparing runs with a baseline, row by row, and all that a report or a page shows of that."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from gradewell._core.garbage import rarer_collections
from gradewell._reports.comparisons.caveats import caveats, gaps
from gradewell._reports.comparisons.comparison import Change, Comparison, RowChange, Verdict
from gradewell._reports.comparisons.jailbreak import JailbreakResult, Rises, shared_harms
from gradewell._reports.comparisons.paired_runs import SIGNIFICANCE, Moves, PairedRuns, Rows
from gradewell._reports.measures import Measure, main_measures
from gradewell._reports.run import ScoredRun, StoredRun
from gradewell._reports.table.columns import Positions
from gradewell._reports.table.histogram import Histogram, histogram
from gradewell._stats.paired import Difference, holm, row_changes
from gradewell._store import Store
from gradewell._store.runs import Run

_WORST_ROWS = 20
_REMEMBERED = 4


class Compared:
    """One run against the baseline."""

    def __init__(self, runs: PairedRuns, comparison: Comparison) -> None:
        self.runs = runs
        self.comparison = comparison
        self.metrics = {measure.key: measure for measure in main_measures(runs.measures)}
        self._orders: dict[str | None, dict[Rows, Positions]] = {}

    @cached_property
    def _rises(self) -> Rises | None:
        sides = self.runs.baseline, self.runs.candidate
        return Rises(*sides, self.runs.pairing) if shared_harms(*sides) else None

    @cached_property
    def jailbreak(self) -> JailbreakResult | None:
        return self._rises.result() if self._rises else None

    @cached_property
    def distributions(self) -> list[tuple[Change, Histogram | None]]:
        """For each mean, both runs' scores on the rows that both scored."""
        found, (left, right) = [], self.runs.positions
        for key, measure in self.metrics.items():
            old, new = self.runs.columns[key]
            sides = np.array([old.scores[left], new.scores[right]])
            series = list(sides[:, ~np.isnan(sides).any(axis=0)])
            chart = histogram(series, measure.metric, is_rate=measure.is_rate)
            found.append((self.comparison[key], chart))
        return found

    def rows(self, metric: str | None = None) -> dict[Rows, Positions]:
        """Indexes of pairs in the order to show them, by one of `metrics` or by all of them."""
        if metric not in self._orders:
            rows = Moves(self.runs, [self.metrics[metric]] if metric else None).ordered()
            if self._rises:
                rows["severer"] = self._rises.ordered()
            self._orders[metric] = rows
        return self._orders[metric]


@rarer_collections()
def compare_with(
    baseline: ScoredRun,
    candidates: Sequence[ScoredRun],
    id_column: str | None = None,
    cluster_by: str | None = None,
) -> list[Compared]:
    """All measures of all candidates are one family of tests, so luck gets one chance in 20."""
    pairs = [PairedRuns(baseline, each, id_column, cluster_by) for each in candidates]
    count = sum(len(runs.tests) for runs in pairs)
    differences = [[runs.difference(measure, count) for measure, _ in runs.tests] for runs in pairs]
    adjusted = iter(holm([each.p_value for of_runs in differences for each in of_runs]))
    every = []
    for runs, of_runs in zip(pairs, differences, strict=True):
        comparison = Comparison(
            (keys, _change(runs, measure, difference, next(adjusted)))
            for (measure, keys), difference in zip(runs.tests, of_runs, strict=True)
        )
        comparison.baseline, comparison.candidate = _labels(baseline, runs.candidate)
        comparison.baseline_id, comparison.candidate_id = baseline.id, runs.candidate.id
        comparison.pairing = runs.pairing
        comparison.worst_rows = worst_changes(runs, _WORST_ROWS)
        comparison.warnings = [*caveats(baseline, runs.candidate, runs.pairing), *gaps(runs)]
        every.append(Compared(runs, comparison))
    return every


def compare_stored(
    store: Store, runs: Sequence[Run], id_column: str | None = None, cluster_by: str | None = None
) -> list[Compared]:
    """The first of the runs is the baseline. The last few answers are remembered, for paging."""
    may_change = any(run.settled_at is None for run in runs)
    compare = _remembered.__wrapped__ if may_change else _remembered
    return compare(store, tuple((run.id, run.settled_at) for run in runs), id_column, cluster_by)


@lru_cache(_REMEMBERED)
def _remembered(
    store: Store, versions: tuple[tuple[str, float | None], ...], *columns: str | None
) -> list[Compared]:
    baseline, *others = (StoredRun.find(store, run_id) for run_id, _ in versions)
    return compare_with(baseline, others, *columns)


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
    worst = moves.ordered()["worse"][:count].tolist()
    changes = []
    for index, (old, new) in zip(worst, runs.views(worst), strict=True):
        fell = [measure for measure, fall in moves.falls.items() if fall[index] > 0]
        new = new.repeats[runs.worst_repeat(fell[0], index)]
        drops, reasons = {}, {}
        for key in (measure.key for measure in fell):
            drops[key] = float(runs.before[key][index]), float(runs.after[key][index])
            reasons[key] = new.score(runs.columns[key][1].measure).reason
        changes.append(
            RowChange(
                old.position,
                new.position,
                next(runs.baseline.flat_rows([old.row])),
                list(runs.candidate.flat_rows([new.row]))[new.repeat],
                drops,
                query=new.asked.text,
                query_label=new.asked.label,
                responses=(old.response.text, new.response.text),
                reasons=reasons,
            )
        )
    return changes


def _labels(baseline: ScoredRun, candidate: ScoredRun) -> tuple[str, str]:
    if baseline.label != candidate.label or baseline.id == candidate.id:
        return baseline.label, candidate.label
    return f"{baseline.label} ({baseline.id})", f"{candidate.label} ({candidate.id})"
