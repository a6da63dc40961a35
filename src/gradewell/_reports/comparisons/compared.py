"""Runs held against a baseline, with all that a report or a page shows of that."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

from gradewell._core.garbage import rarer_collections
from gradewell._reports.comparisons.comparing import compare_runs
from gradewell._reports.comparisons.comparison import Comparison
from gradewell._reports.comparisons.jailbreak import JailbreakResult, Rises, rises_between
from gradewell._reports.comparisons.paired_runs import Kind, Moves, PairedRuns
from gradewell._reports.measures import main_measures
from gradewell._reports.run import ScoredRun, StoredRun
from gradewell._reports.table.columns import Positions
from gradewell._store import Store
from gradewell._store.runs import Run

Rows = Kind | Literal["severer"]

_REMEMBERED = 4


class Compared:
    """One run against the baseline."""

    def __init__(self, comparison: Comparison, runs: PairedRuns) -> None:
        self.comparison = comparison
        self.runs = runs
        self.metrics = {measure.key: measure for measure in main_measures(runs.measures)}
        self._orders: dict[str | None, dict[Rows, Positions]] = {}

    @cached_property
    def _rises(self) -> Rises | None:
        return rises_between(self.runs)

    @cached_property
    def jailbreak(self) -> JailbreakResult | None:
        return self._rises.result() if self._rises else None

    def rows(self, metric: str | None = None) -> dict[Rows, Positions]:
        """Indexes of pairs in the order to show them, by one of `metrics` or by all of them."""
        if metric not in self._orders:
            moves = Moves(self.runs, [self.metrics[metric]] if metric else None)
            kinds: tuple[Kind, ...] = ("all", "differing", "worse", "better")
            rows: dict[Rows, Positions] = {kind: moves.ordered(kind) for kind in kinds}
            self._orders[metric] = rows | (
                {"severer": self._rises.ordered()} if self._rises else {}
            )
        return self._orders[metric]


@rarer_collections()
def compare_with(
    baseline: ScoredRun,
    candidates: Sequence[ScoredRun],
    id_column: str | None = None,
    cluster_by: str | None = None,
) -> list[Compared]:
    pairs = [PairedRuns(baseline, each, id_column, cluster_by) for each in candidates]
    return list(map(Compared, compare_runs(pairs), pairs))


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
    """The first of the runs is the baseline. The last few answers are remembered, for paging."""
    versions = tuple((run.id, run.settled_at) for run in runs)
    question = _Question(store, versions, id_column, cluster_by, runs)
    may_change = any(run.settled_at is None for run in runs)
    return _answer(question) if may_change else _remembered_answer(question)


def _answer(asked: _Question) -> list[Compared]:
    baseline, *others = (StoredRun(asked.store, run) for run in asked.runs)
    return compare_with(baseline, others, asked.id_column, asked.cluster_by)


_remembered_answer = lru_cache(_REMEMBERED)(_answer)
