"""All that differs between SQLite and PostgreSQL."""

import importlib.util
import selectors
import sqlite3
import time
from pathlib import Path
from typing import Any, Protocol

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from gradewell._core.errors import InputError, missing_extra

_LOCK_WAIT_SECONDS = 120
_TRUSTED_SECONDS = 5  # a connection that was idle for longer may have been dropped in silence
_WRITERS_LOCK = 0x67726164  # any number that other programs on the database are unlikely to use


class Dialect(Protocol):
    label: str  # for messages, so without a password
    engine: sa.Engine

    def insert(self, table: sa.Table) -> Any: ...

    def begin(self, connection: sa.Connection, *, alone: bool) -> None: ...

    def shrink(self, connection: sa.Connection) -> None: ...

    def cure(self, error: BaseException | None) -> str: ...


class Sqlite:
    def __init__(self, file: Path) -> None:
        self.label = str(file.parent)
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(file)),
            # We begin transactions ourselves; the driver would begin them too late to take a lock.
            connect_args={"timeout": _LOCK_WAIT_SECONDS, "isolation_level": None},
            pool_size=40,  # a server's threads; a connection beyond the pool is opened for each use
            max_overflow=-1,
        )
        sa.event.listen(self.engine, "connect", _prepare_sqlite)

    def insert(self, table: sa.Table) -> Any:
        return sqlite.insert(table)

    def begin(self, connection: sa.Connection, *, alone: bool) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # every writer is alone here

    def shrink(self, connection: sa.Connection) -> None:
        free, total = (
            connection.exec_driver_sql(f"PRAGMA {count}").scalar_one()
            for count in ("freelist_count", "page_count")
        )
        if free > total / 4:  # or it is not worth a rewrite
            connection.exec_driver_sql("VACUUM")

    def cure(self, error: BaseException | None) -> str:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return "Its file is damaged. Restore it from a copy, or move the folder aside."
        if name.startswith("SQLITE_BUSY"):
            return "Another program keeps it locked. Close that program."
        return "Check that the disk has room and that the folder can be written to."


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # SQLite does not wait here when several processes create a store at once.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    connection.execute("PRAGMA synchronous = NORMAL")  # with WAL, a commit survives any kill
    connection.execute("PRAGMA foreign_keys = ON")


class Postgres:
    def __init__(self, address: str) -> None:
        if address.partition(":")[0].partition("+")[0] not in ("postgres", "postgresql"):
            raise InputError("The store must be a folder, or a URL that starts with postgresql://.")
        if not importlib.util.find_spec("psycopg"):
            raise InputError(missing_extra("A PostgreSQL store", "postgres"))
        if address.count("@") > 1:  # the rest of the password would be shown as the host
            raise InputError('The store\'s URL has more than one "@". In a password, write %40.')
        try:
            url = sa.make_url(address)
        except (sa.exc.ArgumentError, ValueError):
            form = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
            raise InputError(f"The store's URL cannot be read. Write it as {form}.") from None
        self.label = url.set(query={}).render_as_string(hide_password=True)
        self.engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 10, "client_encoding": "utf8"},
            paramstyle="format",  # positional, for bulk writes of plain tuples
            isolation_level="AUTOCOMMIT",  # a read is then one round trip, not three
            pool_size=25,  # all are kept: a new connection costs more than many reads
            max_overflow=0,
            pool_use_lifo=True,
            pool_timeout=_LOCK_WAIT_SECONDS,
        )
        sa.event.listen(self.engine, "checkout", _check_postgres)

    def insert(self, table: sa.Table) -> Any:
        from sqlalchemy.dialects import postgresql  # slow to import

        return postgresql.insert(table)

    def begin(self, connection: sa.Connection, *, alone: bool) -> None:
        lock = f"; SELECT pg_advisory_xact_lock({_WRITERS_LOCK})" if alone else ""
        connection.exec_driver_sql(f"BEGIN{lock}")

    def shrink(self, connection: sa.Connection) -> None:
        """The server reuses the space by itself."""

    def cure(self, error: BaseException | None) -> str:
        return "Check that the server is running, and that the database exists and has room."


def _check_postgres(connection: Any, record: sa.pool.ConnectionPoolEntry, _: object) -> None:
    """Replace a dead connection, without the round trip of a ping before every use."""
    import psycopg

    now = time.monotonic()
    is_idle = now - record.info.get("used_at", now) > _TRUSTED_SECONDS
    record.info["used_at"] = now
    try:
        if is_idle or _has_spoken(connection.fileno()):
            connection.execute("")
    except psycopg.Error as error:
        raise sa.exc.InvalidatePoolError from error  # the others are likely dead too


def _has_spoken(socket: int) -> bool:
    """A server that closes a connection says so unasked."""
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
        selector.register(socket, selectors.EVENT_READ)
        return bool(selector.select(0))
