"""Is the difference between two runs on the same rows more than chance?"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradewell._stats.intervals import EPSILON, Spread, Z, cluster_spread, reach, t_quantile

Values = NDArray[np.float64]
Scale = tuple[float | None, float | None]

POWER = 0.8
_ALPHA = 0.05  # of the interval, which is always 95%


class Difference(NamedTuple):
    delta: float | None  # the mean of after less before
    low: float | None  # of its 95% interval
    high: float | None
    p_value: float
    method: str
    detectable: float | None  # the least true change that is found four times in five


def paired_difference(
    before: Values,
    after: Values,
    *,
    scale: Scale,
    clusters: NDArray[Any] | None,
    significance: float,
) -> Difference:
    """`clusters` names each row's cluster. `significance` is the level behind `detectable`."""
    # Squares of larger values overflow.
    if not len(before) or max(np.abs(before).max(), np.abs(after).max()) > 1e140:
        return Difference(None, None, None, 1.0, "none", None)
    changes = row_changes(before, after)
    values = np.concatenate([before, after], dtype=float)
    is_binary = bool(((values == 0) | (values == 1)).all())
    if scale == (None, None) and is_binary and np.ptp(values):  # a rate, undeclared
        scale = (0, 1)
    width = _width(scale, values)
    if scale == (0, 1) and is_binary:
        step = 1.0
        result = _of_rates(changes, significance)
    else:
        changed = changes[changes != 0]
        # With no change to go by, a row is taken to move as by one point on a scale of 1 to 5.
        step = _typical_size(changed, len(changed)) if len(changed) else width / 4
        spread = Spread(len(changes), float(changes.var()))
        result = _of_means(changes, float(changes.mean()), spread, width, step, significance)
    if len(changes) == 1 and None in scale:  # nothing says how far off a second row could be
        return result._replace(low=None, high=None)
    if clusters is not None:
        result = _with_clusters(result, changes, clusters, width, step, significance)
    return _tidied(result, math.inf if None in scale else width)


def row_changes(before: Values, after: Values) -> Values:
    """After less before, with a rounding error as no change. NaN stays NaN."""
    changes = np.subtract(after, before, dtype=float)
    sizes = np.abs(before, dtype=float)
    np.maximum(sizes, np.abs(after), out=sizes)  # in place, since new memory costs more than sums
    scored = sizes[~np.isnan(sizes)] if np.isnan(sizes).any() else sizes
    usual = scored.mean() if len(scored) else 0.0  # for an error that is left where zero should be
    np.maximum(sizes, usual, out=sizes)
    sizes *= EPSILON
    np.putmask(changes, np.abs(changes) <= sizes, 0.0)
    return changes


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: p-values that keep their meaning when many tests are made together."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(highest, 1.0)
    return adjusted


def _typical_size(changes: Values, count: int) -> float:
    """Their root mean square, scaled so that the squares of tiny changes do not vanish."""
    largest = float(np.abs(changes).max())
    return largest * math.sqrt(float(np.square(changes / largest).sum()) / count)


def _width(scale: Scale, values: Values) -> float:
    """How far one row could move: across its scale, or else across the values that were seen."""
    low, high = scale
    if low is not None and high is not None and high > low:
        return high - low
    span, size = float(np.ptp(values)), float(np.abs(values).max())
    return span if span > EPSILON * size else size or 1.0


def _of_rates(changes: Values, significance: float) -> Difference:
    """Two rates on the same rows. Only the rows that went up or down say anything."""
    n, up, down = len(changes), int((changes > 0).sum()), int((changes < 0).sum())
    return Difference(
        (up - down) / n,
        *_tango_interval(up, down, n),
        _exact_p_value(up, down),
        "exact McNemar",
        _detectable_rate(up + down, n, significance),
    )


def _of_means(
    changes: Values, delta: float, spread: Spread, width: float, step: float, significance: float
) -> Difference:
    """The t test, over the changes of rows or of clusters."""
    from scipy.special import stdtr

    changed = int(np.count_nonzero(changes))
    delta = delta if abs(delta) > EPSILON * step else 0.0
    statistic = abs(delta) / spread.error if spread.error else math.inf if delta else 0.0
    # However alike k changes are, k tosses of a coin all agree with the chance 2 ** (1 - k).
    p_value = max(2 * float(stdtr(spread.freedom, -statistic)), min(2.0 ** (1 - changed), 1.0))
    margin = t_quantile(spread.freedom) * spread.error
    low, high = delta - margin, delta + margin
    if unseen := _unseen_changes(changes, width):
        lower, higher = (reach(spread.units, delta, spread.variance, end) for end in unseen)
        # The allowance does not take back what the test has shown.
        low = low if p_value < _ALPHA and lower <= 0 < low < delta else min(low, lower)
        high = high if p_value < _ALPHA and higher >= 0 > high > delta else max(high, higher)
    detectable = _detectable(len(changes), spread, step, significance)
    return Difference(delta, low, high, p_value, "paired t", detectable)


def _unseen_changes(changes: Values, width: float) -> tuple[float, float] | None:
    """When nearly all rows changed alike, or not at all: the changes that a sample may have missed.

    They are as large as the largest seen or, while there is little to go by, as the scale allows.
    """
    usual = float(np.median(changes))
    largest = float(np.abs(changes).max())
    others = int((np.abs(changes - usual) > EPSILON * max(largest, width)).sum())
    # Their variance is trusted from 10 such rows in a small sample, and from 50 in a large one.
    if others >= min(max(10, len(changes) / 10), 50, len(changes) / 2):
        return None
    size = max(largest, width / (1 + int(np.count_nonzero(changes))))
    return min(usual - size, float(changes.min())), max(usual + size, float(changes.max()))


def _detectable(count: int, spread: Spread, step: float, significance: float) -> float | None:
    """A change must stand out from the noise, and move enough rows, each by about `step`."""
    from scipy.special import betaincinv

    needed = math.floor(1 - math.log2(significance)) + 1
    if count < needed:
        return None
    errors = t_quantile(spread.freedom, 1 - significance / 2) + t_quantile(spread.freedom, POWER)
    share = float(betaincinv(needed, count - needed + 1, POWER))
    return max(errors * spread.error, share * step)


def _with_clusters(
    by_row: Difference,
    changes: Values,
    clusters: NDArray[Any],
    width: float,
    step: float,
    significance: float,
) -> Difference:
    """Clusters can only add doubt: nothing here is surer than it is with independent rows."""
    _, indexes, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    if len(sizes) == len(changes):
        return by_row
    method = "paired t, clustered"
    if len(sizes) == 1:
        return Difference(by_row.delta, None, None, 1.0, method, None)
    sums = np.bincount(indexes, weights=changes)
    sums[np.abs(sums) <= EPSILON * step * sizes] = 0
    spread = cluster_spread(list(zip(sizes.tolist(), sums.tolist(), strict=True)))
    means = sums / sizes
    if changed := int(np.count_nonzero(means)):
        step = _typical_size(means, changed)
    result = _of_means(means, float(changes.mean()), spread, width, step, significance)
    return Difference(
        by_row.delta,
        _either(min, result.low, by_row.low),
        _either(max, result.high, by_row.high),
        max(result.p_value, by_row.p_value),
        method,
        _either(max, result.detectable, by_row.detectable),
    )


def _either(
    choose: Callable[[float, float], float], first: float | None, second: float | None
) -> float | None:
    return None if first is None or second is None else float(choose(first, second))


def _tidied(result: Difference, limit: float) -> Difference:
    """Keeps to the scale, and leaves zero in the interval unless the test rejects it."""
    low, high = result.low, result.high
    if result.p_value >= _ALPHA:
        low, high = _either(min, low, 0.0), _either(max, high, 0.0)
    return result._replace(
        low=_either(max, low, -limit),
        high=_either(min, high, limit),
        detectable=_either(min, result.detectable, limit),
    )


def _exact_p_value(up: int, down: int) -> float:
    """McNemar's exact test: could a fair coin have split the changed rows so unevenly?"""
    from scipy.special import betainc

    if abs(up - down) <= 1:
        return 1.0
    return float(2 * betainc(max(up, down), min(up, down) + 1, 0.5))


def _tango_interval(up: int, down: int, n: int) -> tuple[float, float]:
    """Tango's score interval (Statistics in Medicine, 1998) for the difference of the rates."""
    return -_tango_high(down, up, n), _tango_high(up, down, n)


@lru_cache(maxsize=1024)
def _detectable_rate(changed: int, n: int, significance: float) -> float | None:
    """The least true difference that the test finds, if rows change at least as often as here."""

    def is_found(delta: float) -> bool:
        return _power(n, max(changed / n, delta), delta, significance) >= POWER

    return _least(is_found, 0, 1, steps=30) if is_found(1) else None


def _tango_high(up: int, down: int, n: int) -> float:
    def is_too_high(delta: float) -> bool:
        b = (2 * n - up + down) * delta - up - down
        root = math.sqrt(max(b * b + 8 * n * down * delta * (1 - delta), 0))
        likeliest_down = (root - b) / (4 * n)
        variance = n * max(2 * likeliest_down + delta * (1 - delta), 0)
        return n * delta - (up - down) > Z * math.sqrt(variance)

    return _least(is_too_high, (up - down) / n, 1, steps=50)


def _power(n: int, churn: float, delta: float, significance: float) -> float:
    """Summed over how many rows may change, when each does with the chance `churn`."""
    from scipy.special import bdtr

    counts, chances, most_down = _changed_rows(n, churn, significance)
    return float(chances @ bdtr(most_down, counts, (1 - delta / churn) / 2))


@lru_cache(maxsize=4)  # a bisection mostly asks with one churn
def _changed_rows(n: int, churn: float, significance: float) -> tuple[NDArray[Any], ...]:
    """How many may change, the chance of that, and the most of them that may then go down."""
    from scipy.special import bdtr, bdtrik

    span = 6 * math.sqrt(n * churn * (1 - churn)) + 6
    counts = np.arange(max(int(n * churn - span), 0), min(int(n * churn + span), n) + 1)
    counts = counts[:: 1 + len(counts) // 200]  # among so many, neighbours have the same power
    chances = np.diff(bdtr(counts, n, churn))
    counts = counts[1:]
    enough = counts > 1 - math.log2(significance)
    counts, chances = counts[enough], chances[enough]
    return counts, chances, np.floor(bdtrik(significance / 2, counts, 0.5))


def _least(holds: Callable[[float], bool], low: float, high: float, steps: int) -> float:
    """Bisection. scipy.optimize would take longer to import than a comparison takes."""
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
