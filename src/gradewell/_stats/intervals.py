"""95% intervals for a mean, of independent rows or of rows in clusters."""

import math
from collections.abc import Collection
from typing import NamedTuple

Z = 1.959963984540054
EPSILON = 1e-12  # of a value's size: a smaller difference comes from rounding


class Interval(NamedTuple):
    low: float | None
    high: float | None
    method: str


class Spread(NamedTuple):
    """How uncertain a mean is."""

    units: float  # independent observations: rows, or as many equal clusters as these are worth
    variance: float  # of one unit, so the mean's is variance / (units - 1)

    @property
    def freedom(self) -> float:
        return max(self.units - 1, 1.0)

    @property
    def error(self) -> float:
        return float((self.variance / self.freedom) ** 0.5)


def mean_interval(
    n: float,
    mean: float,
    variance: float,
    low: float | None,
    high: float | None,
    seen: tuple[float, float] | None = None,
) -> Interval:
    """`variance` is the values' own (divided by n); low and high are the ends of their scale.

    `seen` is the least and the greatest value. Without it, they are taken to reach the ends.
    """
    if low is not None and high is not None:
        return _wilson(mean, Spread(n, variance), low, high, seen)
    if n < 2 or not 0 <= variance < math.inf:
        return Interval(None, None, "none")
    if _is_constant(mean, variance):
        return _on_assumed_scale(n, mean, low, high)
    return _student(mean, Spread(n, variance), low, high)


def clustered_interval(
    by_row: Interval,
    mean: float,
    clusters: Collection[tuple[int, float]],
    low: float | None,
    high: float | None,
) -> Interval:
    """Widens the interval of independent rows, given the size and the sum of each cluster."""
    if len(clusters) < 2 or by_row.low is None or by_row.high is None:
        return Interval(None, None, "none, clustered")
    spread = cluster_spread(clusters)
    intervals = [by_row, _student(mean, spread, low, high)]
    if low is not None and high is not None:  # a whole cluster may lie unseen at either end
        intervals.append(_wilson(mean, spread, low, high))
    elif _is_constant(mean, spread.variance):
        intervals.append(_on_assumed_scale(spread.units, mean, low, high))
    ends = [end for each in intervals for end in (each.low, each.high) if end is not None]
    return Interval(min(ends), max(ends), f"{by_row.method}, clustered")


def _wilson(
    mean: float, spread: Spread, low: float, high: float, seen: tuple[float, float] | None = None
) -> Interval:
    """Allows for more of the furthest values seen, or for a few unseen at the scale's ends."""
    bounds = [
        mean,
        *(reach(spread.units, mean, spread.variance, end) for end in seen or (low, high)),
        *(reach(spread.units, mean, 0.0, end) for end in (low, high)),
    ]
    return Interval(min(bounds), max(bounds), "wilson")


def _student(mean: float, spread: Spread, low: float | None, high: float | None) -> Interval:
    margin = t_quantile(spread.freedom) * spread.error
    return Interval(
        mean - margin if low is None else max(mean - margin, min(low, mean)),
        mean + margin if high is None else min(mean + margin, max(high, mean)),
        "t",
    )


def _is_constant(mean: float, variance: float) -> bool:
    return math.sqrt(variance) <= EPSILON * abs(mean)


def _on_assumed_scale(n: float, value: float, low: float | None, high: float | None) -> Interval:
    """Equal values say nothing of how far off another could be, so that has to be assumed."""
    ends = (0.0, 1.0) if value in (0, 1) else (value - abs(value), value + abs(value))
    low, high = ends[0] if low is None else low, ends[1] if high is None else high
    return _wilson(value, Spread(n, 0.0), low, high)._replace(method="wilson, assumed scale")


def t_quantile(freedom: float, chance: float = 0.975) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, chance))


def reach(n: float, mean: float, variance: float, end: float) -> float:
    """How far the true mean may lie towards one end of the scale: Wilson's bound, for any scale.

    Suppose that a share w of all rows lies at that end, unseen, and the rest are like the sample.
    The bound is the mean of that mixture, at the w that puts the sample's mean Z of the mixture's
    standard errors away. On zeros and ones this is exactly Wilson's interval.
    """
    distance = end - mean
    if distance * distance == 0:
        return end
    ratio = variance / (distance * distance)
    a, b, c = n + Z * Z, Z * Z * (ratio - 1), -Z * Z * ratio
    share = (math.sqrt(b * b - 4 * a * c) - b) / (2 * a)
    return mean + min(share, 1.0) * distance


def cluster_spread(clusters: Collection[tuple[int, float]]) -> Spread:
    """From the size and the sum of each of two or more clusters.

    The error is the jackknife's, which leaves out one cluster at a time and, unlike the usual
    sandwich, does not shrink when one cluster dominates. The units are Kish's effective number.
    With equal clusters this is the same as taking each cluster's mean as one row.
    """
    rows = sum(size for size, _ in clusters)
    mean = sum(total for _, total in clusters) / rows
    shifts = ((total - size * mean) / (rows - size) for size, total in clusters)
    of_mean = sum(shift * shift for shift in shifts) * (len(clusters) - 1) / len(clusters)
    units = rows * rows / sum(size * size for size, _ in clusters)
    return Spread(units, of_mean * max(units - 1, 1.0))
