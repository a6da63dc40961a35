"""An application's own time: what a row would have taken if it had never waited in our queues.

The calls made for a row are timed one by one. Those that follow each other add up, and of those
that were asked for together the longest counts, even if a limit of ours made them take turns.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_current: ContextVar["Stopwatch | None"] = ContextVar("stopwatch", default=None)


class Stopwatch:
    """One call's time. It stands still unless it is `running`, and while calls within it go on."""

    def __init__(self, start: float = 0.0) -> None:
        self._start = self._reading = start  # in seconds since the row's first call
        self._since = 0.0  # by time.perf_counter, when `_reading` was right
        self._is_running = False
        self._inner_calls = 0
        self._lock = threading.Lock()

    @property
    def seconds(self) -> float:
        return self.read() - self._start

    def read(self) -> float:
        with self._lock:
            self._catch_up()
            return self._reading

    def took(self, seconds: float) -> None:
        """For a call that was timed elsewhere, as a request is."""
        self._reading = self._start + seconds

    @contextmanager
    def running(self) -> Iterator[None]:
        self._set_running(True)
        try:
            yield
        finally:
            self._set_running(False)

    def _set_running(self, is_running: bool) -> None:
        with self._lock:
            self._catch_up()
            self._is_running = is_running

    def _catch_up(self) -> None:
        now = time.perf_counter()
        if self._is_running and not self._inner_calls:
            self._reading += now - self._since
        self._since = now

    def _begin_inner(self) -> "Stopwatch":
        with self._lock:
            self._catch_up()
            self._inner_calls += 1
            return Stopwatch(self._reading)

    def _end_inner(self, reading: float) -> None:
        with self._lock:
            self._catch_up()
            self._inner_calls -= 1
            self._reading = max(self._reading, reading)


@contextmanager
def timed_call() -> Iterator[Stopwatch]:
    """Hold this from when a call is asked for, through all of its waits, until it has ended."""
    outer = _current.get()
    watch = outer._begin_inner() if outer else Stopwatch()
    token = _current.set(watch)
    try:
        yield watch
    finally:
        with suppress(ValueError):  # an abandoned coroutine is collected in another context
            _current.reset(token)
        if outer:
            outer._end_inner(watch.read())


def own_time() -> float:
    """The seconds that the present row has taken so far."""
    return watch.read() if (watch := _current.get()) else 0.0
