"""A number with its uncertainty, and the running sums that it is made from."""

import math
from collections.abc import Hashable, Iterable
from typing import Any, Self

from msgspec import Struct, structs

from gradewell._stats.intervals import clustered_interval, mean_interval


class Estimate(Struct, frozen=True):
    """A mean or a rate, its 95% interval, and how many rows it rests on."""

    value: float | None  # None when no row was scored
    low: float | None
    high: float | None
    method: str
    n: int
    errors: int = 0
    skipped: int = 0

    def without_interval(self) -> Self:
        return structs.replace(self, low=None, high=None, method="none")


class Tally(Struct):
    """Takes values one at a time, in memory that grows only with the number of clusters."""

    n: int = 0
    _total: float = 0.0
    _mean: float = 0.0
    _squares: float = 0.0
    _least: float = math.inf
    _greatest: float = -math.inf
    _clusters: dict[Any, tuple[int, float]] = {}  # the size and the sum of each

    @classmethod
    def of(
        cls,
        n: int,
        total: float,
        squares: float,
        seen: tuple[float, float],
        clusters: Iterable[tuple[int, float]],
    ) -> Self:
        """From sums that were made all at once. The squares are about the mean."""
        return cls(n, total, total / n, squares, *seen, dict(enumerate(clusters)))

    def add(self, value: float, cluster: Hashable = None) -> None:
        """Either every value names its cluster, or none does."""
        self.n += 1
        self._total += value
        step = value - self._mean  # Welford's update
        self._mean += step / self.n
        self._squares += step * (value - self._mean)
        if value < self._least:
            self._least = value
        if value > self._greatest:
            self._greatest = value
        if cluster is not None:
            size, total = self._clusters.get(cluster, (0, 0.0))
            self._clusters[cluster] = size + 1, total + value

    def estimate(
        self, low: float | None, high: float | None, errors: int, skipped: int
    ) -> Estimate:
        """The mean of values on a scale from low to high, either of which may be unknown."""
        if not self.n or not math.isfinite(self._total):
            return Estimate(None, None, None, "none", self.n, errors, skipped)
        mean = self._total / self.n
        seen = self._least, self._greatest
        is_binary = seen == (0, 1) and math.isclose(self._squares / self.n, mean * (1 - mean))
        if is_binary and low is None and high is None:  # a rate, though it was not declared as one
            low, high = seen
        interval = mean_interval(self.n, mean, self._squares / self.n, low, high, seen)
        if 0 < len(self._clusters) < self.n:
            interval = clustered_interval(interval, mean, self._clusters.values(), low, high)
        return Estimate(mean, *interval, self.n, errors, skipped)
