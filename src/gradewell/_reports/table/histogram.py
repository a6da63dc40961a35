"""A metric's scores in bins, and where their bars go, in percent of a chart's width and height."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradewell._core.scores import Metric
from gradewell._reports.measures import Measure
from gradewell._reports.table.columns import Values
from gradewell._reports.wording import number

_BINS = 10
_MOST_LEVELS = 12  # whole numbers that span no more than this get a bar each
_GAP = 0.12  # on each side of a bin, as a share of its width
_LEAST_HEIGHT = 2.0  # so that one row in 100,000 still shows


class Bar(NamedTuple):
    x: float
    width: float
    height: float
    series: int
    rows: int
    label: str
    fails: bool  # every value in it is on the wrong side of the pass line
    place: int  # of its bin, from 0


class Tick(NamedTuple):
    x: float
    label: str


class Histogram(NamedTuple):
    bars: list[Bar]
    ticks: list[Tick]
    pass_line: float | None


class _Axis(NamedTuple):
    low: float
    high: float
    labels: list[str]  # one for each bin
    ticks: list[Tick]
    is_whole: bool

    def share(self, values: Values) -> Values:
        """Halved first, since the span of two floats may be more than a float holds."""
        return (values / 2 - self.low / 2) / (self.high / 2 - self.low / 2)

    def places(self, values: Values) -> NDArray[np.intp]:
        """Rounded, or 0.3 would fall just short of the bin that starts there."""
        size = len(self.labels)
        return np.minimum(np.round(self.share(values) * size, 9).astype(np.intp), size - 1)


def bins(values: Values, measure: Measure) -> tuple[list[str], NDArray[np.intp]]:
    """The labels of these values' histogram, and the bin of each value, or -1 if it has none."""
    places = np.full(values.size, -1, np.intp)
    if not (has_bin := np.isfinite(values)).any():
        return [], places
    axis = _axis(values[has_bin], measure.metric, measure.is_rate)
    places[has_bin] = axis.places(values[has_bin])
    return axis.labels, places


def histogram(
    series: Sequence[Values], metric: Metric, *, is_rate: bool = False
) -> Histogram | None:
    """Each series' bars side by side, on one axis. NaN is a row with no score."""
    series = [values[np.isfinite(values)] for values in series]
    everything = np.concatenate(series)
    if not everything.size:
        return None
    axis = _axis(everything, metric, is_rate)
    size = len(axis.labels)
    places = [axis.places(values) for values in series]
    counts = [np.bincount(each, minlength=size).tolist() for each in places]
    ends = [_ends(values, each, size) for values, each in zip(series, places, strict=True)]
    tallest = max(map(max, counts))
    width = 100 / size * (1 - 2 * _GAP) / len(series)
    bars = []
    for place, label in enumerate(axis.labels):
        for index in range(len(series)):
            if rows := counts[index][place]:
                x = 100 * (place + _GAP) / size + index * width
                height = max(100 * rows / tallest, _LEAST_HEIGHT)
                fails = all(metric.passes(float(end[place])) is False for end in ends[index])
                fails |= metric.is_flag and label == "flagged"
                bars.append(Bar(x, width, height, index, rows, label, fails, place))
    return Histogram(bars, axis.ticks, _pass_line(metric, axis))


def _ends(values: Values, places: NDArray[np.intp], size: int) -> tuple[Values, Values]:
    """The least and the greatest value in each bin."""
    least, greatest = np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(least, places, values)
    np.maximum.at(greatest, places, values)
    return least, greatest


def _axis(values: Values, metric: Metric, is_rate: bool) -> _Axis:
    ends = (0, 1) if is_rate else (metric.low, metric.high, metric.threshold)
    known = [float(end) for end in (values.min(), values.max(), *ends) if end is not None]
    finite = [end for end in known if math.isfinite(end)]
    low, high = min(finite), max(finite)
    is_whole = (
        bool((values == np.floor(values)).all())
        and low % 1 == high % 1 == 0
        and max(-low, high) < 1e9
    )
    if is_whole and high - low < _MOST_LEVELS:
        levels = range(int(low), int(high) + 1)
        either = ["clear", "flagged"] if metric.is_flag else ["false", "true"]
        labels = either if is_rate else [f"{level:,}" for level in levels]
        ticks = [Tick(100 * (i + 0.5) / len(labels), label) for i, label in enumerate(labels)]
        return _Axis(low - 0.5, high + 0.5, labels, ticks, is_whole=True)
    if is_whole and metric.high is None:  # counts: each bin spans equally many whole numbers
        step = math.ceil((high - low + 1) / _BINS)
        starts = range(int(low), int(high) + 1, step)
        labels = [f"{start:,} to {start + step - 1:,}" for start in starts]
        end = starts[-1] + step - 1
        ticks = [Tick(0, f"{starts[0]:,}"), Tick(100, f"{end:,}")]
        return _Axis(low - 0.5, end + 0.5, labels, ticks, is_whole=True)
    if low == high:
        low, high = min(low, 0), max(high, 0)
    edges = [_short(low * (1 - i / _BINS) + high * (i / _BINS)) for i in range(_BINS + 1)]
    labels = [f"{edges[i]} to {edges[i + 1]}" for i in range(_BINS)]
    ticks = [Tick(100 * i / _BINS, edges[i]) for i in (0, _BINS // 2, _BINS)]
    return _Axis(low, high, labels, ticks, is_whole=False)


def _short(value: float) -> str:
    text = number(value)
    return text.rstrip("0").removesuffix(".") if "." in text and "e" not in text else text


def _pass_line(metric: Metric, axis: _Axis) -> float | None:
    """Among whole numbers it stands between the last that fails and the first that passes."""
    if (line := metric.threshold) is None:
        return None
    if axis.is_whole:
        line = math.floor(line) + 0.5 if metric.higher_is_better is False else math.ceil(line) - 0.5
    return 100 * float(axis.share(np.array(line, dtype=float)))
