"""The Evals API's own objects: evals, uploaded files, and the links from evals to their runs."""

import secrets
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import IO, Any, NamedTuple

import msgspec
import sqlalchemy as sa

from gradewell._core.errors import NotFoundError
from gradewell._core.values import Fields, as_text
from gradewell._store.database import Database, Repository
from gradewell._store.runs import EVAL_RUN_PREFIX, Run, run_of
from gradewell._store.schema import derived, eval_runs, evals, file_chunks, files, runs

_CHUNK_BYTES = 2**20
_ABANDONED_AFTER = 86_400  # seconds, for an upload whose server died
_MOST_LISTINGS = 256  # that can be continued in the order that they began with
COUNTS = "evals/counts"  # its name in `Derived`; it is read along with the run, to save a query

# Polls repeat these, and building a query costs more than running it.
_BY_ID = sa.select(evals).where(evals.c.id == sa.bindparam("id"))
_ITS_COUNTS = sa.and_(
    derived.c.run_key == runs.c.key,
    derived.c.name == COUNTS,
    derived.c.made_for == runs.c.finished_at,
)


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


class Evals(Repository):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        # The ids still to come in listings by update, by the last id given and the direction.
        self._listings: dict[tuple[str | None, bool], list[str]] = {}
        self._listing = threading.Lock()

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
        if not (found := self._database.rows(_BY_ID, id=eval_id)):
            raise _no_eval(eval_id)
        return _eval_of(found[0])

    def page(self, cursor: Cursor, *, by_update: bool) -> list[Eval]:
        if by_update:
            return self._page_by_update(cursor)
        query = cursor.applied(sa.select(evals), evals.c.id, cursor.after)
        return [_eval_of(record) for record in self._database.rows(query)]

    def _page_by_update(self, cursor: Cursor) -> list[Eval]:
        """A listing keeps the order that it began with, since its cursor may move or be deleted."""
        with self._listing:
            ids = self._listings.get((cursor.after, cursor.descending))
        ids = ids or self._ids_by_update(cursor)
        found: list[Eval] = []
        for start in range(0, len(ids), cursor.size):
            wanted = ids[start : start + cursor.size]
            records = self._database.rows(sa.select(evals).where(evals.c.id.in_(wanted)))
            by_id = {record.id: record for record in records}
            found += (_eval_of(by_id[each]) for each in wanted if each in by_id)
            if len(found) >= cursor.size:
                break
        if shown := found[: cursor.size - 1]:  # one more only tells that there is another page
            key = shown[-1].id, cursor.descending
            with self._listing:
                self._listings.pop(key, None)
                if len(found) > len(shown):
                    self._listings[key] = ids[ids.index(shown[-1].id) + 1 :]
                if len(self._listings) > _MOST_LISTINGS:
                    del self._listings[next(iter(self._listings))]
        return found[: cursor.size]

    def _ids_by_update(self, cursor: Cursor) -> list[str]:
        query = sa.select(evals.c.id).order_by(evals.c.updated_at, evals.c.id)
        ids = [sys.intern(record.id) for record in self._database.rows(query)]
        if cursor.descending:
            ids.reverse()
        if cursor.after and cursor.after not in ids:
            raise _no_eval(cursor.after)
        return ids[ids.index(cursor.after) + 1 :] if cursor.after else ids

    def update(self, eval_id: str, name: str | None, tags: dict[str, str] | None) -> Eval:
        """Rename or retag an eval. What is None stays as it is."""
        given = {"name": name, "tags": None if tags is None else as_text(tags)}
        changes = {key: value for key, value in given.items() if value is not None}
        this = evals.update().where(evals.c.id == eval_id)
        self._database.execute(this.values(updated_at=time.time(), **changes))
        return self.find(eval_id)

    def delete(self, eval_id: str) -> None:
        """Any runs that it still has stay, as ordinary runs."""
        links = eval_runs.delete().where(eval_runs.c.eval_id == eval_id)
        self._database.execute(links, evals.delete().where(evals.c.id == eval_id))


def _no_eval(eval_id: str) -> NotFoundError:
    return NotFoundError(f'There is no eval "{eval_id}".')


def _eval_of(record: sa.Row[Any]) -> Eval:
    tags, config, criteria = map(msgspec.json.decode, (record.tags, record.config, record.criteria))
    return Eval(
        record.id, record.name, tags, config, criteria, record.created_at, record.updated_at
    )


class File(NamedTuple):
    id: str
    filename: str
    purpose: str
    size: int
    created_at: float
    expires_at: float | None


class Files(Repository):
    """Uploaded files, in chunks in the database, so that any machine can serve them."""

    def add(self, content: IO[bytes], filename: str, purpose: str, seconds: int | None) -> File:
        """Store a file, in a transaction for each chunk, so that runs can write in between."""
        file_id, now = ordered_id("file-"), time.time()
        self._delete(files.c.expires_at < now)
        new = {"id": file_id, "filename": filename, "purpose": purpose, "created_at": now}
        self._write(files.insert().values(**new, expires_at=now + _ABANDONED_AFTER))
        size = 0
        for number, chunk in enumerate(iter(lambda: content.read(_CHUNK_BYTES), b"")):
            self._write(file_chunks.insert().values(file_id=file_id, number=number, content=chunk))
            size += len(chunk)
        this = files.update().where(files.c.id == file_id)
        self._write(this.values(size=size, expires_at=seconds and now + seconds))
        return self.find(file_id)

    def find(self, file_id: str) -> File:
        if not (found := self._database.rows(_present().where(files.c.id == file_id))):
            raise NotFoundError(f'There is no file "{file_id}".')
        return File._make(found[0])

    def page(self, cursor: Cursor, purpose: str | None) -> list[File]:
        query = _present().where(files.c.purpose == purpose) if purpose else _present()
        found = self._database.rows(cursor.applied(query, files.c.id, cursor.after))
        return [File._make(record) for record in found]

    def chunks(self, file: File) -> Iterator[bytes]:
        query = sa.select(file_chunks.c.content).where(file_chunks.c.file_id == file.id)
        number = size = 0
        while size < file.size:
            chunk = self._database.scalar(query.where(file_chunks.c.number == number))
            if chunk is None:
                raise NotFoundError(f'The file "{file.id}" was deleted while it was being read.')
            yield chunk
            number, size = number + 1, size + len(chunk)

    def delete(self, file: File) -> None:
        self._delete(files.c.id == file.id)

    def _delete(self, condition: sa.ColumnElement[bool]) -> None:
        ids = sa.select(files.c.id).where(condition)
        self._write(
            file_chunks.delete().where(file_chunks.c.file_id.in_(ids)),
            files.delete().where(condition),
        )

    def _write(self, *statements: sa.Executable) -> None:
        self._database.execute(*statements, alone=False)


def _present() -> sa.Select[Any]:
    unexpired = files.c.expires_at.is_(None) | (files.c.expires_at > time.time())
    return sa.select(files).where(files.c.size.is_not(None), unexpired)


class EvalRun(NamedTuple):
    run: Run
    eval_id: str
    data_source: str  # as JSON
    counts: bytes | None  # as JSON, if they were kept since the run last ended

    @property
    def id(self) -> str:
        return EVAL_RUN_PREFIX + self.run.id


class EvalRuns(Repository):
    @cached_property
    def _linked(self) -> sa.Select[Any]:
        own = (*eval_runs.c["eval_id", "data_source"], derived.c.content.label("counts"))
        return (
            sa.select(*self._database.columns(runs), *own)
            .join_from(eval_runs, runs, runs.c.key == eval_runs.c.run_key)
            .outerjoin(derived, _ITS_COUNTS)
            .where(eval_runs.c.eval_id == sa.bindparam("eval_id"))
        )

    @cached_property
    def _one(self) -> sa.Select[Any]:
        return self._linked.where(runs.c.id == sa.bindparam("run_id"))

    def link(self, eval_id: str, run: Run, data_source: Fields) -> EvalRun:
        linked = EvalRun(run, eval_id, as_text(data_source), None)
        new = eval_runs.insert().values(
            run_key=run.key, run_id=run.id, eval_id=eval_id, data_source=linked.data_source
        )
        with self._database.write() as connection:
            if not connection.scalar(sa.select(evals.c.id).where(evals.c.id == eval_id)):
                raise _no_eval(eval_id)
            connection.execute(new)
        return linked

    def find(self, eval_id: str, run_id: str) -> EvalRun:
        bare = run_id.removeprefix(EVAL_RUN_PREFIX).replace("\0", "\ufffd")
        if not (found := self._database.rows(self._one, eval_id=eval_id, run_id=bare)):
            raise _no_run(eval_id, run_id)
        return _linked(found[0])

    def each(self, eval_id: str, cursor: Cursor) -> Iterator[EvalRun]:
        """An eval's runs from the cursor on, read `cursor.size` at a time."""
        start = self._key_of(eval_id, cursor.after) if cursor.after else None
        while True:
            query = cursor.applied(self._linked, eval_runs.c.run_key, start)
            records = self._database.rows(query, eval_id=eval_id)
            yield from map(_linked, records)
            if len(records) < cursor.size:
                return
            start = records[-1].key

    def _key_of(self, eval_id: str, run_id: str) -> int:
        query = sa.select(eval_runs.c.run_key).where(
            eval_runs.c.eval_id == eval_id,
            eval_runs.c.run_id == run_id.removeprefix(EVAL_RUN_PREFIX),
        )
        key: int | None = self._database.scalar(query)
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
