"""The mean that people would give, from a few of their labels and a judge's score of every row.

This is prediction-powered inference with a tuned weight: PPI++, of Angelopoulos, Duchi and Zrnic.
Its normal interval covers too seldom on a few lopsided labels, so ours is built on Wilson's bound.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradewell._stats.estimate import Estimate
from gradewell._stats.intervals import Z, mean_interval, t_quantile

Scale = tuple[float | None, float | None]
Floats = NDArray[np.float64]

_FEWEST_TO_TUNE = 10  # a weight fitted to fewer labels is mostly noise


class Correction(NamedTuple):
    corrected: Estimate
    labels_only: Estimate
    weight: float  # lambda: 0 ignores the judge, and 1 takes its differences at face value


class _Spread(NamedTuple):
    """What makes an estimate unsure, besides the number of labels."""

    of_unlabelled: float  # the variance that comes from the judge's mean of the other rows
    effect: float = 1  # how many times clusters multiply the labels' variance
    widening: float = 1  # for having few clusters to tell that by


def corrected_mean(
    scores: Sequence[float],
    labels: Sequence[float | None],
    scale: Scale,
    clusters: Sequence[Hashable] | None = None,
) -> Correction:
    """Each row has the judge's score, and a label or None. At least one has a label."""
    rows = _Rows(scores, labels, clusters)
    weight = rows.tuned_weight()
    return Correction(rows.estimate(weight, scale), rows.estimate(0, scale), weight)


def stratified_mean(
    scores: Sequence[float],
    labels: Sequence[float | None],
    strata: Sequence[bool],
    scale: Scale,
    clusters: Sequence[Hashable] | None = None,
) -> Correction:
    """The same within each of two strata, of which one may have got more than its share of labels.

    Each has a label. Their intervals are joined by Zou and Donner's MOVER.
    """
    shares, parts = [], []
    for stratum in (False, True):
        rows = [index for index, each in enumerate(strata) if each == stratum]
        own = clusters and [clusters[index] for index in rows]
        shares.append(len(rows) / len(strata))
        parts.append(
            corrected_mean([scores[i] for i in rows], [labels[i] for i in rows], scale, own)
        )

    def joined(estimates: list[Estimate]) -> Estimate:
        values, lows, highs = np.array([(e.value, e.low, e.high) for e in estimates], float).T
        value, n = float(values @ shares), sum(each.n for each in estimates)
        if np.isnan(lows).any():
            return Estimate(value, None, None, "none", n)
        between = Z**2 * float(np.square(values - value) @ shares) / len(strata)
        below, above = (
            math.sqrt(np.square((end - values) * shares).sum() + between) for end in (lows, highs)
        )
        return Estimate(value, *_within(value - below, value + above, scale), "stratified", n)

    corrected, labels_only, weights = zip(*parts, strict=True)
    return Correction(
        joined(list(corrected)), joined(list(labels_only)), float(np.dot(weights, shares))
    )


def _within(low: float, high: float, scale: Scale) -> tuple[float, float]:
    floor, ceiling = scale
    return low if floor is None else max(low, floor), high if ceiling is None else min(
        high, ceiling
    )


def chance_of_missing(size: int, rows: int, drawn: int) -> float:
    """That a random sample of `drawn` of the rows holds none of a group of this size."""
    return math.prod(max(rows - size - taken, 0) / (rows - taken) for taken in range(drawn))


class _Rows:
    def __init__(
        self,
        scores: Sequence[float],
        labels: Sequence[float | None],
        clusters: Sequence[Hashable] | None,
    ) -> None:
        judged = np.asarray(scores, dtype=float)
        self._is_labelled = np.array([label is not None for label in labels])
        self._labels = np.array([label for label in labels if label is not None], dtype=float)
        self._seen, self._unseen = judged[self._is_labelled], judged[~self._is_labelled]
        self._score_variance = float(judged.var()) if np.ptp(judged) else 0.0
        self._clusters = None
        if clusters is not None:
            numbers: dict[Hashable, int] = {}
            self._clusters = np.array([numbers.setdefault(each, len(numbers)) for each in clusters])

    def tuned_weight(self) -> float:
        """The weight that gives the least variance."""
        n, others = len(self._labels), len(self._unseen)
        if n < _FEWEST_TO_TUNE or not others or not self._score_variance:
            return 0.0
        covariance = float(np.cov(self._labels, self._seen)[0, 1])
        return min(max(covariance / ((1 + n / others) * self._score_variance), 0.0), 1.0)

    def estimate(self, weight: float, scale: Scale) -> Estimate:
        n = len(self._labels)
        residuals = self._labels - weight * self._seen
        value = float(residuals.mean() + (weight * self._unseen.mean() if weight else 0))
        floor = -math.inf if scale[0] is None else scale[0]
        ceiling = math.inf if scale[1] is None else scale[1]
        value = min(max(value, floor), ceiling)
        margins = self._margins(residuals, weight, value, scale)
        spread = self._spread(residuals, weight)
        if margins is None or spread is None:
            return Estimate(value, None, None, "none", n)
        below, above = (
            math.sqrt(margin**2 * spread.effect + Z**2 * spread.of_unlabelled) * spread.widening
            for margin in margins
        )
        method = "ppi++" if weight else "labels"
        return Estimate(value, max(value - below, floor), min(value + above, ceiling), method, n)

    def _margins(
        self, residuals: Floats, weight: float, value: float, scale: Scale
    ) -> tuple[float, float] | None:
        """How far below and above the value the truth may lie, for want of more labels."""
        variance = float(residuals.var(ddof=2 if weight else 0))  # the weight was fitted to them
        explained = weight**2 * self._score_variance
        down = up = None
        if scale[0] is not None and scale[1] is not None:
            down = value - _miss(value - scale[0], explained, scale[1] - scale[0])
            up = value + _miss(scale[1] - value, explained, scale[1] - scale[0])
        low, high, _ = mean_interval(len(residuals), value, variance, down, up)
        return None if low is None or high is None else (value - low, high - value)

    def _spread(self, residuals: Floats, weight: float) -> _Spread | None:
        """None if the labels are all from one cluster."""
        n, unseen = len(residuals), self._unseen
        of_unlabelled = weight**2 * self._score_variance / len(unseen) if weight else 0.0
        if self._clusters is None:
            return _Spread(of_unlabelled)
        count = len(np.unique(self._clusters[self._is_labelled]))
        if count < 2:
            return None
        influence = np.zeros(len(self._clusters))
        influence[self._is_labelled] = (residuals - residuals.mean()) / n
        of_labels = _clustered_variance(influence, self._clusters, count)
        # Labels that are all alike say nothing of how clusters differ, so each counts as one row.
        effect = of_labels / np.square(influence).sum() if np.ptp(residuals) else n / count
        if weight:
            influence[~self._is_labelled] = weight * (unseen - unseen.mean()) / len(unseen)
            in_all = _clustered_variance(influence, self._clusters, count)
            of_unlabelled = max(of_unlabelled, in_all - of_labels)
        return _Spread(of_unlabelled, max(effect, 1), t_quantile(count - 1) / Z)


def _clustered_variance(influence: Floats, clusters: NDArray[np.int64], count: int) -> float:
    return float(np.square(np.bincount(clusters, influence)).sum()) * count / (count - 1)


def _miss(distance: float, explained: float, span: float) -> float:
    """The size of the judge's errors that no label has happened to show, towards one end.

    Wilson's bound allows for unseen rows at the end of the scale, `distance` away. The judge may
    score those like any other row, which adds the variance of its scores to the error's size.
    """
    if not explained:
        return distance
    return min(distance + explained / distance, span) if distance else span
