"""Runs that wait for a worker. One whose worker dies goes to the next, with what it has stored."""

import time
from typing import Any

import msgspec
import sqlalchemy as sa

from gradewell._store.database import Repository
from gradewell._store.runs import Owner, Run, is_owned, run_of
from gradewell._store.schema import derived, runs

_MOST_DEATHS = 10  # after which the run itself is taken to be what kills its workers

_UNFINISHED = runs.c.worker_deaths.is_not(None) & runs.c.status.in_(["queued", "running"])


class _Grouped(msgspec.Struct):
    """All that the queue reads of a run's spec."""

    cap_group: str | None = None


class Queue(Repository):
    def take(self, owner: Owner) -> Run | None:
        """The oldest run that no living worker has, which is now the owner's."""
        with self._database.read() as connection:  # idle workers must not queue up to write
            if _next(connection) is None:
                return None
        with self._database.write() as connection:
            while record := _next(connection):
                this = runs.update().where(runs.c.key == record.key)
                deaths = record.worker_deaths + (record.status == "running")
                if deaths < _MOST_DEATHS:
                    taken = this.values(
                        status="running",
                        owner=str(owner),
                        heartbeat_at=time.time(),
                        worker_deaths=deaths,
                    )
                    # What the last worker added up may be of rows that this one tries again.
                    connection.execute(derived.delete().where(derived.c.run_key == record.key))
                    return run_of(connection.execute(taken.returning(runs)).one())
                reason = f"Its worker died {deaths} times. It may need more memory than there is."
                connection.execute(this.values(_ended("failed") | {"stop_reason": reason}))
        return None

    def silence(self, run: Run, owner: Owner) -> float | None:
        """The seconds since a run's last sign of life, or None once it is not this owner's."""
        mine = (runs.c.key == run.key) & (runs.c.owner == str(owner))
        found = self._database.rows(sa.select(runs.c.heartbeat_at).where(mine))
        return time.time() - found[0].heartbeat_at if found else None

    def cancel(self, run: Run) -> None:
        """Stop a queued or running run, and leave any other as it is. It can still be resumed.

        Whoever works on it finds out at its next write or heartbeat, which is refused.
        """
        unfinished = (runs.c.key == run.key) & runs.c.status.in_(["queued", "running"])
        self._database.execute(runs.update().where(unfinished).values(_ended("canceled")))


def _next(connection: sa.Connection) -> sa.Row[Any] | None:
    """Runs that share their caps take turns, since each may spend only what the others left."""
    columns = ("key", "status", "owner", "heartbeat_at", "worker_deaths")
    query = sa.select(*(runs.c[name] for name in columns)).where(_UNFINISHED).order_by(runs.c.key)
    unfinished = connection.execute(query).all()
    waiting = [each for each in unfinished if not is_owned(each)]
    if len(waiting) in (0, len(unfinished)):
        return next(iter(waiting), None)
    specs = connection.execute(sa.select(runs.c.key, runs.c.spec).where(_UNFINISHED))
    groups = {key: msgspec.json.decode(spec, type=_Grouped).cap_group for key, spec in specs}
    busy = {groups.get(each.key) for each in unfinished if each not in waiting} - {None}
    return next((each for each in waiting if groups.get(each.key) not in busy), None)


def _ended(status: str) -> dict[str, object]:
    return {"status": status, "owner": None, "finished_at": time.time(), "summary": None}
