"""What each step gave for each row."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from gradewell._core.scores import Outcome
from gradewell._core.secrets import hidden, may_hold_secret
from gradewell._core.values import Fields, compact_json
from gradewell._store.caches import StoredReply
from gradewell._store.database import Database
from gradewell._store.datasets import Datasets
from gradewell._store.runs import Owner, Run, Runs
from gradewell._store.schema import replies, results

_PAGE_SIZE = 1000
_ROWS_PER_LOOK_UP = 200

# Polls repeat these, and building a query costs more than running it.
_OF_RUN = results.c.run_key == sa.bindparam("key")
_LISTED = results.c.position.in_(sa.bindparam("positions"))
_WITHIN = results.c.position.between(sa.bindparam("first"), sa.bindparam("last"))
_LAST = sa.select(sa.func.max(results.c.position)).where(_OF_RUN)
_OUTCOMES = sa.select(*results.c["position", "repeat", "step", "outcome"]).where(_OF_RUN)
_COUNTS = sa.select(results.c.position, sa.func.count()).where(_OF_RUN).group_by(results.c.position)
_OUTCOMES_AT = _OUTCOMES.where(_LISTED), _OUTCOMES.where(_WITHIN)
_COUNTS_AT = _COUNTS.where(_LISTED), _COUNTS.where(_WITHIN)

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
    ) -> None:
        """Results, the replies behind them and what the run has spent, in one transaction."""
        if may_hold_secret("".join(result.outcome for result in batch)):
            batch = [each._replace(outcome=_without_secrets(each.outcome)) for each in batch]
        with self._database.write(alone=False) as connection:
            self._runs.renew(connection, run, owner, usage=usage)
            self._database.upsert(connection, results, [(run.key, *result) for result in batch])
            self._database.upsert(connection, replies, sorted(new_replies))  # or two may deadlock

    def page(self, run: Run, start: int, size: int = _PAGE_SIZE) -> list[StoredRow]:
        """Some rows from a position on, with what is stored for them; none past the last row."""
        size = max(1, size // run.spec.repeats)
        lines = self._datasets.lines(run.dataset_key, start, start + size)
        return self._joined(run, dict(enumerate(lines, start)))

    def rows(self, run: Run, positions: Sequence[int] | None = None) -> Iterator[StoredRow]:
        """Some rows in the order given, or else all, in flat memory."""
        positions = range(run.spec.data.rows) if positions is None else positions
        done = 0
        while some := positions[done : done + max(1, _PAGE_SIZE // run.spec.repeats)]:
            if list(some) == list(range(some[0], some[0] + len(some))):
                page = self.page(run, some[0], len(some) * run.spec.repeats)
                done += len(page) or len(some)
            else:
                some = some[:_ROWS_PER_LOOK_UP]
                page = self._joined(run, self._datasets.lines_at(run.dataset_key, some))
                done += len(some)
            yield from page

    def outcomes(
        self, run: Run, positions: Sequence[int]
    ) -> Iterator[tuple[int, list[dict[str, Outcome]]]]:
        """Some rows' positions and outcomes, without their data."""
        for start in range(0, len(positions), _PAGE_SIZE):
            found: dict[int, list[dict[str, Outcome]]] = {
                position: [{} for _ in range(run.spec.repeats)]
                for position in positions[start : start + _PAGE_SIZE]
            }
            for position, repeat, step, outcome in self._at(run, list(found), _OUTCOMES_AT):
                found[position][repeat][step] = _decode_outcome(outcome)
            yield from found.items()

    def counts(self, run: Run, positions: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Those of some rows that have any outcome, each with how many."""
        for start in range(0, len(positions), _PAGE_SIZE):
            yield from self._at(run, positions[start : start + _PAGE_SIZE], _COUNTS_AT)

    def reach(self, run: Run) -> int:
        """The position after the last row for which anything is stored."""
        with self._database.read() as connection:
            last: int | None = connection.scalar(_LAST, {"key": run.key})
        return 0 if last is None else last + 1

    def _joined(self, run: Run, lines: dict[int, str]) -> list[StoredRow]:
        found = self.outcomes(run, list(lines))
        return [StoredRow(position, lines[position], repeats) for position, repeats in found]

    def _at(
        self, run: Run, positions: Sequence[int], queries: Sequence[sa.Executable]
    ) -> list[Any]:
        """A long list is slow to bind, so positions that lie close together are read as a range."""
        wanted = set(positions)
        first, last = min(wanted), max(wanted)
        values = {"key": run.key, "positions": positions, "first": first, "last": last}
        with self._database.read() as connection:
            records = connection.execute(queries[last - first < 2 * len(wanted)], values).all()
        is_dense = last - first + 1 == len(wanted)
        return [record for record in records if is_dense or record[0] in wanted]
