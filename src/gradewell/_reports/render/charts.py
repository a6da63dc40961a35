"""Where the marks of a forest plot or a trend go, in percent of the chart's width and height."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gradewell._reports.comparisons.comparison import Change
from gradewell._reports.listing import Point
from gradewell._reports.measures import Measure

_FOREST_REACH = 46.0
_STEPS = 4  # between a trend's grid lines, roughly


class Whisker(NamedTuple):
    """One line of a forest plot, in which zero is at 50."""

    point: float
    low: float
    high: float


def forest(changes: Sequence[Change]) -> list[Whisker | None]:
    """Measures on the same scale share an axis. One with no known scale has its own."""
    axes = [c.measure.key if None in c.measure.scale else c.measure.scale for c in changes]
    reach: dict[object, float] = {}
    for axis, change in zip(axes, changes, strict=True):
        sizes = (abs(value or 0) for value in (change.delta, change.low, change.high))
        reach[axis] = max(reach.get(axis, 0), *sizes)
    return [_whisker(change, reach[axis]) for axis, change in zip(axes, changes, strict=True)]


def _whisker(change: Change, reach: float) -> Whisker | None:
    if (delta := change.delta) is None:
        return None
    values = (delta if value is None else value for value in (delta, change.low, change.high))
    return Whisker(*(50 + _FOREST_REACH * value / (reach or 1) for value in values))


class Dot(NamedTuple):
    point: Point
    x: float
    y: float  # from the top
    bottom: float  # of its interval
    top: float


class TrendChart(NamedTuple):
    marks: list[Dot]
    grid: list[tuple[float, str]]  # each line's y and its label
    slot: float  # the width that each run has


def trend_chart(points: Sequence[Point], measure: Measure) -> TrendChart:
    """Runs are evenly spaced, since they come in bursts. The axis spans all their intervals."""
    spans = [_span(point) for point in points]
    levels = _levels(min(map(min, spans)), max(map(max, spans)))
    low, high = levels[0], levels[-1]

    def y(value: float) -> float:
        return 100 * ((high / 2 - value / 2) / (high / 2 - low / 2))  # halved, or it may overflow

    slot = 100 / len(points)
    marks = [
        Dot(point, slot * (place + 0.5), *map(y, span))
        for place, (point, span) in enumerate(zip(points, spans, strict=True))
    ]
    grid = [(y(each), f"{100 * each:g}%" if measure.is_rate else f"{each:,g}") for each in levels]
    return TrendChart(marks, grid, slot)


def _span(point: Point) -> tuple[float, ...]:
    estimate = point.estimate
    value = estimate.value or 0.0
    return tuple(value if each is None else each for each in (value, estimate.low, estimate.high))


def _levels(low: float, high: float) -> list[float]:
    """Round numbers that take in the range."""
    if math.isclose(low, high, rel_tol=1e-5, abs_tol=1e-12):
        low, high = min(low, 0), max(high, 1)
    rough = high / _STEPS - low / _STEPS
    power = 10.0 ** math.floor(math.log10(rough))
    step = next((power * each for each in (1, 2, 5) if power * each >= rough), power * 10)
    first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
    levels = [step * each for each in range(first, last + 1)]
    return levels if all(map(math.isfinite, levels)) else [low, high]
