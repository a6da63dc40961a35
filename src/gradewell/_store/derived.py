"""What was worked out from a run at rest, kept so that it is worked out only once."""

import contextlib
from collections.abc import Callable

import sqlalchemy as sa

from gradewell._store.database import Database, StoreError
from gradewell._store.runs import Run
from gradewell._store.schema import derived, runs

_CONTENT = sa.select(derived.c.content).where(
    derived.c.run_key == sa.bindparam("key"),
    derived.c.name == sa.bindparam("name"),
    derived.c.made_for == sa.bindparam("settled_at"),
)


class Derived:
    """A cache: all of it can be made again. None of it outlives a resume of its run."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def keep(self, run: Run, name: str, content: bytes) -> None:
        """Does nothing if the run is under way, or has gone on since it was read."""
        if run.settled_at is None:
            return
        settled_at = sa.func.coalesce(runs.c.finished_at, runs.c.heartbeat_at)
        unchanged = (runs.c.key == run.key) & (settled_at == run.settled_at)
        with contextlib.suppress(StoreError), self._database.write() as connection:
            if connection.scalar(sa.select(sa.exists().where(unchanged))):
                row = (run.key, name, run.settled_at, content)
                self._database.upsert(connection, derived, [row])

    def kept(self, run: Run, name: str, make: Callable[[], bytes]) -> bytes:
        """What is kept under the name, made now if nothing is."""
        if (content := self.find(run, name)) is None:
            self.keep(run, name, content := make())
        return content

    def find(self, run: Run, name: str) -> bytes | None:
        if run.settled_at is None:
            return None
        wanted = {"key": run.key, "name": name, "settled_at": run.settled_at}
        with self._database.read() as connection:
            content: bytes | None = connection.scalar(_CONTENT, wanted)
        return content
