"""Stored runs held against a baseline, ready to be paged through. The last few are remembered."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gradewell._core.garbage import rarer_collections
from gradewell._reports.comparisons.comparing import compare_runs
from gradewell._reports.comparisons.comparison import Comparison
from gradewell._reports.comparisons.jailbreak import Rises, rises_between
from gradewell._reports.comparisons.moves import Kind, Moves
from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._reports.html.comparison_view import Findings, findings_of
from gradewell._reports.html.records import shown_measures
from gradewell._reports.report import Report
from gradewell._reports.scored.run import scored_report
from gradewell._store import Store
from gradewell._store.runs import Run

Rows = Kind | Literal["severer"]
Orders = dict[Rows, NDArray[np.intp]]  # indexes of pairs, in the order to show them

_REMEMBERED = 4


class Compared:
    """One run against the baseline."""

    def __init__(self, comparison: Comparison, runs: PairedRuns) -> None:
        self.comparison = comparison
        self.runs = runs
        self.metrics = {measure.key: measure for measure in shown_measures(runs.measures)}
        self._orders: dict[str | None, Orders] = {}

    @cached_property
    def rises(self) -> Rises | None:
        return rises_between(self.runs)

    @cached_property
    def findings(self) -> Findings:
        return findings_of(self.comparison, self.runs, self.rises)

    def rows(self, metric: str | None) -> Orders:
        """By one of `metrics`, or by all of them."""
        if metric not in self._orders:
            self._orders[metric] = self._ordered(metric)
        return self._orders[metric]

    def _ordered(self, metric: str | None) -> Orders:
        moves = Moves(self.runs, [self.metrics[metric]] if metric else None)
        kinds: tuple[Kind, ...] = ("all", "differing", "worse", "better")
        rows: Orders = {kind: moves.ordered(kind) for kind in kinds}
        if self.rises:
            rows["severer"] = self.rises.ordered()
        return rows


@dataclass(frozen=True)
class _Question:
    store: Store
    versions: tuple[tuple[str, float | None], ...]
    id_column: str | None
    cluster_by: str | None
    runs: Sequence[Run] = field(compare=False)


def compare_stored(
    store: Store, runs: Sequence[Run], id_column: str | None = None, cluster_by: str | None = None
) -> list[Compared]:
    """The first of the runs is the baseline."""
    versions = tuple((run.id, run.settled_at) for run in runs)
    question = _Question(store, versions, id_column, cluster_by, runs)
    may_change = any(run.settled_at is None for run in runs)
    return _answer(question) if may_change else _remembered_answer(question)


@rarer_collections()
def _answer(asked: _Question) -> list[Compared]:
    baseline, *others = (scored_report(Report(asked.store, run)) for run in asked.runs)
    pairs = [PairedRuns(baseline, each, asked.id_column, asked.cluster_by) for each in others]
    return list(map(Compared, compare_runs(pairs), pairs))


_remembered_answer = lru_cache(_REMEMBERED)(_answer)
