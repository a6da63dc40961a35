"""Less time in the garbage collector and the allocator while rows or requests stream through."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_REUSED_BYTES = 16 * 2**20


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


def reuse_freed_memory() -> None:
    """Keeps a large run's arrays from being fetched anew from the system, page by page.

    glibc holds on to freed memory up to twice the largest block that it has seen freed (see
    M_MMAP_THRESHOLD in mallopt(3)). This block is never touched, so it costs nothing.
    """
    bytes(_REUSED_BYTES)
