"""The numbers of a run that is under way, for those who ask every second."""

import threading
from functools import lru_cache

from gradewell._reports.summary import Summary
from gradewell._reports.tallies import RowsTally, summarize
from gradewell._store import Store
from gradewell._store.runs import Run

_MOST_READ = 2000  # rows times repeats, for one answer
_MOST_WATCHED = 16


class _Watch:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.tally: RowsTally | None = None
        self.position = self.rows_done = 0


@lru_cache(_MOST_WATCHED)
def _watch(store: Store, run_key: int) -> _Watch:
    return _Watch()


def summary_so_far(store: Store, run: Run) -> Summary:
    """Of a large run, each call adds only some further rows, in order, so it may lag behind."""
    if run.spec.size <= _MOST_READ:
        return summarize(run, store.results.rows(run))
    watch = _watch(store, run.key)
    with watch.lock:
        if watch.tally is None or run.rows_done < watch.rows_done:  # it is retrying its errors
            watch.tally, watch.position = RowsTally(run.spec), 0
        watch.rows_done = run.rows_done
        stop = watch.position + max(1, _MOST_READ // run.spec.repeats)
        for row in store.results.rows(run, watch.position, stop):
            if any(len(outcomes) < len(run.spec.steps) for outcomes in row.outcomes):
                break
            watch.tally.add(row)
            watch.position += 1
        return watch.tally.summary(run.usage, {})
