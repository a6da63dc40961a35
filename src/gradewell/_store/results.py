"""What each step gave for each row."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from gradewell._core.batching import batches
from gradewell._core.scores import Outcome
from gradewell._core.secrets import hidden, may_hold_secret
from gradewell._core.values import Fields, compact_json
from gradewell._store.caches import StoredReply
from gradewell._store.database import Database
from gradewell._store.datasets import Datasets
from gradewell._store.positions import PAGE_SIZE, AtPositions, ByteLength, in_pages
from gradewell._store.runs import Owner, Run, Runs
from gradewell._store.schema import replies, results

_RESULTS_PER_TRANSACTION = 2000

_KEY, _POSITION, _OUTCOME = results.c["run_key", "position", "outcome"]
_LAST = sa.select(sa.func.max(_POSITION)).where(sa.bindparam("key") == _KEY)
_OUTCOMES = AtPositions(sa.select(*results.c["position", "repeat", "step", "outcome"]), _KEY)
_BY_ROW = sa.select(_POSITION).group_by(_POSITION)
_COUNTS = AtPositions(_BY_ROW.add_columns(sa.func.count()), _KEY)
_SIZES = AtPositions(_BY_ROW.add_columns(sa.func.sum(ByteLength(_OUTCOME))), _KEY)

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


def _without_secrets(outcome: str) -> str:
    return compact_json(hidden(_decode_outcome(outcome))) if may_hold_secret(outcome) else outcome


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
        **changes: object,
    ) -> None:
        """Results, the replies behind them and what they change of the run, in one transaction."""
        if may_hold_secret("".join(result.outcome for result in batch)):
            batch = [each._replace(outcome=_without_secrets(each.outcome)) for each in batch]
        with self._database.write(alone=False) as connection:
            self._runs.renew(connection, run, owner, usage=usage, **changes)
            self._database.upsert(connection, results, [(run.key, *result) for result in batch])
            self._database.upsert(connection, replies, sorted(new_replies))  # or two may deadlock

    def save_all(
        self, run: Run, owner: Owner, every: Iterable[StepResult], usage: str | None = None
    ) -> None:
        """Any number of results, in several transactions."""
        for batch in batches(every, lambda each: len(each.outcome), _RESULTS_PER_TRANSACTION):
            self.save(run, owner, batch, usage=usage)

    def page(self, run: Run, start: int, size: int = PAGE_SIZE) -> list[StoredRow]:
        """Some rows from a position on, with what is stored for them; none past the last row."""
        return next(self.pages(run, range(start, start + max(1, size // run.spec.repeats))), [])

    def rows(self, run: Run, positions: Sequence[int] | None = None) -> Iterator[StoredRow]:
        """Some rows in the order given, or else all, in flat memory."""
        for page in self.pages(run, positions):
            yield from page

    def pages(self, run: Run, positions: Sequence[int] | None = None) -> Iterator[list[StoredRow]]:
        """The same rows in batches. Their data and their outcomes both count towards one."""
        positions = range(run.spec.data.rows) if positions is None else positions
        for some in in_pages(positions, max(1, PAGE_SIZE // run.spec.repeats)):
            sizes = self._datasets.sizes_at(run.dataset_key, some)
            for position, size in _SIZES.read(self._database, run.key, some):
                sizes[position] = sizes.get(position, 0) + size
            for page in batches(filter(sizes.__contains__, some), sizes.__getitem__):
                lines = self._datasets.lines_at(run.dataset_key, page)
                outcomes = self._outcomes_at(run, page)
                yield [StoredRow(at, lines[at], outcomes[at]) for at in page if at in lines]

    def outcomes(
        self, run: Run, positions: Sequence[int]
    ) -> Iterator[tuple[int, list[dict[str, Outcome]]]]:
        """Some rows' positions and outcomes, without their data."""
        for some in in_pages(positions):
            sizes = dict.fromkeys(some, 0) | dict(_SIZES.read(self._database, run.key, some))
            for page in batches(sizes, sizes.__getitem__):
                yield from self._outcomes_at(run, page).items()

    def counts(self, run: Run, positions: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Those of some rows that have any outcome, each with how many."""
        for some in in_pages(positions):
            yield from _COUNTS.read(self._database, run.key, some)

    def count_done(self, run: Run) -> int:
        """What the run's `rows_done` should be."""
        cells = sa.select(_POSITION).where(results.c.run_key == run.key)
        cells = cells.group_by(_POSITION, results.c.repeat)
        whole = cells.having(sa.func.count() == len(run.spec.steps)).subquery()
        return int(self._database.scalar(sa.select(sa.func.count()).select_from(whole)))

    def recount(self, run: Run, owner: Owner) -> int:
        """Count `rows_done` afresh, and store it."""
        if (done := self.count_done(run)) != run.rows_done:
            with self._database.write(alone=False) as connection:
                self._runs.renew(connection, run, owner, rows_done=done)
        return done

    def reach(self, run: Run) -> int:
        """The position after the last row for which anything is stored."""
        with self._database.read() as connection:
            last: int | None = connection.scalar(_LAST, {"key": run.key})
        return 0 if last is None else last + 1

    def _outcomes_at(self, run: Run, positions: list[int]) -> dict[int, list[dict[str, Outcome]]]:
        found: dict[int, list[dict[str, Outcome]]] = {
            position: [{} for _ in range(run.spec.repeats)] for position in positions
        }
        for position, repeat, step, outcome in _OUTCOMES.read(self._database, run.key, positions):
            found[position][repeat][step] = _decode_outcome(outcome)
        return found
