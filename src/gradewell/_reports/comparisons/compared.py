"""Comparing runs with a baseline, row by row, and all that a report or a page shows of that."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from gradewell._core.garbage import rarer_collections
from gradewell._reports.comparisons.caveats import caveats, gaps, problems
from gradewell._reports.comparisons.comparison import (
    Change,
    Comparison,
    RowChange,
    Verdict,
    overall_verdict,
)
from gradewell._reports.comparisons.jailbreak import JailbreakResult, Rises, shared_harms
from gradewell._reports.comparisons.paired_runs import Moves, PairedRuns, Rows, names_of
from gradewell._reports.evidence import SIGNIFICANCE, Evidence
from gradewell._reports.measures import ByKey, Measure, main_measures, titles_of
from gradewell._reports.run import ScoredRun, StoredRun
from gradewell._reports.table.columns import Positions
from gradewell._reports.table.histogram import Histogram, histogram
from gradewell._reports.wording import counted
from gradewell._stats.paired import Difference, holm, row_changes
from gradewell._store import Store
from gradewell._store.runs import Run

PRESUMED = (
    "True is presumed to be better. If false is, declare a Metric with higher_is_better=False."
)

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
            old, new = self.runs.evidence(measure).columns
            before, after = old.scores[left], new.scores[right]
            both = ~(np.isnan(before) | np.isnan(after))
            series = [before[both], after[both]]
            chart = histogram(series, measure.metric, is_rate=measure.is_rate)
            found.append((self.comparison[key], chart))
        return found

    def undirected(self, metric: str | None = None) -> list[Change]:
        """The metrics, or the one, whose rows moved though no way is known to be better."""
        keys = [metric] if metric else self.metrics
        changes = (self.comparison[key] for key in keys)
        return [c for c in changes if c.measure.wants_more is None and (c.rows_up or c.rows_down)]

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
    found = [[runs.evidence(measure) for measure, _ in runs.tests] for runs in pairs]
    differences = [[evidence.difference(count) for evidence in each] for each in found]
    adjusted = iter(holm([each.p_value for of_runs in differences for each in of_runs]))
    every, (baseline_name, *names) = [], names_of([baseline, *candidates])
    for runs, of_runs, name in zip(pairs, differences, names, strict=True):
        changes = [
            (keys, _change(runs, measure, difference, next(adjusted), count))
            for (measure, keys), difference in zip(runs.tests, of_runs, strict=True)
        ]
        comparison = Comparison([*changes, *((m.keys, _total(runs, m)) for m in runs.totals)])
        comparison.asides = _asides(runs)
        comparison.baseline, comparison.candidate = baseline_name, name
        comparison.baseline_id, comparison.candidate_id = baseline.id, runs.candidate.id
        comparison.pairing = runs.pairing
        comparison.worst_rows = worst_changes(runs, _WORST_ROWS)
        comparison.warnings = [*caveats(baseline, runs.candidate, runs.pairing), *gaps(runs)]
        comparison.problems = list(problems(runs, comparison.candidate))
        comparison.titles = titles_of(change.measure for change in comparison.values())
        for label in (baseline_name, *names):  # a run may be named after a metric
            comparison.titles.pop(label, None)
        every.append(Compared(runs, comparison))
    overall = overall_verdict([each.comparison for each in every])
    for each in every:
        each.comparison.overall = overall
    return every


def _asides(runs: PairedRuns) -> ByKey[Change]:
    """A family of tests of their own, so that they take nothing from the verdict's."""
    count = len(runs.asides)
    differences = [runs.evidence(each).difference(count) for each in runs.asides]
    found = zip(runs.asides, differences, holm([d.p_value for d in differences]), strict=True)
    return ByKey((m.keys, _change(runs, m, difference, p, count)) for m, difference, p in found)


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


def _change(
    runs: PairedRuns, measure: Measure, difference: Difference, adjusted: float, tests: int
) -> Change:
    evidence = runs.evidence(measure)
    before, after = evidence.before[evidence.paired], evidence.after[evidence.paired]
    changes = row_changes(before, after)
    verdict, note = verdict_of(measure, difference.delta, adjusted), ""
    if verdict == "better" and (note := _doubt(runs, evidence, tests)):
        verdict = "gain in doubt"
    elif verdict == "changed":
        note = "Its evaluator does not say which way is better."
    elif verdict == "worse" and measure.is_check:
        note = PRESUMED
    if measure.kind == "mean" and measure.metric.defect_at is not None and _has_turns(evidence):
        note += " A conversation counts by its worst turn."
    old, new = evidence.levels
    return Change(
        measure=measure,
        n=before.size,
        baseline=old,
        candidate=new,
        delta=difference.delta,
        low=difference.low,
        high=difference.high,
        p_value=difference.p_value,
        adjusted_p_value=adjusted,
        method=difference.method,
        verdict=verdict,
        detectable=difference.detectable and max(difference.detectable, measure.resolution),
        rows_up=int((changes > 0).sum()),
        rows_down=int((changes < 0).sum()),
        note=note.strip(),
    )


def _has_turns(evidence: Evidence) -> bool:
    return any((np.abs(each.deciding - each.values) > 0).any() for each in evidence.columns)


def _doubt(runs: PairedRuns, evidence: Evidence, tests: int) -> str:
    """Why a clear gain on the paired rows does not make a metric better, if it does not."""
    measure = evidence.measure
    for rate in runs.of_same_metric(measure):
        new, mended = runs.evidence(rate).defects
        if new.any() and not mended.any():
            return f"That does not make up for a new defect on {counted(int(new.sum()), 'row')}."
    if not evidence.lost.any():
        return ""
    at_worst = evidence.difference_at_worst(tests)
    if at_worst and verdict_of(measure, at_worst.delta, at_worst.p_value * tests) == "better":
        return ""
    rows = counted(int(np.count_nonzero(evidence.lost)), "row")
    return f"But it does not hold if the {rows} that went unscored did badly."


def _total(runs: PairedRuns, measure: Measure) -> Change:
    before, after = runs.baseline.totals[measure], runs.candidate.totals[measure]
    delta = float(row_changes(np.array([before]), np.array([after]))[0])
    verdict: Verdict = "changed" if delta else "no clear difference"
    note = "It is one figure for the whole run, so it has no direction and no test." * bool(delta)
    rows = runs.candidate.spec.data.rows
    return Change(
        measure, rows, before, after, delta, None, None, 1, 1, "none", verdict, None, 0, 0, note
    )


def verdict_of(measure: Measure, delta: float | None, p_value: float) -> Verdict:
    """A direction that is only presumed can make a change worse, but never better."""
    if delta is None:
        return "not compared"
    if p_value >= SIGNIFICANCE or not delta or abs(delta) < measure.resolution:
        return "no clear difference"
    if measure.wants_more is not None and (delta > 0) != measure.wants_more:
        return "worse"
    return "changed" if measure.higher_is_better is None else "better"


def worst_changes(
    runs: PairedRuns, count: int, measures: Sequence[Measure] | None = None
) -> list[RowChange]:
    """The rows that got worse on these metrics, or on any, the worst first."""
    moves = Moves(runs, measures)
    worst = moves.worst(count).tolist()
    changes = []
    for index, (old, new) in zip(worst, runs.views(worst), strict=True):
        fell = [measure for measure, fall in moves.falls.items() if fall[index] > 0]
        lost = [measure for measure in moves.scores if runs.evidence(measure).lost[index]]
        own = {each.key: runs.evidence(each).columns[1].measure for each in (*lost, *fell)}
        first = next(iter([*lost, *fell]), None)
        new = new.repeats[runs.evidence(first).worst_repeat(index)] if first else new.worst()
        changes.append(
            RowChange(
                old.position,
                new.position,
                next(runs.baseline.flat_rows([old.row])),
                list(runs.candidate.flat_rows([new.row]))[new.repeat],
                {
                    m.key: (float(moves.scores[m][0][index]), float(moves.scores[m][1][index]))
                    for m in fell
                },
                query=new.asked.text,
                query_label=new.asked.label,
                responses=(old.response.text, new.response.text),
                reasons={key: new.score(measure).reason for key, measure in own.items()},
            )
        )
    return changes
