"""The rows that a judge scored, and the random order in which people label them."""

import hashlib
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gradewell.core.values import Fields
from gradewell.reports.cells import cells_of
from gradewell.reports.measures import Measure
from gradewell.reports.scored_run import ScoredRun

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
        lots = _lots(len(self._cells.repeats), seed)[self.positions]
        return self.positions[np.argsort(lots)]


@lru_cache(maxsize=8)
def _lots(rows: int, seed: int) -> NDArray[np.uint64]:
    hashes = [hashlib.sha256(b"%d %d" % (seed, position)).digest() for position in range(rows)]
    return np.frombuffer(b"".join(hashes), ">u8")[::4].astype(np.uint64)
