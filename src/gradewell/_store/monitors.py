"""How far each monitor has got, and which traces fall in a period."""

from collections.abc import Iterator

import sqlalchemy as sa

from gradewell._store.database import Database, Repository
from gradewell._store.schema import monitors, traces
from gradewell._store.traces import Trace, Traces

# A trace's root ends last, so one without it is probably under way. If the root belongs to a
# caller that sends us nothing, it never comes.
SECONDS_FOR_A_ROOT = 600
_DELAYS = {False: SECONDS_FOR_A_ROOT, True: 0}  # from a trace's receipt, by whether it has a root


class OvertakenError(Exception):
    """Another worker has dealt with the period."""


class Monitors(Repository):
    def __init__(self, database: Database, received: Traces) -> None:
        super().__init__(database)
        self._traces = received

    def watched_until(self, name: str, first: int) -> int:
        """Where a monitor's next period begins, in seconds since 1970. A new one's is `first`.

        It waits for the writers' lock, so all that was received before the call can then be read.
        """
        query = sa.select(monitors.c.watched_until).where(monitors.c.name == name)
        with self._database.write() as connection:
            if (found := connection.scalar(query)) is not None:
                return int(found)
            connection.execute(monitors.insert().values(name=name, watched_until=first))
        return first

    def advance(self, name: str, old: int, new: int, within: sa.Connection | None = None) -> None:
        """Move a monitor on. Of all who try from `old`, one succeeds."""
        if within is None:
            with self._database.write() as connection:
                return self.advance(name, old, new, connection)
        unmoved = (monitors.c.name == name) & (monitors.c.watched_until == old)
        if not within.execute(monitors.update().where(unmoved).values(watched_until=new)).rowcount:
            raise OvertakenError
        return None

    def due(self, service: str, start: int, end: int) -> Iterator[Trace]:
        """The traces of a period."""
        for has_root, delay in _DELAYS.items():
            found = self._traces.find(service, start - delay, end - delay, by_receipt=True)
            yield from (trace for trace in found if trace.has_root == has_root)

    def last_due(self, service: str, start: int, end: int) -> int | None:
        """The last second of a period that has a trace."""
        moment, seconds = traces.c.received_at, []
        for has_root, delay in _DELAYS.items():
            query = sa.select(moment).order_by(moment.desc()).limit(1)
            query = query.where(traces.c.service == service, traces.c.has_root == has_root)
            found = self._database.rows(query.where(moment >= start - delay, moment < end - delay))
            seconds += [int(each.received_at) + delay for each in found]
        return max(seconds, default=None)
