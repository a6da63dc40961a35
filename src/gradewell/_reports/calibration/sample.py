"""The rows that a judge scored, and the random order in which people label them."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from gradewell._core.values import Fields
from gradewell._reports.measures import Measure
from gradewell._reports.scored.cells import cells_of
from gradewell._reports.scored.run import ScoredRun

Positions = NDArray[np.int64]


class JudgedRows:
    """Those with a score. Of a row's repeats, people see the first that was scored."""

    def __init__(self, run: ScoredRun, measure: Measure) -> None:
        self._run, self._cells = run, cells_of(run)
        repeats = self._cells.repeats
        scored = np.flatnonzero(~np.isnan(self._cells.values(measure)))
        rows = np.repeat(np.arange(len(repeats)), repeats)[scored]
        self.positions, firsts = np.unique(rows, return_index=True)
        self._chosen = scored[firsts]
        self._repeats = self._chosen - (np.cumsum(repeats) - repeats)[self.positions]

    def values(self, measure: Measure) -> NDArray[np.float64]:
        return self._cells.values(measure)[self._chosen]

    def place_of(self, position: int) -> int | None:
        """Where a row is among `positions`."""
        place = int(np.searchsorted(self.positions, position))
        return place if position in self.positions[place : place + 1] else None

    def repeat_of(self, position: int) -> int:
        return int(self._repeats[np.searchsorted(self.positions, position)])

    def fields(self, positions: list[int]) -> dict[int, Fields]:
        return {at: case[self.repeat_of(at)] for at, case in self._run.cases_at(positions)}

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
