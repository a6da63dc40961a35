"""The random order in which a run that may stop early takes its rows, and what its start shows."""

import random

import numpy as np

from gradewell._core.spec import TARGET, RunSpec
from gradewell._reports.measures import Measure
from gradewell._reports.table.blocks import State
from gradewell._reports.table.columns import Mask, Positions, Table, Values
from gradewell._stats.sequences import LowerBound

_MOST_WRONG = 0.05


class Draw:
    """Rows are shuffled, and each brings its whole cluster along.

    So a cluster is drawn with a chance in proportion to its size, as the sequence needs.
    """

    def __init__(self, spec: RunSpec, clusters: Positions | None, gates: int) -> None:
        """The chance of a wrong verdict is shared among so many gates, and both sides of each."""
        self.alpha = _MOST_WRONG / (2 * gates)
        size = spec.data.rows
        chance = random.Random(spec.data.version)  # whose random() is the same in any Python
        tickets = np.array([chance.random() for _ in range(size)])
        clusters = np.arange(size) if clusters is None else clusters
        earliest = np.ones(size)
        np.minimum.at(earliest, clusters, tickets)
        _, self._turns, self._sizes = np.unique(
            earliest[clusters], return_inverse=True, return_counts=True
        )
        self.order: list[int] = self._turns.argsort(kind="stable").tolist()

    @classmethod
    def behind(cls, spec: RunSpec, clusters: Positions | None) -> "Draw | None":
        """That of a run which stopped early. None for a part of it."""
        stop = spec.early_stop
        return (
            cls(spec, clusters, stop.gates) if stop and stop.rows_total == spec.data.rows else None
        )

    def counted_in(self, table: Table) -> Mask:
        """The rows before the first unfinished cluster. Those that finish sooner may be unusual."""
        unfinished = self._turns[table.rows_where(State.ABSENT)]
        return np.asarray(self._turns < unfinished.min(initial=self._sizes.size))

    def bound(self, values: Values, counted: Mask, among: Mask) -> LowerBound:
        """On the sum of some rows' values, from 0 to 1, as a share of its `total`."""
        turns, length = self._turns[among], self._sizes.size
        sums = np.bincount(turns, np.where(counted, values, 0)[among], length)
        drawn = np.unique(self._turns[among & counted])
        sizes = self._sizes[drawn].astype(float)
        total = float(self._sizes[np.unique(turns)].sum())
        return LowerBound(sums[drawn] / sizes, sizes, total, self.alpha)

    def interval(self, table: Table, measure: Measure) -> tuple[float, float] | None:
        """Of the figure that all rows would give, whatever the unscored ones would have scored."""
        if not (scale := known_range(measure)):
            return None
        cells, counted = table.column(measure).cells(measure), self.counted_in(table)
        ends = []
        for worst, best in (scale, scale[::-1]):
            shares = np.nan_to_num((cells - worst) / (best - worst)).mean(axis=1)
            bound = self.bound(shares, counted, np.ones_like(counted))
            ends.append(worst + (best - worst) * bound.value)
        return ends[0], ends[1]


def known_range(measure: Measure) -> tuple[float, float] | None:
    """The ends of its scale, if it is a mean of a value for each row and has both."""
    low, high = measure.scale
    if measure.is_statistic or measure.is_total or measure.step == TARGET:
        return None
    return None if low is None or high is None or low >= high else (low, high)
