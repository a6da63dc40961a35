"""Showing how a run is going, on standard error."""

import datetime
import itertools
import sys
import threading
import time
from collections import deque
from contextlib import AbstractContextManager
from typing import Any

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from gradewell._core.loops import in_background
from gradewell._engine.execution import Progress

_SECONDS_BETWEEN_LINES = 10
# The rate is taken over at least this much, since a slow judge ends few rows in that time.
_SECONDS_OF_RATE = 20
_READINGS_OF_RATE = 30


class _Gauge:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._readings: deque[tuple[float, int]] = deque()

    def text(self) -> str:
        progress = self._progress
        if not progress.total:
            return "starting"
        parts = [f"{progress.done:,}/{progress.total:,} rows"]
        if rate := self._rate():
            left = datetime.timedelta(seconds=round((progress.total - progress.done) / rate))
            speed, unit = (rate, "rows/s") if rate >= 1 else (1 / rate, "s/row")
            parts += [f"{speed:,.{1 if speed < 100 else 0}f} {unit}", f"{left} left"]
        return "  ".join([*parts, f"{progress.failed:,} with errors"])

    def _rate(self) -> float:
        now, done = time.monotonic(), self._progress.done - self._progress.found_done
        readings = self._readings
        if not readings or done != readings[-1][1]:
            readings.append((now, done))
        while len(readings) > _READINGS_OF_RATE and now - readings[1][0] > _SECONDS_OF_RATE:
            readings.popleft()
        then, done_then = readings[0]
        return (done - done_then) / (now - then) if now > then else 0.0

    def bar(self) -> RenderableType:
        grid = Table.grid(padding=(0, 2))
        grid.add_row(
            ProgressBar(self._progress.total or None, self._progress.done, 24), self.text()
        )
        return grid


def showing(progress: Progress) -> AbstractContextManager[Any]:
    """A bar on a terminal. In a log, a line now and then."""
    gauge = _Gauge(progress)
    console = Console(stderr=True)
    if console.is_terminal and not console.is_dumb_terminal:
        return Live(
            console=console, get_renderable=gauge.bar, transient=True, redirect_stdout=False
        )

    def write_lines(ended: threading.Event) -> None:
        seconds = itertools.count(1)
        while not ended.wait(1):
            line = gauge.text()  # each second, since the rate is taken from these readings
            if next(seconds) % _SECONDS_BETWEEN_LINES == 0:
                print(line, file=sys.stderr, flush=True)

    return in_background(write_lines, "progress", patience=0)
