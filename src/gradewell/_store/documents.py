"""What judges found of runs: audits and themes. It was paid for, so it lasts as its run does."""

import time

import sqlalchemy as sa

from gradewell._store.database import Database, Repository
from gradewell._store.runs import Run
from gradewell._store.schema import library, runs


class Documents(Repository):
    """Those of one kind. Each is numbered in the library's table, under its run's id."""

    def __init__(self, database: Database, kind: str) -> None:
        super().__init__(database)
        self._kind = kind

    def add(self, run: Run, content: str) -> None:
        with self._database.write() as connection:
            if connection.scalar(sa.select(sa.exists().where(runs.c.key == run.key))):
                last = sa.select(sa.func.max(library.c.number)).where(self._is_of(run))
                number = (connection.scalar(last) or 0) + 1
                new = {"kind": self._kind, "name": run.id, "number": number, "content": content}
                connection.execute(library.insert().values(**new, created_at=time.time()))

    def of(self, run: Run) -> list[str]:
        """As JSON, the newest first."""
        query = sa.select(library.c.content).where(self._is_of(run))
        return [
            each.content for each in self._database.rows(query.order_by(library.c.number.desc()))
        ]

    def _is_of(self, run: Run) -> sa.ColumnElement[bool]:
        return (library.c.kind == self._kind) & (library.c.name == run.id)
