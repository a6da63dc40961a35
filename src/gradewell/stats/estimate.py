"""A number with its uncertainty, and the running sums that it is made from."""

import math

from msgspec import Struct

from gradewell.stats.intervals import mean_interval


class Estimate(Struct, frozen=True):
    """A mean or a rate, its 95% interval, and how many rows it rests on."""

    value: float | None  # None when no row was scored
    low: float | None
    high: float | None
    method: str
    n: int
    errors: int = 0
    skipped: int = 0


class Tally:
    """Takes values one at a time, in constant memory."""

    __slots__ = ("_mean", "_squares", "_total", "n")

    def __init__(self) -> None:
        self.n = 0
        self._total = self._mean = self._squares = 0.0

    def add(self, value: float) -> None:
        self.n += 1
        self._total += value
        step = value - self._mean  # Welford's update
        self._mean += step / self.n
        self._squares += step * (value - self._mean)

    def estimate(
        self, low: float | None, high: float | None, errors: int, skipped: int
    ) -> Estimate:
        """The mean of values on a scale from low to high, either of which may be unknown."""
        if not self.n or not math.isfinite(self._total):
            return Estimate(None, None, None, "none", self.n, errors, skipped)
        mean = self._total / self.n
        interval = mean_interval(self.n, mean, self._squares / self.n, low, high)
        return Estimate(mean, *interval, self.n, errors, skipped)
