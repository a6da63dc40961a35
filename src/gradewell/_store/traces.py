"""Received spans, and the traces that they make up."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from gradewell._core.errors import InputError
from gradewell._data.traces.span import Span
from gradewell._store.database import Repository
from gradewell._store.schema import spans, traces

_PAGE = 500  # traces
_SECONDS_FOR_LOCK = 5  # an exporter waits for 10
_SECONDS_FOR_OTHERS = 0.02  # between pages that are deleted: SQLite keeps no queue of writers
_DECODER = msgspec.json.Decoder(Span)
_CONTENTS = sa.select(spans.c.content).where(spans.c.trace_id == sa.bindparam("id"))
_IDS: sa.BindParameter[Any] = sa.bindparam("ids", expanding=True)
_TRACES = traces.select().where(traces.c.id.in_(_IDS))
_SPAN_IDS = sa.select(spans.c.trace_id, spans.c.id).where(spans.c.trace_id.in_(_IDS))


class Trace(NamedTuple):
    """A trace without its spans. Times are in seconds since 1970.

    Its service and start are its root's. Until a root comes, they are its earliest span's.
    """

    id: str
    service: str
    has_root: bool
    started_at: float
    received_at: float  # when its root came, or else its first span
    spans: int


class Service(msgspec.Struct, frozen=True):
    name: str
    traces: int
    spans: int
    first_started_at: float
    last_started_at: float
    last_received_at: float


class Traces(Repository):
    def add(self, batch: Iterable[Span]) -> None:
        """Commit spans in one transaction. A span that is stored already stays as it is."""
        arrived: dict[str, dict[str, Span]] = defaultdict(dict)
        for span in batch:
            arrived[span.trace_id].setdefault(span.span_id, span)
        if not arrived:
            return
        ids = list(arrived)
        with self._database.write(patience=_SECONDS_FOR_LOCK) as connection:
            now = time.time()  # under the lock, so that receipts are in the order of commits
            for start in range(0, len(ids), _PAGE):
                page = {each: arrived[each] for each in ids[start : start + _PAGE]}
                self._add(connection, page, now)

    def _add(self, connection: sa.Connection, new: dict[str, dict[str, Span]], now: float) -> None:
        known = {row.id: Trace(*row) for row in connection.execute(_TRACES, {"ids": list(new)})}
        if known:
            for trace_id, span_id in connection.execute(_SPAN_IDS, {"ids": list(known)}):
                new[trace_id].pop(span_id, None)
        rows = [
            (span.trace_id, span.span_id, msgspec.json.encode(span))
            for found in new.values()
            for span in found.values()
        ]
        grown = [_grown(known.get(key), list(new[key].values()), now) for key in new if new[key]]
        self._database.upsert(connection, spans, rows)
        self._database.upsert(connection, traces, grown)

    def services(self) -> list[Service]:
        """By name."""
        query = sa.select(
            traces.c.service,
            sa.func.count(),
            sa.func.sum(traces.c.spans),
            sa.func.min(traces.c.started_at),
            sa.func.max(traces.c.started_at),
            sa.func.max(traces.c.received_at),
        ).group_by(traces.c.service)
        return [Service(*row) for row in sorted(map(tuple, self._rows(query)))]

    def find(
        self,
        service: str,
        since: float | None = None,
        until: float | None = None,
        *,
        by_receipt: bool = False,
    ) -> Iterator[Trace]:
        """Those that started, or were received, from `since` to just before `until`, in order."""
        moment = traces.c.received_at if by_receipt else traces.c.started_at
        query = traces.select().where(traces.c.service == service)
        query = query.order_by(moment, traces.c.id).limit(_PAGE)
        if until is not None:
            query = query.where(moment < until)
        page = self._rows(query if since is None else query.where(moment >= since))
        while page:
            yield from (Trace(*row) for row in page)
            last = (getattr(page[-1], moment.name), page[-1].id)
            page = self._rows(query.where(sa.tuple_(moment, traces.c.id) > last))

    def spans(self, trace_id: str) -> list[Span]:
        """In the order of their start. Empty if the trace has been deleted."""
        found = [_DECODER.decode(row.content) for row in self._rows(_CONTENTS, id=trace_id)]
        return sorted(found, key=lambda span: (span.start_ns, span.span_id))

    def delete(
        self,
        *,
        service: str | None = None,
        older_than_days: float | None = None,
        trace_id: str | None = None,
    ) -> int:
        """Delete the traces that meet every given condition. Returns how many there were."""
        if service is None and older_than_days is None and trace_id is None:
            raise InputError("Say which traces to delete: by service, age or id.")
        query = sa.select(traces.c.id).limit(_PAGE)
        if service is not None:
            query = query.where(traces.c.service == service)
        if older_than_days is not None:
            if not older_than_days >= 0:
                raise InputError("An age must be 0 days or more.")
            query = query.where(traces.c.received_at <= time.time() - older_than_days * 86_400)
        if trace_id is not None:
            query = query.where(traces.c.id == trace_id.lower())
        deleted = 0
        while self._rows(query.limit(1)):
            time.sleep(_SECONDS_FOR_OTHERS if deleted else 0)
            with self._database.write() as connection:
                ids = connection.scalars(query).all()
                connection.execute(spans.delete().where(spans.c.trace_id.in_(ids)))
                connection.execute(traces.delete().where(traces.c.id.in_(ids)))
            deleted += len(ids)
        return deleted

    def _rows(self, query: sa.Executable, **values: Any) -> Sequence[Any]:
        return [] if self._database.is_behind else self._database.rows(query, **values)


def _grown(trace: Trace | None, new: list[Span], now: float) -> Trace:
    """A trace with more spans. Only its receipt depends on the order in which they come."""
    leads = [(span.parent_id is not None, span.start_ns / 1e9, span.service) for span in new]
    count = len(new)
    if trace:
        leads.append((not trace.has_root, trace.started_at, trace.service))
        count += trace.spans
    lacks_root, started_at, service = min(leads)
    received_at = trace.received_at if trace and trace.has_root != lacks_root else now
    return Trace(new[0].trace_id, service, not lacks_root, started_at, received_at, count)
