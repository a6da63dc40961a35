"""Less time in the garbage collector while rows or requests stream through."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


@contextmanager
def rarer_collections() -> Iterator[None]:
    """At the default pace, rows in flight look long-lived and set off scans of the whole heap.

    Cycles are still collected. Where runs overlap, the one that slowed the pace restores it.
    """
    young, *older = gc.get_threshold()
    if not 0 < young < _OBJECTS_BETWEEN_COLLECTIONS:
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)
