"""The rows that a judge scored, and the random order in which people label them."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gradewell._core.values import Fields
from gradewell._reports.measures import Measure
from gradewell._reports.result_file import prefix_of
from gradewell._reports.rows.view import RowView
from gradewell._reports.run import ScoredRun
from gradewell._reports.table.columns import Positions, Values


class JudgedRows:
    """The rows with a score. Of a row's repeats, people see the first that was scored."""

    def __init__(self, run: ScoredRun, measure: Measure) -> None:
        self._run, self.column = run, run.table.column(measure)
        self.positions = np.flatnonzero(self.column.scored)
        self.repeats = np.isnan(self.column.values).argmin(axis=1)

    def of(self, cells: Values) -> Values:
        """The cells that people see."""
        return np.asarray(cells[self.positions, self.repeats[self.positions]])

    def views(self, positions: Sequence[int]) -> Iterator[RowView]:
        return (view.repeats[self.repeats[view.position]] for view in self._run.views(positions))

    def blind(self, view: RowView) -> Fields:
        """The data and the target's output, but no verdict, even in data from an earlier result."""
        verdicts = tuple(prefix_of(step.name) for step in self._run.spec.evaluators)
        inputs = {
            f"{name} (in the data)" if name in view.output else name: value
            for name, value in view.fields.items()
            if not name.startswith(verdicts)
        }
        return inputs | view.output

    def shuffled(self, seed: int = 0) -> Positions:
        """Any first few are a random sample, and a row's turn depends on no score."""
        start = int.from_bytes(hashlib.sha256(str(seed).encode()).digest()[:8])
        return self.positions[np.argsort(_lots(self.positions, start))]


def _lots(positions: Positions, start: int) -> NDArray[np.uint64]:
    """SplitMix64's output at each position. NumPy's own streams may change with its version."""
    lots: NDArray[np.uint64] = positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    lots += np.uint64(start)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        lots = (lots ^ (lots >> np.uint64(shift))) * np.uint64(factor)
    return lots ^ (lots >> np.uint64(31))
