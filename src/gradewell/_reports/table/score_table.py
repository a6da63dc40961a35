"""A run's scores as columns of numbers, so that a page can sort and count 100,000 rows at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import nan

import numpy as np
from numpy.typing import NDArray

from gradewell._reports.table.live_blocks import live_blocks
from gradewell._reports.table.score_blocks import Block, blocks_of
from gradewell._store import Store
from gradewell._store.runs import Run

Values = NDArray[np.float64]  # NaN where there is none
States = NDArray[np.uint8]  # of score_blocks.State


@dataclass(frozen=True)
class Column:
    """One metric. Each array has a line for each row, with a cell for each repeat."""

    values: Values
    deciding: Values  # what a defect line is held against: of a conversation, its worst turn
    states: States

    @cached_property
    def means(self) -> Values:
        return mean_over_repeats(self.values)


@dataclass(frozen=True)
class ScoreTable:
    shape: tuple[int, int]  # rows, repeats
    columns: dict[tuple[str, str], Column]  # by step and metric
    steps: dict[str, States]  # ABSENT until it has run, then SCORED or ERROR
    seconds: Values  # of the target's calls that gave an answer

    def column(self, step: str, metric: str) -> Column:
        nothing = np.full(self.shape, nan)
        return self.columns.get((step, metric)) or Column(
            nothing, nothing, np.zeros(self.shape, np.uint8)
        )


def mean_over_repeats(values: Values) -> Values:
    """For each row, the mean of those of its repeats that have a value."""
    if values.shape[1] == 1:
        return values[:, 0]
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    return np.asarray(np.nansum(values, axis=1) / np.where(counts, counts, nan))


def score_table(store: Store, run: Run) -> ScoreTable:
    blocks = live_blocks(store, run) if run.is_active else blocks_of(store, run)
    shape = run.spec.data.rows, run.spec.repeats

    def values(parts: Iterable[bytes]) -> Values:
        return np.frombuffer(b"".join(parts), np.float64).reshape(shape)

    def states(parts: Iterable[bytes]) -> States:
        return np.frombuffer(b"".join(parts), np.uint8).reshape(shape)

    def absent(block: Block) -> tuple[bytes, bytes, bytes]:
        cells = len(block.seconds) // 8
        return np.full(cells, nan).tobytes(), b"", bytes(cells)

    columns = {}
    for key in dict.fromkeys(key for block in blocks for key in block.columns):
        parts = [block.columns.get(key) or absent(block) for block in blocks]
        columns[key] = Column(
            values(plain for plain, _, _ in parts),
            values(worst or plain for plain, worst, _ in parts),
            states(each for _, _, each in parts),
        )
    steps = {name: states(block.steps[name] for block in blocks) for name in blocks[0].steps}
    return ScoreTable(shape, columns, steps, values(block.seconds for block in blocks))
