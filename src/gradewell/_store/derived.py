"""What was worked out from a finished run, kept so that it is worked out only once."""

import contextlib
from collections.abc import Callable

import sqlalchemy as sa

from gradewell._store.database import Database, StoreError
from gradewell._store.runs import Run
from gradewell._store.schema import derived, runs


class Derived:
    """A cache: all of it can be made again. None of it outlives a resume of its run."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def keep(self, run: Run, name: str, content: bytes) -> None:
        """Does nothing if the run has not ended, or has gone on since it was read."""
        if run.finished_at is None:
            return
        unchanged = (runs.c.key == run.key) & (runs.c.finished_at == run.finished_at)
        with contextlib.suppress(StoreError), self._database.write() as connection:
            if connection.scalar(sa.select(sa.exists().where(unchanged))):
                row = (run.key, name, run.finished_at, content)
                self._database.upsert(connection, derived, [row])

    def kept(self, run: Run, name: str, make: Callable[[], bytes]) -> bytes:
        """What is kept under the name, made now if nothing is."""
        if (content := self.find(run, name)) is None:
            self.keep(run, name, content := make())
        return content

    def find(self, run: Run, name: str) -> bytes | None:
        query = sa.select(derived.c.content).where(
            derived.c.run_key == run.key,
            derived.c.name == name,
            derived.c.made_for == run.finished_at,
        )
        with self._database.read() as connection:
            content: bytes | None = connection.scalar(query)
        return content
