"""A run's first rows, added up by the process that runs it, so that readers need only the rest.

Rows are taken in order, so going on from a checkpoint gives the very figures of a full reading.
"""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from gradewell._core.spec import RunSpec
from gradewell._reports.summary import RunTally
from gradewell._reports.table import blocks
from gradewell._store import Store
from gradewell._store.results import StoredRow
from gradewell._store.runs import Owner, Run

_NAME = "checkpoint"  # it needs a new name whenever a tally's fields change
_LEAST_NEW_ROWS = 500
_BYTES_A_NEW_ROW = 200  # a tally grows with its clusters, and a large one is kept less often


class Checkpoint(Struct, frozen=True):
    """The table's full blocks before `rows` are kept under their own names."""

    attempt: str = ""
    rows: int = 0
    packed_tally: bytes = b""
    open_block: bytes = b""  # the one that the next row belongs in, if it is begun

    @classmethod
    def of(cls, store: Store, run: Run) -> "Checkpoint":
        kept = store.derived.find(run, _NAME)
        return msgspec.msgpack.decode(kept, type=cls) if kept else cls()

    def tally(self, spec: RunSpec) -> RunTally:
        return RunTally.unpacked(self.packed_tally) if self.rows else RunTally.of(spec)

    def open_starts(self, spec: RunSpec) -> range:
        """Of the blocks that are not full yet."""
        starts = blocks.block_starts(spec)
        return starts[len(starts) if self.rows == spec.data.rows else self.rows // starts.step :]

    def maker(self, spec: RunSpec, start: int) -> blocks.BlockMaker:
        is_begun = start < self.rows
        return blocks.BlockMaker(
            spec, start, blocks.unpacked(self.open_block) if is_begun else None
        )


def rows_to_add(store: Store, run: Run, positions: Sequence[int]) -> Iterator[StoredRow]:
    """With their data only if a tally needs that, for the clusters."""
    if run.spec.cluster_by:
        return store.results.rows(run, positions)
    return (StoredRow(at, "{}", each) for at, each in store.results.outcomes(run, positions))


class CheckpointKeeper:
    """Follows one attempt at a run."""

    def __init__(self, store: Store, run: Run, owner: Owner) -> None:
        self._store = store
        self._run = run
        self._owner = owner
        self._tally = RunTally.of(run.spec)
        self._maker: blocks.BlockMaker | None = None
        self._rows = 0
        self._due = 0  # the rows from which on the tally is worth keeping again

    def __call__(self, settled: int) -> bool:
        spec = self._run.spec
        if settled - self._rows < _LEAST_NEW_ROWS:
            return False
        maker = self._maker = self._maker or blocks.BlockMaker(spec, self._rows)
        new = range(self._rows, min(settled, maker.rows.stop))
        for row in rows_to_add(self._store, self._run, new):
            maker.add(row.position, row.outcomes)
            self._tally.add(row)
        self._rows, kept = new.stop, {}
        if self._rows == maker.rows.stop:
            kept[blocks.name_of(maker.rows.start)], self._maker = maker.packed(), None
        if self._rows >= self._due:
            tally, begun = self._tally.packed(), maker.packed() if self._maker else b""
            checkpoint = Checkpoint(self._owner.token, self._rows, tally, begun)
            kept[_NAME] = msgspec.msgpack.encode(checkpoint)
            self._due = self._rows + len(tally) // _BYTES_A_NEW_ROW
        self._store.derived.keep_for_attempt(self._run, self._owner, kept)
        return self._rows < settled
