"""Where the marks of a forest plot, a trend or a ranking go, in percent of the chart's size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gradewell._reports.comparisons.comparison import Change, Ranked, Ranking
from gradewell._reports.listing import Point
from gradewell._reports.measures import Measure
from gradewell._stats.estimate import Estimate

_FOREST_REACH = 46.0
_NEAR = 4.5, 8.0  # across and down, within which one run's mark would hide another's
_MARK_PIXELS = 21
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
    spans, grid = _heights([point.estimate for point in points], measure.is_rate)
    slot = 100 / len(points)
    marks = [
        Dot(point, slot * (place + 0.5), *span)
        for place, (point, span) in enumerate(zip(points, spans, strict=True))
    ]
    return TrendChart(marks, grid, slot)


class Spot(NamedTuple):
    run: Ranked
    x: float
    shift: int  # in pixels, to stand beside a mark that it would hide
    y: float
    bottom: float
    top: float


class TradeOff(NamedTuple):
    """Quality against cost, or against latency."""

    name: str
    spots: list[Spot]
    grid: list[tuple[float, str]]
    ticks: list[tuple[float, str]]
    divide: float | None  # to its right stand the runs whose figure is unknown


def trade_offs(ranking: Ranking) -> list[TradeOff]:
    """Quality against cost and against latency, if some run has a figure for it."""
    axes = {
        "cost per 1,000 rows": [each.cost_per_1000_rows for each in ranking.runs],
        "median latency, in seconds": [each.latency_p50 for each in ranking.runs],
    }
    return [_trade_off(ranking, name, xs) for name, xs in axes.items() if set(xs) != {None}]


def _trade_off(ranking: Ranking, name: str, figures: Sequence[float | None]) -> TradeOff:
    spans, grid = _heights([each.quality for each in ranking.runs], ranking.is_rate)
    known = [each for each in figures if each is not None]
    unknown = len(figures) - len(known)
    lane = min(12 + 6 * unknown, 50) if unknown else 0
    width = 94 - lane if unknown else 100
    levels = _levels(0, max(known))
    ticks = [
        (width * each / levels[-1], f"{each:,.12f}".rstrip("0").rstrip(".")) for each in levels
    ]
    ticks += [(100 - lane / 2, "unknown")] if unknown else []
    spots: list[Spot] = []
    for run, figure, (y, bottom, top) in zip(ranking.runs, figures, spans, strict=True):
        x = 100 - lane / 2 if figure is None else width * figure / levels[-1]
        near = {s.shift for s in spots if abs(s.x - x) < _NEAR[0] and abs(s.y - y) < _NEAR[1]}
        shifts = (_MARK_PIXELS * n * (1 if x <= 50 else -1) for n in range(len(figures)))
        spots.append(Spot(run, x, next(s for s in shifts if s not in near), y, bottom, top))
    return TradeOff(name, spots, grid, ticks, 100 - lane if unknown else None)


def _heights(
    estimates: Sequence[Estimate], is_rate: bool
) -> tuple[list[list[float]], list[tuple[float, str]]]:
    """Where each value and the ends of its interval go, and the grid's lines with their labels."""
    spans = list(map(_span, estimates))
    levels = _levels(min(map(min, spans)), max(map(max, spans)))
    low, high = levels[0], levels[-1]

    def y(value: float) -> float:
        return 100 * ((high / 2 - value / 2) / (high / 2 - low / 2))  # halved, or it may overflow

    grid = [(y(each), f"{100 * each:g}%" if is_rate else f"{each:,g}") for each in levels]
    return [list(map(y, span)) for span in spans], grid


def _span(estimate: Estimate) -> tuple[float, ...]:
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
