"""Comparing two rates on the same rows. Only the rows that went up or down say anything."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradewell._stats.intervals import Z


def exact_p_value(up: int, down: int) -> float:
    """McNemar's exact test: could a fair coin have split the changed rows so unevenly?"""
    from scipy.special import betainc

    if abs(up - down) <= 1:
        return 1.0
    return float(2 * betainc(max(up, down), min(up, down) + 1, 0.5))


def tango_interval(up: int, down: int, n: int) -> tuple[float, float]:
    """Tango's score interval (Statistics in Medicine, 1998) for the difference of the rates."""
    return -_tango_high(down, up, n), _tango_high(up, down, n)


@lru_cache(maxsize=1024)
def detectable_rate(changed: int, n: int, significance: float, power: float) -> float | None:
    """The least true difference that the test finds, if rows change at least as often as here."""

    def is_found(delta: float) -> bool:
        return _power(n, max(changed / n, delta), delta, significance) >= power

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

    reach = 6 * math.sqrt(n * churn * (1 - churn)) + 6
    counts = np.arange(max(int(n * churn - reach), 0), min(int(n * churn + reach), n) + 1)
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
