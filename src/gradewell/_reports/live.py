"""A run that is under way, for those who ask every second. Only what is new is read again."""

import threading
import time
from functools import cached_property

from gradewell._core.errors import FailureKind
from gradewell._core.scores import Outcome
from gradewell._reports.checkpoint import Checkpoint
from gradewell._reports.measures import measures_of
from gradewell._reports.run import StoredRun
from gradewell._reports.summary import Summary, skip_reasons
from gradewell._reports.table import blocks
from gradewell._reports.table.columns import Positions, Table
from gradewell._store import Store
from gradewell._store.runs import Run

_MOST_WATCHED = 256
_OUTCOMES_AT_ONCE = 3000  # the most that a poll reads of new rows
_FAILED_ROWS_AT_ONCE = 200
_FRESH_SECONDS = 1.0

# A row's outcomes so far, by repeat and step. Of one that failed, what a retry must take back.
_Seen = dict[tuple[int, str], tuple[FailureKind, list[str]] | None]
# The table, a summary that lacks the table's figures, and what polls have worked out from them.
_Reading = tuple[Table, Summary, dict[str, bytes]]

_watches: dict[tuple[Store, str], "_Watch"] = {}  # by store and run; the latest asked for is last
_watches_lock = threading.Lock()


def watched(store: Store, record: Run, *, is_poll: bool = False) -> StoredRun:
    """Any run. A poll does a bounded share of the reading, so a large one's figures may lag."""
    with _watches_lock:
        watch = _watches.pop((store, record.id), None)
        if not record.is_active:
            return StoredRun(store, record)
        _watches[store, record.id] = watch = watch or _Watch()
        if len(_watches) > _MOST_WATCHED:
            del _watches[next(iter(_watches))]
    return _RunSoFar(store, record, watch, is_poll)


class _RunSoFar(StoredRun):
    """A queued or running run, as far as it has been read."""

    def __init__(self, store: Store, record: Run, watch: "_Watch", is_poll: bool) -> None:
        super().__init__(store, record)
        self._watch = watch
        self.table, self._noted, self._kept = watch.read(store, record, is_poll)

    @cached_property
    def summary(self) -> Summary:
        if self._watch.clusters is None:
            self._watch.clusters = self.clusters
        return self.table.summary(self._noted, self._watch.clusters)


class _Watch:
    """What has been read of one run. All who ask about it share this."""

    def __init__(self) -> None:
        self.clusters: Positions | None = None
        self._lock = threading.Lock()
        self._latest: _Reading | None = None
        self._fresh_until = 0.0
        self._attempt: str | None = None  # whose checkpoint the reading began at
        self._full: list[blocks.Block] = []
        self._reach = 0  # no row from here on has been read

    def _begin_at(self, checkpoint: Checkpoint, run: StoredRun) -> None:
        spec, starts = run.spec, checkpoint.open_starts(run.spec)
        full = self._full if checkpoint.attempt == self._attempt else []
        lacking = blocks.block_starts(spec)[len(full) :]
        self._full = full + [run.block(start) for start in lacking if start not in starts]
        self._makers = [checkpoint.maker(spec, start) for start in starts]
        self._tally = checkpoint.tally(spec)
        self._outcomes_in_a_row = len(spec.steps) * spec.repeats
        self._open: dict[int, _Seen] = {}  # rows that are unfinished, or that a retry may mend
        self._attempt, self._reach = checkpoint.attempt, checkpoint.rows

    def read(self, store: Store, run: Run, is_poll: bool) -> _Reading:
        can_do_without = self._lock.locked() or time.monotonic() < self._fresh_until
        if is_poll and self._latest and can_do_without:
            return self._latest
        with self._lock:
            checkpoint = Checkpoint.of(store, run)
            if checkpoint.attempt != self._attempt or checkpoint.rows > self._reach:
                self._begin_at(checkpoint, StoredRun(store, run))
            reach = store.results.reach(run)
            most = max(_OUTCOMES_AT_ONCE // self._outcomes_in_a_row, 1) if is_poll else None
            new = range(self._reach, reach)[:most]
            positions = [*self._changed(store, run, is_poll), *new]
            self._open |= {position: {} for position in new}
            self._reach += len(new)
            for position, repeats in store.results.outcomes(run, positions):
                self._add(position, repeats)
            if self._reach >= reach:  # or the next poll goes on catching up
                self._fresh_until = time.monotonic() + _FRESH_SECONDS
            noted = self._tally.summary(run.usage, {})
            measures = [measure for measure, _ in measures_of(noted)]
            table = Table.of(
                run.spec, measures, [*self._full, *(each.block() for each in self._makers)]
            )
            self._latest = table, noted, {}
            return self._latest

    def _changed(self, store: Store, run: Run, is_poll: bool) -> list[int]:
        """Rows that have gained an outcome, and rows with an error. Polls take those in turn."""
        unfinished = [at for at, seen in self._open.items() if len(seen) < self._outcomes_in_a_row]
        counts = store.results.counts(run, sorted(unfinished))
        gained = [at for at, count in counts if count > len(self._open[at])]
        failed = [at for at, seen in self._open.items() if any(seen.values())]
        return sorted({*gained, *failed[: _FAILED_ROWS_AT_ONCE if is_poll else None]})

    def _add(self, position: int, repeats: list[dict[str, Outcome]]) -> None:
        self._makers[position // blocks.BLOCK_ROWS - len(self._full)].add(position, repeats)
        seen = self._open.pop(position)
        for repeat, outcomes in enumerate(repeats):
            for step, outcome in outcomes.items():
                if failed := seen.get((repeat, step)):
                    self._tally.steps[step].retract(*failed)
                elif (repeat, step) in seen:
                    continue
                self._tally.steps[step].note(outcome)
                failure = outcome.first_failure
                seen[repeat, step] = (failure.kind, skip_reasons(outcome)) if failure else None
        if len(seen) < self._outcomes_in_a_row or any(seen.values()):
            self._open[position] = seen  # now last, so that the others' turn comes first
