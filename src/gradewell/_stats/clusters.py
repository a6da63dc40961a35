"""What rows are worth when they come in clusters that may rise and fall together."""

from collections.abc import Collection
from typing import NamedTuple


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
