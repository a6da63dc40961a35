"""Which pairs of rows got worse or better, and by how much."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._reports.measures import Measure
from gradewell._reports.table.score_table import Values
from gradewell._stats.paired import row_changes

Kind = Literal["all", "worse", "better", "differing"]


class Moves:
    """A pair is worse or better by the sum of its changes, each as a share of its scale."""

    def __init__(self, runs: PairedRuns, measures: Sequence[Measure] | None = None) -> None:
        size = len(runs.pairing.pairs)
        self.falls: dict[str, Values] = {}
        self._lost, self._differs = np.zeros(size, bool), np.zeros(size, bool)
        for measure in measures or [m for m in runs.measures if m.kind == "mean"]:
            before, after = runs.before[measure.key], runs.after[measure.key]
            drops = np.nan_to_num(row_changes(after, before))
            self._lost |= np.isnan(after) & ~np.isnan(before)
            self._differs |= (drops != 0) | (np.isnan(before) != np.isnan(after))
            if measure.higher_is_better is not None:
                self.falls[measure.key] = _fall(measure, drops)
        self._total = np.round(sum(self.falls.values(), np.zeros(size)), 12)  # or dust has a sign

    def which(self, kind: Kind) -> NDArray[np.bool_]:
        if kind in ("worse", "better"):
            return np.asarray(self._total > 0 if kind == "worse" else self._total < 0)
        return self._differs if kind == "differing" else np.ones_like(self._differs)

    def ordered(self, kind: Kind) -> NDArray[np.intp]:
        """Indexes of pairs: the worse, those that lost a score, the better, then the rest."""
        groups = np.select(
            [self._total > 0, self._lost, self._total < 0, self._differs], [0, 1, 2, 3], 4
        )
        found = np.flatnonzero(self.which(kind))
        sizes = -np.abs(self._total[found])
        return found[np.lexsort([sizes] if kind == "better" else [sizes, groups[found]])]


def _fall(measure: Measure, drops: Values) -> Values:
    fall = drops * (1 if measure.higher_is_better else -1)
    low, high = measure.scale
    width = float(np.abs(fall).max()) if low is None or high is None else high - low
    return fall / width if width else fall
