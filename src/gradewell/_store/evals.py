"""The Evals API's evals: what rows must look like, and the criteria that they are held to."""

import secrets
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from gradewell._core.errors import NotFoundError
from gradewell._core.values import Fields, as_text
from gradewell._store.database import Database
from gradewell._store.schema import eval_runs, evals


class Cursor(NamedTuple):
    """Which part of a list is wanted."""

    after: str | None
    size: int
    descending: bool

    def applied(self, query: sa.Select[Any], column: Any, start: Any) -> sa.Select[Any]:
        """The query in the column's order, from just past `start`, if there is one."""
        if start is not None:
            query = query.where(column < start if self.descending else column > start)
        return query.order_by(column.desc() if self.descending else column).limit(self.size)


def ordered_id(prefix: str) -> str:
    """Ids sort by age, so one still works as a cursor after what it names is deleted."""
    return f"{prefix}{time.time_ns():016x}{secrets.token_hex(4)}"


@dataclass(frozen=True)
class Eval:
    id: str
    name: str
    tags: dict[str, str]
    config: Fields
    criteria: list[Fields]
    created_at: float
    updated_at: float


class Evals:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(
        self, name: str, tags: dict[str, str], config: Fields, criteria: list[Fields]
    ) -> Eval:
        now = time.time()
        new = evals.insert().values(
            id=ordered_id("eval_"),
            name=name,
            tags=as_text(tags),
            config=as_text(config),
            criteria=as_text(criteria),
            created_at=now,
            updated_at=now,
        )
        with self._database.write() as connection:
            return _eval_of(connection.execute(new.returning(evals)).one())

    def find(self, eval_id: str) -> Eval:
        with self._database.read() as connection:
            record = connection.execute(_BY_ID, {"id": eval_id}).first()
        if record is None:
            raise no_eval(eval_id)
        return _eval_of(record)

    def page(self, cursor: Cursor, *, by_update: bool) -> list[Eval]:
        if by_update:
            start = self.find(cursor.after).updated_at if cursor.after else None
            query = cursor.applied(sa.select(evals), evals.c.updated_at, start)
        else:
            query = cursor.applied(sa.select(evals), evals.c.id, cursor.after)
        with self._database.read() as connection:
            return [_eval_of(record) for record in connection.execute(query).all()]

    def update(self, eval_id: str, name: str | None, tags: dict[str, str] | None) -> Eval:
        """What is None stays as it is."""
        given = {"name": name, "tags": None if tags is None else as_text(tags)}
        changes = {key: value for key, value in given.items() if value is not None}
        with self._database.write() as connection:
            this = evals.update().where(evals.c.id == eval_id)
            connection.execute(this.values(updated_at=time.time(), **changes))
        return self.find(eval_id)

    def delete(self, eval_id: str) -> None:
        """Any runs that it still has stay, as ordinary runs."""
        with self._database.write() as connection:
            connection.execute(eval_runs.delete().where(eval_runs.c.eval_id == eval_id))
            connection.execute(evals.delete().where(evals.c.id == eval_id))


_BY_ID = sa.select(evals).where(evals.c.id == sa.bindparam("id"))


def no_eval(eval_id: str) -> NotFoundError:
    return NotFoundError(f'There is no eval "{eval_id}".')


def _eval_of(record: sa.Row[Any]) -> Eval:
    tags, config, criteria = map(msgspec.json.decode, (record.tags, record.config, record.criteria))
    return Eval(
        record.id, record.name, tags, config, criteria, record.created_at, record.updated_at
    )
