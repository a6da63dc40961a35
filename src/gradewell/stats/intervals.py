"""95% intervals for a mean."""

import math
from typing import NamedTuple

Z = 1.959963984540054


class Interval(NamedTuple):
    low: float | None
    high: float | None
    method: str


def mean_interval(
    n: int, mean: float, variance: float, low: float | None, high: float | None
) -> Interval:
    """`variance` is the values' own (divided by n); low and high are the ends of their scale."""
    if low is not None and high is not None:
        return Interval(_reach(n, mean, variance, low), _reach(n, mean, variance, high), "wilson")
    if n < 2 or not 0 < variance < math.inf:  # with no spread and no scale, nothing can be said
        return Interval(None, None, "none")
    from scipy.special import stdtrit

    margin = float(stdtrit(n - 1, 0.975)) * math.sqrt(variance / (n - 1))
    return Interval(mean - margin, mean + margin, "t")


def _reach(n: int, mean: float, variance: float, end: float) -> float:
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
