"""The audits of runs' judges. They were paid for, so they last as long as their run."""

import time

import sqlalchemy as sa

from gradewell._store.database import Repository
from gradewell._store.runs import Run, audits_of
from gradewell._store.schema import AUDIT, library, runs


class Audits(Repository):
    """Each is a numbered document in the library's table, under its run's id."""

    def add(self, run: Run, content: str) -> None:
        with self._database.write() as connection:
            if connection.scalar(sa.select(sa.exists().where(runs.c.key == run.key))):
                last = sa.select(sa.func.max(library.c.number)).where(audits_of(run))
                number = (connection.scalar(last) or 0) + 1
                new = {"kind": AUDIT, "name": run.id, "number": number, "content": content}
                connection.execute(library.insert().values(**new, created_at=time.time()))

    def of(self, run: Run) -> list[str]:
        """As JSON, the newest first."""
        query = sa.select(library.c.content).where(audits_of(run)).order_by(library.c.number.desc())
        return [record.content for record in self._database.rows(query)]
