"""Working out ahead of time what would make a large run's pages slow when first opened."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from gradewell._core.errors import InputError
from gradewell._reports.run import StoredRun
from gradewell._store import Store

_NEWEST_RUNS = 20
_LEAST_SIZE = 5000  # rows times repeats; a smaller run is quick enough as it is
_MOST_COLUMNS = 10
_MARK = "ready 3"  # it needs a new name whenever a task keeps something under one


def preparations(store: Store) -> Iterator[Callable[[], object]]:
    """Short tasks, to be done in order. Each keeps what it makes, so they can be left anywhere."""
    for run in store.runs.recent(_NEWEST_RUNS):
        is_due = run.settled_at is not None and run.spec.size >= _LEAST_SIZE
        if is_due and not store.derived.find(run, _MARK):
            yield from _tasks(StoredRun(store, run))
            yield partial(store.derived.keep, run, _MARK, b"1")


def _tasks(run: StoredRun) -> Iterator[Callable[[], object]]:
    # NumPy is slow to import, and most stores hold no large run.
    from gradewell._reports.browsing.search import index_blocks
    from gradewell._reports.browsing.slices import grouping_columns, groups_of
    from gradewell._reports.comparisons.pairing import pair_rows

    def group_by(column: str) -> None:
        with suppress(InputError):  # its later rows have too many values
            groups_of(run, column)

    yield lambda: run.table  # which keeps the summary too
    yield partial(pair_rows, run, run)
    yield lambda: list(run.flat_rows([]))  # which keeps the keys that its rows have in common
    yield lambda: run.clusters
    yield from (partial(group_by, column) for column in grouping_columns(run)[:_MOST_COLUMNS])
    yield from index_blocks(run)
