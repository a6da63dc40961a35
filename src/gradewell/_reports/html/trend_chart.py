"""Where a trend's marks go, in percent of the chart's width and height."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gradewell._reports.measures import Measure
from gradewell._reports.trend import Point

_STEPS = 4  # between grid lines, roughly


class Mark(NamedTuple):
    point: Point
    x: float
    y: float  # from the top
    bottom: float  # of its interval
    top: float


class TrendChart(NamedTuple):
    marks: list[Mark]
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
        Mark(point, slot * (place + 0.5), *map(y, span))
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
