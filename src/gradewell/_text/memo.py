"""A cache that is bounded by the size of what it holds, and as fast to read as a dict."""

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

_ENTRY_COST = 32  # charged on top of a key's size, so that the number of entries is bounded too


class Memo(dict[K, V]):
    """`memo[key]` is `compute(key)`. Once the keys' sizes pass `budget`, it starts afresh.

    Threads need no lock: at worst a race computes a value twice or miscounts one entry.
    Values are shared, so callers must not change them.
    """

    __slots__ = ("_budget", "_compute", "_size", "_spent")

    def __init__(self, compute: Callable[[K], V], budget: int, size: Callable[[K], int]) -> None:
        self._compute = compute
        self._budget = budget
        self._size = size
        self._spent = 0

    def __missing__(self, key: K) -> V:
        value = self._compute(key)
        cost = self._size(key) + _ENTRY_COST
        if cost <= self._budget:
            if self._spent + cost > self._budget:
                self._spent = 0
                self.clear()
            self._spent += cost
            self[key] = value
        return value
