"""The rows to be explained: those that failed a check, or those that got worse."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.spec import TARGET
from gradewell._reports.comparisons.paired_runs import Moves, PairedRuns
from gradewell._reports.evidence import failed_rows
from gradewell._reports.measures import main_measures
from gradewell._reports.rows.view import RowView, ShownScore
from gradewell._reports.run import ScoredRun
from gradewell._reports.table.columns import Column, Mask, Positions
from gradewell._stats.paired import row_changes

_WORST_SHARE = 0.25  # of the rows count as bad, where there is no pass line
_PRESUMED = "higher is taken to be better"  # said where no metric has a direction


class Case(NamedTuple):
    """A bad row, in the repeat that shows it best."""

    view: RowView
    reasons: list[str]  # one for each score at fault, as "groundedness 2: It invents a date."


@dataclass(frozen=True)
class Cases:
    """Which of a run's rows count, and which of those are bad. A row counts once."""

    run: ScoredRun  # of a comparison, the candidate
    eligible: Mask
    bad: Mask  # all of them eligible
    outcome: str  # what the bad rows did, as in "12 rows failed"
    clusters: Positions | None
    read: Callable[[Sequence[int]], Iterator[Case]]  # the bad rows at these positions
    metric: str | None = None
    baseline: ScoredRun | None = None

    @cached_property
    def key(self) -> str:
        """Tells these cases from the run's others, in the name of what is kept about them."""
        about = repr((self.outcome, self.metric, self.baseline and self.baseline.id)).encode()
        arrays = (each for each in (self.eligible, self.bad, self.clusters) if each is not None)
        return sha256(b"".join([about, *(each.tobytes() for each in arrays)])).hexdigest()[:32]

    @cached_property
    def subject(self) -> str:
        """Which rows are bad, and on what account. Their themes depend on nothing else."""
        about = repr((self.outcome, self.baseline and self.baseline.id)).encode()
        return sha256(about + self.bad.tobytes()).hexdigest()[:32]


def failures_of(run: ScoredRun, metric: str | None = None, cluster_by: str | None = None) -> Cases:
    """The rows that failed a check in any repeat, or on which the application crashed.

    A row on which a check had an error is left out even if it failed another. Otherwise, of such
    rows only the failures would count, and they would look like a weak spot.
    """
    columns = [run.table.named(metric)] if metric else run.table.main
    faults = [
        (each, each.failed | each.defects & ~each.passed) for each in columns if _is_check(each)
    ]
    outcome = f"failed {metric}" if metric else "failed"
    if not faults and (scored := [each for each in columns if each.scored.any()]):
        ranked = min(scored, key=lambda each: each.measure.wants_more is None)
        worst, line = _worst_share(ranked)
        why = "no pass line is set"
        why += f", and {_PRESUMED}" if ranked.measure.wants_more is None else ""
        faults, outcome = [(ranked, worst)], f"scored {line} on {ranked.name} ({why})"
    judged, unknown, bad = np.zeros((3, run.table.size), bool)
    for column, rows in faults:
        judged, unknown, bad = judged | column.scored, unknown | column.errors, bad | rows
    eligible = judged & ~unknown
    if run.spec.target:
        crashed = failed_rows(run, [TARGET])
        eligible, bad = eligible | crashed, bad | crashed
        if not run.spec.evaluators:  # a batch run, in which to answer is to pass
            eligible |= ~np.isnan(run.table.seconds).all(axis=1)

    def read(positions: Sequence[int]) -> Iterator[Case]:
        for row in run.views(positions):
            at_fault = [column.measure for column, rows in faults if rows[row.position]]
            view = row.worst()
            yield Case(view, _crash(view) or [_reason(view.score(each)) for each in at_fault])

    clusters = run.clusters_by(cluster_by) if cluster_by else run.clusters
    return Cases(run, eligible, bad & eligible, outcome, clusters, read, metric)


def regressions_of(runs: PairedRuns, metric: str | None = None) -> Cases:
    """The paired rows, of which those are bad that the comparison lists as worse."""
    measures = {each.name: each for each in main_measures(runs.measures)}
    if metric and metric not in measures:
        raise InputError(f'These runs share no metric "{metric}".{did_you_mean(metric, measures)}')
    moves = Moves(runs, [measures[metric]] if metric else None)
    run, positions = runs.candidate, runs.positions[1]
    eligible, bad = np.zeros((2, run.table.size), bool)
    for before, _ in moves.scores.values():
        eligible[positions[~np.isnan(before)]] = True
    bad[positions[moves.ordered()["worse"]]] = True
    outcome = f"got worse on {metric}" if metric else "got worse"
    falls = moves.falls
    if moves.scores and all(each.wants_more is None for each in moves.scores):
        falls = {each: row_changes(new, old) for each, (old, new) in moves.scores.items()}
        for fall in falls.values():
            bad[positions[fall > 0]] = True
        outcome += f" ({_PRESUMED})"
    elif unsure := [
        each.name
        for each, (old, new) in moves.scores.items()
        if each.wants_more is None and np.nan_to_num(row_changes(old, new)).any()
    ]:
        outcome += f" (not counting {', '.join(unsure)}, of which no way is known to be better)"
    pairs = np.zeros(run.table.size, np.intp)
    pairs[positions] = np.arange(positions.size)
    clusters = None
    if runs.expected.clusters is not None:
        clusters = -1 - np.arange(run.table.size)
        clusters[positions] = runs.expected.clusters[: positions.size]

    def read(positions: Sequence[int]) -> Iterator[Case]:
        for row in run.views(positions):
            pair = int(pairs[row.position])
            lost = [m for m in moves.scores if runs.evidence(m).lost[pair]]
            fell = [m for m, fall in falls.items() if fall[pair] > 0 and m not in lost]
            evidence = list(map(runs.evidence, lost + fell))
            view = row.repeats[evidence[0].worst_repeat(pair)] if evidence else row.worst()
            reasons = [_reason(view.score(each.columns[1].measure)) for each in evidence]
            errors = [f"{step} failed: {failure}" for step, failure in view.failures.items()]
            yield Case(view, _crash(view) or reasons or errors)

    return Cases(run, eligible | bad, bad, outcome, clusters, read, metric, runs.baseline)


def _is_check(column: Column) -> bool:
    has_line = column.has_defects and column.scored.any()
    return bool(has_line or (column.passed | column.failed).any())


def _worst_share(column: Column) -> tuple[Mask, str]:
    """The rows nearest in number to the worst quarter that equal scores allow, and their limit."""
    sign = -1 if column.measure.wants_more is False else 1
    merit = sign * column.scores
    levels, counts = np.unique(merit[~np.isnan(merit)], return_counts=True)
    if levels.size < 2:
        return np.zeros(merit.size, bool), "worse than the rest"
    line = levels[np.abs(counts.cumsum()[:-1] / counts.sum() - _WORST_SHARE).argmin()]
    shown = column.measure.shown_score(float(sign * line))
    return merit <= line, f"{shown} or {'less' if sign > 0 else 'more'}"


def _crash(view: RowView) -> list[str]:
    failure = view.failures.get(TARGET)
    return [f"The target failed: {failure}"] if failure else []


def _reason(score: ShownScore) -> str:
    return f"{score.measure.name} {score.shown}{': ' if score.reason else ''}{score.reason}"
