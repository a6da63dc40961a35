"""The store's caches: what was worked out from a run, and judges' replies."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from gradewell._store.database import Repository, StoreError, UnstorableError
from gradewell._store.runs import Owner, Run, Runs
from gradewell._store.schema import derived, replies, runs

_ATTEMPT = 0.0  # as `made_for`: it holds from while a run is under way until its next attempt

_CONTENT = sa.select(derived.c.content).where(
    derived.c.run_key == sa.bindparam("key"),
    derived.c.name == sa.bindparam("name"),
    (derived.c.made_for == sa.bindparam("settled_at")) | (derived.c.made_for == _ATTEMPT),
)
_REPLIES = sa.select(replies.c.key, replies.c.reply).where(replies.c.key.in_(sa.bindparam("keys")))


class Derived(Repository):
    """A cache: all of it can be made again. None of it outlives a resume of its run."""

    def keep(self, run: Run, name: str, content: bytes) -> None:
        """Keep content under a name, unless the run is under way or has gone on since."""
        if run.settled_at is None:
            return
        settled_at = sa.func.coalesce(runs.c.finished_at, runs.c.heartbeat_at)
        unchanged = (runs.c.key == run.key) & (settled_at == run.settled_at)
        with contextlib.suppress(StoreError, UnstorableError), self._database.write() as connection:
            if connection.scalar(sa.select(sa.exists().where(unchanged))):
                row = (run.key, name, run.settled_at, content)
                self._database.upsert(connection, derived, [row])

    def keep_for_attempt(self, run: Run, owner: Owner, contents: Mapping[str, bytes]) -> None:
        """Keep what was made of rows that the owner of a run is done with."""
        rows = [(run.key, name, _ATTEMPT, content) for name, content in contents.items()]
        with self._database.write(alone=False) as connection:
            Runs.renew(connection, run, owner)
            self._database.upsert(connection, derived, rows)

    def forget(self, run: Run) -> None:
        self._database.execute(derived.delete().where(derived.c.run_key == run.key))

    def kept(self, run: Run, name: str, make: Callable[[], bytes]) -> bytes:
        """What is kept under the name, made now if nothing is."""
        if (content := self.find(run, name)) is None:
            self.keep(run, name, content := make())
        return content

    def find(self, run: Run, name: str) -> bytes | None:
        wanted = {"key": run.key, "name": name, "settled_at": run.settled_at or _ATTEMPT}
        content: bytes | None = self._database.scalar(_CONTENT, **wanted)
        return content


class StoredReply(NamedTuple):
    key: str
    run_key: int | None  # set if only that run may use it
    reply: str  # as JSON


class Replies(Repository):
    """Judges' replies, by a hash of the request."""

    def find(self, keys: Sequence[str]) -> dict[str, str]:
        return dict(self._database.rows(_REPLIES, keys=keys))

    def count(self) -> int:
        query = sa.select(sa.func.count()).where(replies.c.run_key.is_(None)).select_from(replies)
        return int(self._database.scalar(query))

    def clear(self, run_key: int | None = None) -> int:
        """Forget the shared replies, or those of one run. Returns how many there were."""
        return self._database.execute(replies.delete().where(replies.c.run_key == run_key))
