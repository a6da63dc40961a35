"""Uploaded files, in chunks in the database, so that any machine can serve them."""

import time
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import sqlalchemy as sa

from gradewell._core.errors import NotFoundError
from gradewell._store.database import Database
from gradewell._store.evals import Cursor, ordered_id
from gradewell._store.schema import file_chunks, files

_CHUNK_BYTES = 2**20
_ABANDONED_AFTER = 86_400  # seconds, for an upload whose server died


class File(NamedTuple):
    id: str
    filename: str
    purpose: str
    size: int
    created_at: float
    expires_at: float | None


class Files:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, content: IO[bytes], filename: str, purpose: str, seconds: int | None) -> File:
        """A transaction for each chunk, so that runs can write in between."""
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
        with self._database.read() as connection:
            record = connection.execute(_present().where(files.c.id == file_id)).first()
        if record is None:
            raise NotFoundError(f'There is no file "{file_id}".')
        return File._make(record)

    def page(self, cursor: Cursor, purpose: str | None) -> list[File]:
        query = _present().where(files.c.purpose == purpose) if purpose else _present()
        with self._database.read() as connection:
            found = connection.execute(cursor.applied(query, files.c.id, cursor.after))
            return [File._make(record) for record in found]

    def chunks(self, file: File) -> Iterator[bytes]:
        query = sa.select(file_chunks.c.content).where(file_chunks.c.file_id == file.id)
        number = size = 0
        while size < file.size:
            with self._database.read() as connection:
                chunk = connection.scalar(query.where(file_chunks.c.number == number))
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
        with self._database.write(alone=False) as connection:
            for statement in statements:
                connection.execute(statement)


def _present() -> sa.Select[Any]:
    unexpired = files.c.expires_at.is_(None) | (files.c.expires_at > time.time())
    return sa.select(files).where(files.c.size.is_not(None), unexpired)
