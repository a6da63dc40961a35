"""How a run's score table is made and kept: in blocks of rows, and without NumPy's slow import."""

import zlib
from array import array
from collections.abc import Iterable, Iterator
from enum import IntEnum
from math import nan

import msgspec

from gradewell._core.scores import Score
from gradewell._core.spec import TARGET
from gradewell._store import Store
from gradewell._store.results import StoredRow
from gradewell._store.runs import Run

_BLOCK_ROWS = 5000
_LEAST_KEPT = 200  # a smaller run is as quick to read again


class State(IntEnum):
    """From the least to the most worth a look."""

    ABSENT = 0
    SKIPPED = 1
    SCORED = 2  # with no pass line
    PASSED = 3
    FAILED = 4
    ERROR = 5


class Block(msgspec.Struct):
    """Consecutive rows, as the bytes of arrays."""

    columns: dict[tuple[str, str], tuple[bytes, bytes, bytes]]
    steps: dict[str, bytes]
    seconds: bytes


def block_starts(run: Run) -> range:
    return range(0, run.spec.data.rows, _BLOCK_ROWS)


def blocks_of(store: Store, run: Run) -> list[Block]:
    blocks = []
    for start in block_starts(run):
        if kept := store.derived.find(run, f"scores/{start}"):
            blocks.append(msgspec.msgpack.decode(zlib.decompress(kept), type=Block))
            continue
        maker = BlockMaker(run, start)
        for row in store.results.rows(run, start, start + _BLOCK_ROWS):
            maker.add(row)
        blocks.append(_finish(store, run, maker))
    return blocks


def keeping_scores(store: Store, run: Run, rows: Iterable[StoredRow]) -> Iterator[StoredRow]:
    """Passes all of a run's rows on, and keeps their blocks on the way, in flat memory."""
    if not _is_kept(run):
        yield from rows
        return
    maker = BlockMaker(run, 0)
    for row in rows:
        if row.position == maker.start + _BLOCK_ROWS:
            _finish(store, run, maker)
            maker = BlockMaker(run, row.position)
        maker.add(row)
        yield row
    _finish(store, run, maker)


def _is_kept(run: Run) -> bool:
    return run.settled_at is not None and run.spec.size >= _LEAST_KEPT


def _finish(store: Store, run: Run, maker: "BlockMaker") -> Block:
    block = maker.block()
    if _is_kept(run):
        packed = zlib.compress(msgspec.msgpack.encode(block), 1)
        store.derived.keep(run, f"scores/{maker.start}", packed)
    return block


class BlockMaker:
    def __init__(self, run: Run, start: int) -> None:
        self.start = start
        self._repeats = run.spec.repeats
        self._size = min(_BLOCK_ROWS, run.spec.data.rows - start) * self._repeats
        self.steps = {step.name: bytearray(self._size) for step in run.spec.steps}
        self._columns: dict[tuple[str, str], tuple[array[float], array[float], bytearray]] = {}
        self._seconds = self._no_values()

    def _no_values(self) -> "array[float]":
        return array("d", [nan]) * self._size

    def add(self, row: StoredRow) -> None:
        first = (row.position - self.start) * self._repeats
        for cell, outcomes in enumerate(row.outcomes, first):
            for step, outcome in outcomes.items():
                self.steps[step][cell] = State.ERROR if outcome.first_failure else State.SCORED
                if step == TARGET and outcome.seconds is not None and not outcome.failure:
                    self._seconds[cell] = outcome.seconds
                for score in outcome.scores:
                    key = step, score.metric
                    if key not in self._columns:
                        nothing = self._no_values(), self._no_values(), bytearray(self._size)
                        self._columns[key] = nothing
                    values, deciding, states = self._columns[key]
                    states[cell] = _state_of(score)
                    if score.value is not None:
                        values[cell], deciding[cell] = score.value, score.deciding_value or 0

    def forget(self, position: int) -> None:
        """So that the row can be added again."""
        first = (position - self.start) * self._repeats
        for cell in range(first, first + self._repeats):
            self._seconds[cell] = nan
            for states in self.steps.values():
                states[cell] = State.ABSENT
            for values, deciding, states in self._columns.values():
                values[cell], deciding[cell], states[cell] = nan, nan, State.ABSENT

    def block(self) -> Block:
        columns = {}
        for key, (values, deciding, states) in self._columns.items():
            plain, worst = values.tobytes(), deciding.tobytes()
            columns[key] = (plain, b"" if worst == plain else worst, bytes(states))
        steps = {name: bytes(states) for name, states in self.steps.items()}
        return Block(columns, steps, self._seconds.tobytes())


def _state_of(score: Score) -> State:
    if score.value is None:
        return State.ERROR if score.status == "error" else State.SKIPPED
    if score.passed is None:
        return State.SCORED
    return State.PASSED if score.passed else State.FAILED
