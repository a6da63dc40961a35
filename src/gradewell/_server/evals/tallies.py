"""Each row's verdict and a run's counts, without reading the whole run at each poll.

While a run goes on they are held here, and what is new is read once a second at most, however many
clients poll. Once it has ended they are kept in the store.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import msgspec

from gradewell._core.outputs import deciding_names
from gradewell._core.scores import Outcome
from gradewell._store import Store
from gradewell._store.evals_runs import COUNTS, EvalRun
from gradewell._store.runs import Run

PENDING, PASS, FAIL, ERROR = range(4)

_VERDICTS = "evals/verdicts"
_FRESH_SECONDS = 1.0
_RESULTS_AT_ONCE = 3000  # the most that a poll of a running run reads of new rows
_REREAD_AT_ONCE = 200  # rows


class Counts(NamedTuple):
    passed: int
    failed: int
    errored: int


_decode_counts = msgspec.json.Decoder(list[Counts]).decode


def verdict_of(outcome: Outcome, deciding: set[str]) -> int:
    """A criterion that gave no verdict is an error: never a pass, and never a fail."""
    verdict = PENDING
    for score in outcome.scores:
        if score.metric in deciding:
            if score.passed is None:
                return ERROR
            verdict = max(verdict, PASS if score.passed else FAIL)
    return verdict or ERROR


def positions_with(verdicts: bytes | bytearray, wanted: int, start: int = 0) -> Iterator[int]:
    while (start := verdicts.find(wanted, start) + 1) > 0:
        yield start - 1


class _Tally:
    """A row's verdict is the worst of its criteria's, once they are all there."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.verdicts = bytearray()  # as far as it has read
        self.counts: list[Counts] = []  # of the rows, and then of each criterion
        self.kept_for: float | None = None  # the end of the run for which the store has it
        self.fresh_until = 0.0
        self._columns: list[bytearray] = []
        self._next_error = 0

    def update(self, store: Store, run: Run, *, fully: bool) -> None:
        steps = run.spec.evaluators
        self._columns = self._columns or [bytearray() for _ in steps]
        reach = store.results.reach(run)
        for positions in self._to_read(reach, len(steps), fully):
            self._read(store, run, positions)
        if len(self.verdicts) >= reach:  # or the next poll goes on catching up
            self.fresh_until = time.monotonic() + _FRESH_SECONDS
        self.counts = [
            Counts(each.count(PASS), each.count(FAIL), each.count(ERROR))
            for each in (self.verdicts, *self._columns)
        ]

    def _to_read(self, reach: int, steps: int, fully: bool) -> Iterator[Sequence[int]]:
        """Rows that were unfinished, rows whose errors a retry may have mended, and new rows."""
        again = list(positions_with(self.verdicts, PENDING))
        if fully:
            again += positions_with(self.verdicts, ERROR)
        else:  # a few at each poll, in turn
            errors = positions_with(self.verdicts, ERROR, self._next_error)
            some = list(islice(errors, _REREAD_AT_ONCE))
            self._next_error = some[-1] + 1 if len(some) == _REREAD_AT_ONCE else 0
            again += some
        size = _RESULTS_AT_ONCE // steps
        for start in range(0, len(again), size):
            yield again[start : start + size]
        for start in range(len(self.verdicts), reach, size)[: None if fully else 1]:
            yield range(start, min(start + size, reach))

    def _read(self, store: Store, run: Run, positions: Sequence[int]) -> None:
        # A quick criterion runs far ahead of a judge, so most of the rows begun are unfinished.
        found = store.eval_runs.outcomes(run, store.eval_runs.finished(run, positions))
        for each in (*self._columns, self.verdicts):
            each.extend(bytes(max(0, max(positions) + 1 - len(each))))
        criteria = [
            (step.name, deciding_names(step.metrics), column)
            for step, column in zip(run.spec.evaluators, self._columns, strict=True)
        ]
        for position, outcomes in found.items():
            worst = PENDING
            for name, deciding, column in criteria:
                column[position] = verdict = verdict_of(outcomes[name], deciding)
                worst = max(worst, verdict)
            self.verdicts[position] = worst


@lru_cache(maxsize=256)
def _tally_of(store: Store, run_key: int) -> _Tally:
    return _Tally()


def counts_of(store: Store, linked: EvalRun) -> list[Counts]:
    """Of the rows, and then of each criterion."""
    if linked.counts:
        return _decode_counts(linked.counts)
    return _current(store, linked.run).counts


def verdicts_of(store: Store, linked: EvalRun) -> bytes:
    """A byte for each row, up to the last that was begun."""
    if linked.counts and (kept := store.derived.find(linked.run, _VERDICTS)) is not None:
        return kept
    return bytes(_current(store, linked.run).verdicts)


def _current(store: Store, run: Run) -> _Tally:
    tally = _tally_of(store, run.key)
    is_going = run.is_active
    if is_going and time.monotonic() < tally.fresh_until:
        return tally
    # While it goes on, a poll need not wait for another that is bringing it up to date.
    if tally.lock.acquire(blocking=not is_going or not tally.counts):
        try:
            if is_going or run.finished_at is None:
                tally.update(store, run, fully=not is_going)
            elif tally.kept_for != run.finished_at:
                tally.update(store, run, fully=True)
                store.derived.keep(run, _VERDICTS, bytes(tally.verdicts))
                store.derived.keep(run, COUNTS, msgspec.json.encode(tally.counts))
                tally.kept_for = run.finished_at
        finally:
            tally.lock.release()
    return tally
