"""Stored runs held against a baseline, ready to be paged through. The last few are remembered."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gradewell.reports.comparing import compare_runs
from gradewell.reports.comparison import Comparison
from gradewell.reports.html.comparison_view import Findings, findings_of
from gradewell.reports.html.records import shown_measures
from gradewell.reports.jailbreak import Rises, rises_between
from gradewell.reports.moves import Kind, Moves
from gradewell.reports.paired_runs import PairedRuns
from gradewell.reports.report import Report
from gradewell.reports.scored_run import scored_report
from gradewell.store import Store
from gradewell.store.runs import Run

Rows = Kind | Literal["severer"]

_REMEMBERED = 4


class Compared:
    """One run against the baseline."""

    def __init__(self, comparison: Comparison, runs: PairedRuns) -> None:
        self.comparison = comparison
        self.runs = runs
        self.metrics = {measure.key: measure for measure in shown_measures(runs.measures)}

    @cached_property
    def rises(self) -> Rises | None:
        return rises_between(self.runs)

    @cached_property
    def findings(self) -> Findings:
        return findings_of(self.comparison, self.runs, self.rises)

    @cached_property
    def _moves(self) -> Moves:
        return Moves(self.runs)

    def rows(self, metric: str | None) -> dict[Rows, NDArray[np.intp]]:
        """For each way to choose pairs, their indexes in the order to show them."""
        moves = Moves(self.runs, [self.metrics[metric]]) if metric else self._moves
        kinds: tuple[Kind, ...] = ("all", "differing", "worse", "better")
        rows: dict[Rows, NDArray[np.intp]] = {kind: moves.ordered(kind) for kind in kinds}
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
    versions = tuple((run.id, run.finished_at) for run in runs)
    question = _Question(store, versions, id_column, cluster_by, runs)
    may_change = any(run.finished_at is None for run in runs)
    return _answer(question) if may_change else _remembered_answer(question)


def _answer(asked: _Question) -> list[Compared]:
    baseline, *others = (scored_report(Report(asked.store, run)) for run in asked.runs)
    pairs = [PairedRuns(baseline, each, asked.id_column, asked.cluster_by) for each in others]
    return list(map(Compared, compare_runs(pairs), pairs))


_remembered_answer = lru_cache(_REMEMBERED)(_answer)
