"""What ties an ordinary run to its eval."""

import time
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from gradewell._core.errors import NotFoundError
from gradewell._core.values import Fields, as_text
from gradewell._store.database import Database
from gradewell._store.evals import Cursor, no_eval
from gradewell._store.runs import EVAL_RUN_PREFIX, Run, run_of
from gradewell._store.schema import derived, eval_runs, evals, runs

COUNTS = "evals/counts"  # its name in `Derived`; it is read along with the run, to save a query

# Polls repeat these, and building a query costs more than running it.
_ITS_COUNTS = sa.and_(
    derived.c.run_key == runs.c.key,
    derived.c.name == COUNTS,
    derived.c.made_for == runs.c.finished_at,
)
_LINKED = (
    sa.select(runs, *eval_runs.c["eval_id", "data_source"], derived.c.content.label("counts"))
    .join_from(eval_runs, runs, runs.c.key == eval_runs.c.run_key)
    .outerjoin(derived, _ITS_COUNTS)
    .where(eval_runs.c.eval_id == sa.bindparam("eval_id"))
)
_ONE = _LINKED.where(runs.c.id == sa.bindparam("run_id"))


class EvalRun(NamedTuple):
    run: Run
    eval_id: str
    data_source: str  # as JSON
    counts: bytes | None  # as JSON, if they were kept since the run last ended

    @property
    def id(self) -> str:
        return EVAL_RUN_PREFIX + self.run.id


class EvalRuns:
    def __init__(self, database: Database) -> None:
        self._database = database

    def link(self, eval_id: str, run: Run, data_source: Fields) -> EvalRun:
        linked = EvalRun(run, eval_id, as_text(data_source), None)
        new = eval_runs.insert().values(
            run_key=run.key, run_id=run.id, eval_id=eval_id, data_source=linked.data_source
        )
        with self._database.write() as connection:
            if not connection.scalar(sa.select(evals.c.id).where(evals.c.id == eval_id)):
                raise no_eval(eval_id)
            connection.execute(new)
        return linked

    def find(self, eval_id: str, run_id: str) -> EvalRun:
        bare = run_id.removeprefix(EVAL_RUN_PREFIX).replace("\0", "\ufffd")
        with self._database.read() as connection:
            record = connection.execute(_ONE, {"eval_id": eval_id, "run_id": bare}).first()
        if record is None:
            raise _no_run(eval_id, run_id)
        return _linked(record)

    def each(self, eval_id: str, cursor: Cursor) -> Iterator[EvalRun]:
        """All from the cursor on, read `cursor.size` at a time."""
        start = self._key_of(eval_id, cursor.after) if cursor.after else None
        while True:
            query = cursor.applied(_LINKED, eval_runs.c.run_key, start)
            with self._database.read() as connection:
                records = connection.execute(query, {"eval_id": eval_id}).all()
            yield from map(_linked, records)
            if len(records) < cursor.size:
                return
            start = records[-1].key

    def _key_of(self, eval_id: str, run_id: str) -> int:
        query = sa.select(eval_runs.c.run_key).where(
            eval_runs.c.eval_id == eval_id,
            eval_runs.c.run_id == run_id.removeprefix(EVAL_RUN_PREFIX),
        )
        with self._database.read() as connection:
            key: int | None = connection.scalar(query)
        if key is None:
            raise _no_run(eval_id, run_id)
        return key


def _linked(record: sa.Row[Any]) -> EvalRun:
    return _decoded(record, int(time.monotonic()))


@lru_cache(maxsize=64)
def _decoded(record: sa.Row[Any], second: int) -> EvalRun:
    """Polls mostly find a record unchanged. Whether its worker is alive is asked each second."""
    return EvalRun(run_of(record), record.eval_id, record.data_source, record.counts)


def _no_run(eval_id: str, run_id: str) -> NotFoundError:
    return NotFoundError(f'There is no run "{run_id}" of the eval "{eval_id}".')
