"""A run that is under way, for those who ask every second. Only what is new is read again."""

import threading
import time
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import islice

from gradewell._core.errors import FailureKind
from gradewell._core.scores import Outcome
from gradewell._reports.measures import measures_of
from gradewell._reports.run import StoredRun
from gradewell._reports.summary import RunTally, Summary
from gradewell._reports.table import blocks
from gradewell._reports.table.columns import Positions, Table
from gradewell._store import Store
from gradewell._store.runs import Run

_MOST_WATCHED = 64
_OUTCOMES_AT_ONCE = 3000  # the most that a poll reads of new rows
_FAILED_ROWS_AT_ONCE = 200
_FRESH_SECONDS = 1.0


class RunSoFar(StoredRun):
    """A queued or running run, as far as it has been read."""

    def __init__(self, store: Store, record: Run, *, is_poll: bool) -> None:
        """A poll does a bounded share of the reading, so a large run's figures may lag."""
        super().__init__(store, record)
        self._watch = _watch_of(store, record.id)
        self.table, self._noted = self._watch.read(store, record, is_poll=is_poll)

    @cached_property
    def summary(self) -> Summary:
        if self._watch.clusters is None:
            self._watch.clusters = self.clusters
        return self.table.summary(self._noted, self._watch.clusters)


def watched(store: Store, record: Run, *, is_poll: bool = False) -> StoredRun:
    return (
        RunSoFar(store, record, is_poll=is_poll) if record.is_active else StoredRun(store, record)
    )


class _Watch:
    """What has been read of one run. All who ask about it share this."""

    def __init__(self) -> None:
        self.clusters: Positions | None = None
        self._lock = threading.Lock()
        self._latest: tuple[Table, Summary] | None = None
        self._fresh_until = 0.0
        self._reach = 0  # no row from here on has been read
        self._unfinished: dict[int, set[tuple[int, str]]] = {}  # their repeats and steps, so far
        self._failed: dict[int, dict[tuple[int, str], FailureKind]] = {}

    def read(self, store: Store, run: Run, *, is_poll: bool) -> tuple[Table, Summary]:
        """The table, and a summary that lacks the table's figures."""
        if (
            is_poll
            and self._latest
            and (self._lock.locked() or time.monotonic() < self._fresh_until)
        ):
            return self._latest
        with self._lock:
            if self._latest is None:
                self._tally = RunTally(run.spec)
                self._makers = [
                    blocks.BlockMaker(run.spec, s) for s in blocks.block_starts(run.spec)
                ]
            reach = store.results.reach(run)
            positions = sorted(
                {*self._changed(store, run, is_poll), *self._new(run, reach, is_poll)}
            )
            for position, repeats in store.results.outcomes(run, positions):
                self._add(position, repeats, len(run.spec.steps))
            if self._reach >= reach:  # or the next poll goes on catching up
                self._fresh_until = time.monotonic() + _FRESH_SECONDS
            noted = self._tally.summary(run.usage, {})
            measures = [measure for measure, _ in measures_of(noted)]
            self._latest = Table.of(run.spec, measures, [m.block() for m in self._makers]), noted
            return self._latest

    def _changed(self, store: Store, run: Run, is_poll: bool) -> Iterator[int]:
        """Rows that have gained an outcome, and rows whose errors a retry may have mended."""
        for position, count in store.results.counts(run, list(self._unfinished)):
            if count > len(self._unfinished[position]):
                yield position
        for position in list(islice(self._failed, _FAILED_ROWS_AT_ONCE if is_poll else None)):
            self._failed[position] = self._failed.pop(position)  # the others' turn comes first
            yield position

    def _new(self, run: Run, reach: int, is_poll: bool) -> range:
        most = max(_OUTCOMES_AT_ONCE // (len(run.spec.steps) * run.spec.repeats), 1)
        new = range(self._reach, reach)[: most if is_poll else None]
        self._unfinished |= {position: set() for position in new}
        self._reach += len(new)
        return new

    def _add(self, position: int, repeats: list[dict[str, Outcome]], steps: int) -> None:
        self._makers[position // blocks.BLOCK_ROWS].add(position, repeats)
        seen, failed = self._unfinished.get(position), self._failed.get(position, {})
        for repeat, outcomes in enumerate(repeats):
            for step, outcome in outcomes.items():
                if kind := failed.pop((repeat, step), None):
                    self._tally.steps[step].retract(kind)
                elif seen is None or (repeat, step) in seen:
                    continue
                self._tally.steps[step].note(outcome)
                if failure := outcome.first_failure:
                    failed[repeat, step] = failure.kind
                if seen is not None:
                    seen.add((repeat, step))
        if seen is not None and len(seen) == steps * len(repeats):
            del self._unfinished[position]
        if failed:
            self._failed[position] = failed
        else:
            self._failed.pop(position, None)


@lru_cache(_MOST_WATCHED)
def _watch_of(store: Store, run_id: str) -> _Watch:
    return _Watch()
