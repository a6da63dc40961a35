"""The form in which a table is made and kept: blocks of rows, without NumPy's slow import."""

import zlib
from array import array
from collections.abc import Iterable
from enum import IntEnum
from math import isnan, nan

from msgspec import Struct, msgpack

from gradewell._core.scores import PREDICTED, SPENDING, TRUTH, Outcome, Score
from gradewell._core.spec import TARGET, RunSpec

BLOCK_ROWS = 5000

Classes = list[tuple[str | None, str | None]]  # the true and the predicted label of each cell


class State(IntEnum):
    """Of a score or a step, from the least to the most worth a look."""

    ABSENT = 0
    SKIPPED = 1
    SCORED = 2  # with no pass line
    PASSED = 3
    FAILED = 4
    ERROR = 5

    @classmethod
    def of(cls, score: Score) -> "State":
        if score.value is None:
            return cls.ERROR if score.status == "error" else cls.SKIPPED
        if score.passed is None:
            return cls.SCORED
        return cls.PASSED if score.passed else cls.FAILED


class Block(Struct):
    """Consecutive rows, as the bytes of arrays with a cell for each row and repeat."""

    # By step and metric: the values, the deciding values if they differ, and the states.
    columns: dict[tuple[str, str], tuple[bytes, bytes, bytes]]
    steps: dict[str, bytes]
    seconds: bytes
    first_text_seconds: bytes = b""  # empty if no reply was streamed
    classes: dict[tuple[str, str], Classes] = {}


def block_starts(spec: RunSpec) -> range:
    return range(0, spec.data.rows, BLOCK_ROWS)


def name_of(start: int) -> str:
    """Under which a block is kept."""
    return f"table/{start}"


def unpacked(packed: bytes) -> Block:
    return msgpack.decode(zlib.decompress(packed, bufsize=8 * len(packed)), type=Block)


def amounts_spent(blocks: Iterable[Block]) -> dict[str, list[float | None]]:
    """Each figure of the target's that is known of any answer, with its value in every cell."""
    found: dict[str, list[float | None]] = {}
    for block in blocks:
        packed = {m.name: block.columns.get((TARGET, m.name), [b""])[0] for m in SPENDING}
        for name, cells in {**packed, "first_text_seconds": block.first_text_seconds}.items():
            values = array("d", cells) or [nan] * len(block.steps[TARGET])
            found.setdefault(name, []).extend(None if isnan(each) else each for each in values)
    return {name: cells for name, cells in found.items() if cells.count(None) < len(cells)}


class BlockMaker:
    """Takes the outcomes of one block's rows, in any order."""

    def __init__(self, spec: RunSpec, start: int, begun: Block | None = None) -> None:
        self.rows = range(start, min(start + BLOCK_ROWS, spec.data.rows))
        self._repeats = spec.repeats
        self._size = len(self.rows) * spec.repeats
        self._steps = {step.name: bytearray(self._size) for step in spec.steps}
        self._columns: dict[tuple[str, str], tuple[array[float], array[float], bytearray]] = {}
        self._classes: dict[tuple[str, str], Classes] = {
            (step.name, metric.name): [(None, None)] * self._size
            for step in spec.evaluators
            for metric in step.metrics
            if metric.kind == "class"
        }
        self._seconds = self._no_values()
        self._first_text: array[float] | None = None
        if begun:
            self._go_on_from(begun)

    def _go_on_from(self, block: Block) -> None:
        for key, (plain, worst, states) in block.columns.items():
            self._columns[key] = array("d", plain), array("d", worst or plain), bytearray(states)
        self._steps = {name: bytearray(states) for name, states in block.steps.items()}
        self._classes = block.classes
        self._seconds = array("d", block.seconds)
        self._first_text = array("d", block.first_text_seconds) or None

    def _no_values(self) -> "array[float]":
        return array("d", [nan]) * self._size

    def add(self, position: int, repeats: list[dict[str, Outcome]]) -> None:
        for cell, outcomes in enumerate(repeats, (position - self.rows.start) * self._repeats):
            for step, outcome in outcomes.items():
                if self._steps[step][cell]:  # a retry has replaced it
                    self._clear(step, cell)
                self._steps[step][cell] = State.ERROR if outcome.reported_failure else State.SCORED
                if step == TARGET and outcome.seconds is not None and not outcome.failure:
                    self._add_times(cell, outcome.seconds, outcome.first_text_seconds)
                for score in outcome.spending if step == TARGET else outcome.scores:
                    key = step, score.metric
                    if key not in self._columns:
                        nothing = self._no_values(), self._no_values(), bytearray(self._size)
                        self._columns[key] = nothing
                    values, deciding, states = self._columns[key]
                    states[cell] = State.of(score)
                    if score.value is not None:
                        values[cell], deciding[cell] = score.value, score.deciding_value or 0
                    if key in self._classes:
                        self._classes[key][cell] = _labels(score)

    def _add_times(self, cell: int, seconds: float, first_text: float | None) -> None:
        self._seconds[cell] = seconds
        if first_text is not None:
            self._first_text = self._first_text or self._no_values()
            self._first_text[cell] = first_text

    def _clear(self, step: str, cell: int) -> None:
        for (owner, _), (values, deciding, states) in self._columns.items():
            if owner == step:
                values[cell], deciding[cell], states[cell] = nan, nan, State.ABSENT

    def block(self) -> Block:
        columns = {}
        for key, (values, deciding, states) in self._columns.items():
            plain, worst = values.tobytes(), deciding.tobytes()
            columns[key] = (plain, b"" if worst == plain else worst, bytes(states))
        steps = {name: bytes(states) for name, states in self._steps.items()}
        times = self._seconds.tobytes(), bytes(self._first_text or b"")
        return Block(columns, steps, *times, self._classes)

    def packed(self) -> bytes:
        return zlib.compress(msgpack.encode(self.block()), 1)


def _labels(score: Score) -> tuple[str | None, str | None]:
    truth, predicted = map((score.details or {}).get, (TRUTH, PREDICTED))
    if score.value is None or truth is None:
        return None, None
    return str(truth), None if predicted is None else str(predicted)
