"""Which of a run's first rows this attempt is done with, so that they can be added up meanwhile."""

import threading
from collections.abc import Callable
from contextlib import suppress

from gradewell._store import Store
from gradewell._store.runs import Owner, Run

_SECONDS_BETWEEN_LOOKS = 0.1

# Given how many rows are settled, it does a short share of its work, and says if more is left.
Follower = Callable[[int], bool]
MakeFollower = Callable[[Store, Run, Owner], Follower]


class Settling:
    """The engine marks rows from its loop, and `tell` runs on a thread of its own."""

    def __init__(self, store: Store, run: Run) -> None:
        self._store = store
        self._run = run
        self._is_stored = bytearray(run.spec.size + 1)  # the last cell stays 0, to be found
        self._lock = threading.Lock()

    def mark(self, position: int, repeat: int) -> None:
        self._is_stored[position * self._run.spec.repeats + repeat] = 1

    def tell(self, follower: Follower, ended: threading.Event) -> None:
        is_behind = False
        with suppress(Exception):  # such as a cancellation; readers can do without
            while not ended.wait(0 if is_behind else _SECONDS_BETWEEN_LOOKS):
                with self._lock:
                    is_behind = follower(self._is_stored.find(0) // self._run.spec.repeats)

    def take_back(self) -> None:
        """Settled rows are about to be written again after all."""
        with self._lock:
            self._is_stored = bytearray(len(self._is_stored))
            self._store.derived.forget(self._run)
