"""A confidence sequence for a mean, when units are drawn without replacement.

It is the betting sequence of Waudby-Smith and Ramdas. A gambler stakes on each value being above
what the undrawn ones would average if the mean were a given one. Unless the mean is higher, the
chance that the wealth ever grows to 1 / alpha is at most alpha, however often one looks.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

_MOST_STAKED = 0.9  # of the wealth, on one value
_HORIZON = 200  # the stakes suit a verdict after about so many values, and then shrink
_ROUNDING = 1e-9


@dataclass(frozen=True)
class LowerBound:
    """What the values so far show the mean to be above. For the other side, give 1 - values.

    Each unit must have been drawn with a chance in proportion to its size. Only the last axis of
    `values` is the order of the draw, so that many draws can be simulated at once.
    """

    values: Values  # each unit's mean, from 0 to 1
    sizes: Values
    total: float  # the size of all units, drawn or not
    alpha: float

    def shown_above(self, mean: float) -> NDArray[np.bool_]:
        """After each value, whether it has been shown by then that the mean is above this one."""
        amounts = self.values * self.sizes
        left = mean * self.total - amounts.cumsum(-1)
        undrawn = self.total - self.sizes.cumsum(-1)
        expected = np.maximum((left + amounts) / (undrawn + self.sizes), _ROUNDING)
        stakes = np.minimum(self._stakes, _MOST_STAKED / expected)
        wealth = np.log1p(stakes * (self.values - expected)).cumsum(-1)
        is_shown = (wealth >= -math.log(self.alpha)) | (left < -_ROUNDING * self.total)
        return np.logical_or.accumulate(is_shown, -1)

    @property
    def value(self) -> float:
        """The highest mean that is ruled out."""
        low, high = 0.0, 1.0
        for _ in range(30):
            middle = (low + high) / 2
            low, high = (middle, high) if self.shown_above(middle).any() else (low, middle)
        return low

    @cached_property
    def _stakes(self) -> Values:
        """Each depends only on the values before it."""
        count = np.arange(1, self.values.shape[-1] + 1)
        squares = np.square(self.values - (0.5 + self.values.cumsum(-1)) / (count + 1))
        variance = (0.25 + squares.cumsum(-1) - squares) / count
        return np.asarray(
            np.sqrt(-2 * math.log(self.alpha) / (variance * np.maximum(count, _HORIZON)))
        )
