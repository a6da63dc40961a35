"""What each step gave for each row."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from gradewell._core.scores import Outcome
from gradewell._core.values import Fields
from gradewell._store.database import Database
from gradewell._store.datasets import Datasets
from gradewell._store.replies import StoredReply
from gradewell._store.runs import Owner, Run, Runs
from gradewell._store.schema import replies, results

_PAGE_SIZE = 1000
_ROWS_PER_LOOK_UP = 200
_WORDED = ('"reason"', '"output"', '"failure"')
_LAST = sa.select(sa.func.max(results.c.position)).where(results.c.run_key == sa.bindparam("key"))

_decode_outcome = msgspec.json.Decoder(Outcome).decode


class StepResult(NamedTuple):
    position: int
    repeat: int
    step: str
    outcome: str  # as JSON


class StoredRow(NamedTuple):
    position: int
    line: str  # its fields as JSON, decoded only by those who need them
    outcomes: list[dict[str, Outcome]]  # for each repeat, by step

    @property
    def fields(self) -> Fields:
        return msgspec.json.decode(self.line)  # type: ignore[no-any-return]


class Results:
    def __init__(self, database: Database, datasets: Datasets, runs: Runs) -> None:
        self._database = database
        self._datasets = datasets
        self._runs = runs

    def save(
        self,
        run: Run,
        owner: Owner,
        batch: Sequence[StepResult],
        new_replies: Sequence[StoredReply] = (),
        usage: str | None = None,
    ) -> None:
        """Results, the replies behind them and what the run has spent, in one transaction."""
        with self._database.write(alone=False) as connection:
            self._runs.renew(connection, run, owner, usage=usage)
            self._database.upsert(connection, results, [(run.key, *result) for result in batch])
            self._database.upsert(connection, replies, sorted(new_replies))  # or two may deadlock

    def page(
        self, run: Run, start: int, size: int = _PAGE_SIZE, *, only_worded: bool = False
    ) -> list[StoredRow]:
        """Some rows from a position on, with what is stored for them; none past the last row.

        `only_worded` leaves out the outcomes that hold nothing but numbers.
        """
        size = max(1, size // run.spec.repeats)
        lines = dict(enumerate(self._datasets.lines(run.dataset_key, start, start + size), start))
        wanted: sa.ColumnElement[bool] = results.c.position.between(start, start + len(lines) - 1)
        if only_worded:
            wanted &= sa.or_(*(results.c.outcome.contains(key) for key in _WORDED))
        return self._joined(run, lines, wanted)

    def at(self, run: Run, positions: Sequence[int]) -> Iterator[StoredRow]:
        """Rows from anywhere, in the order given and in flat memory."""
        size = max(1, _ROWS_PER_LOOK_UP // run.spec.repeats)
        for start in range(0, len(positions), size):
            some = list(positions[start : start + size])
            if some == list(range(some[0], some[0] + len(some))):  # a long list is slow to bind
                yield from self.rows(run, some[0], some[-1] + 1)
            else:
                lines = self._datasets.lines_at(run.dataset_key, some)
                yield from self._joined(run, lines, results.c.position.in_(lines))

    def rows(
        self, run: Run, start: int = 0, stop: int | None = None, *, only_worded: bool = False
    ) -> Iterator[StoredRow]:
        """In order, in flat memory."""
        stop = run.spec.data.rows if stop is None else min(stop, run.spec.data.rows)
        while start < stop:
            size = min(_PAGE_SIZE, (stop - start) * run.spec.repeats)
            if not (page := self.page(run, start, size, only_worded=only_worded)):
                return
            yield from page
            start += len(page)

    def row(self, run: Run, position: int) -> StoredRow:
        return self.page(run, position, size=1)[0]

    def reach(self, run: Run) -> int:
        """The position after the last row for which anything is stored."""
        with self._database.read() as connection:
            last: int | None = connection.scalar(_LAST, {"key": run.key})
        return 0 if last is None else last + 1

    def _joined(
        self, run: Run, lines: dict[int, str], wanted: sa.ColumnElement[bool]
    ) -> list[StoredRow]:
        rows = {
            position: StoredRow(position, line, [{} for _ in range(run.spec.repeats)])
            for position, line in lines.items()
        }
        query = sa.select(results.c.position, results.c.repeat, results.c.step, results.c.outcome)
        query = query.where(results.c.run_key == run.key, wanted)
        with self._database.read() as connection:
            for position, repeat, step, outcome in connection.execute(query).all():
                rows[position].outcomes[repeat][step] = _decode_outcome(outcome)
        return list(rows.values())
