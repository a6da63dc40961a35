"""Connections, transactions and migrations, and all that differs in SQLite and PostgreSQL."""

import contextlib
import importlib.util
import os
import selectors
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from gradewell._core.errors import InputError, RunStoppedError, missing_extra
from gradewell._core.secrets import remember, secrets_in_url
from gradewell._store import schema

_LOCK_WAIT_SECONDS = 120
_TRUSTED_SECONDS = 5  # a connection that was idle for longer may have been dropped in silence
_PAGE_BYTES = 4096  # SQLite's default, which we keep
_RESTORE = "Restore it from a copy, or move the folder aside."
_WRITERS_LOCK = 0x67726164  # any number that other programs on the database are unlikely to use

_creating = threading.Lock()  # closing a file drops the locks that other threads' SQLite has on it

_OLDEST_SQLITE = (3, 35)  # for RETURNING
_FIRST_REVISION = "0001"
_TELLING_TABLES = {"dataset_rows", "eval_runs", "file_chunks"}  # of that revision
_OWN_SCHEMA = (
    "Give gradewell a database of its own, or a schema that its user owns: end the URL with "
    "?options=-csearch_path=SCHEMA."
)
_UNICODE = "Use a database that was created with ENCODING 'UTF8'."

# By SQLSTATE: what is wrong with a value, so that trying again will not help.
_UNSTORABLE = {
    "54000": "A name is too long for PostgreSQL. Keep names under 2,000 bytes.",
    "22P05": f"The store's encoding lacks a character of the text. {_UNICODE}",
}


def version_table(connection: sa.Connection) -> sa.Table:
    """In PostgreSQL, Alembic's usual table may be another application's."""
    name = "alembic_version" if connection.dialect.name == "sqlite" else "gradewell_version"
    return sa.Table(name, sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))


class Sqlite:
    def __init__(self, file: Path) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise InputError(
                f"This Python has SQLite {sqlite3.sqlite_version}, but a store needs 3.35. "
                "Use another build of Python, or name a PostgreSQL store in GRADEWELL_STORE."
            )
        self.label = str(file.parent)
        self.folder: Path | None = file.parent
        self._file = file
        with _creating, contextlib.suppress(OSError):  # it exists, or SQLite will say what is wrong
            file.touch(mode=0o600, exist_ok=False)  # SQLite gives its log the same mode
        self.is_read_only = file.exists() and not all(
            os.access(each, os.W_OK) for each in (file, file.parent)
        )
        self._refuse_if_cut_short()
        if self.is_read_only:
            self.engine = sa.create_engine(
                "sqlite://", creator=self._connect_to_read, poolclass=sa.NullPool
            )
            return
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(file)),
            # We begin transactions ourselves; the driver would begin them too late to take a lock.
            connect_args={"timeout": _LOCK_WAIT_SECONDS, "isolation_level": None},
            pool_size=40,  # a server's threads; a connection beyond the pool is opened for each use
            max_overflow=-1,
        )
        sa.event.listen(self.engine, "connect", _prepare_sqlite)

    def _refuse_if_cut_short(self) -> None:
        """If only a part of the last page is there, SQLite reads the rest as zeros."""
        with contextlib.suppress(OSError):
            is_whole = self._file.stat().st_size % _PAGE_BYTES == 0
            if not is_whole and not self._has_log():  # which would hold that page
                raise InputError(
                    f"The store in {self.label} is damaged: its file is cut short. {_RESTORE}"
                )

    def _has_log(self) -> bool:
        with contextlib.suppress(OSError):
            return Path(f"{self._file}-wal").stat().st_size > 0
        return False

    def _connect_to_read(self) -> sqlite3.Connection:
        """A connection that makes no file beside the store, as an ordinary reader would."""
        has_index = Path(f"{self._file}-shm").exists()
        if has_index and Path(f"{self._file}-wal").exists():  # its owner may be writing to it
            how = "mode=ro"
        elif self._has_log():  # a copy, with rows that are only in the log
            how = f"mode=ro&vfs={'win32' if os.name == 'nt' else 'unix'}-none"
        else:
            how = "immutable=1"
        connection = sqlite3.connect(
            f"{self._file.as_uri()}?{how}", uri=True, isolation_level=None, check_same_thread=False
        )
        if "vfs" in how:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the index in memory
        return connection

    def insert(self, table: sa.Table) -> Any:
        return sqlite.insert(table)

    def only_reads(self, connection: sa.Connection) -> bool:
        return self.is_read_only

    def begin(self, connection: sa.Connection, *, alone: bool, patience: int | None) -> None:
        if patience:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {patience * 1000}")
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # every writer is alone here
        finally:
            if patience:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {_LOCK_WAIT_SECONDS * 1000}")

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
            return f"Its file is damaged. {_RESTORE}"
        if name.startswith("SQLITE_BUSY"):
            return "Another program keeps it locked. Close that program."
        if name.startswith("SQLITE_READONLY"):
            return "Make the folder and its files writable, or work on a copy."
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
    folder: Path | None = None

    def __init__(self, address: str) -> None:
        remember(*secrets_in_url(address))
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
        # For messages, so without a password.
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

    def only_reads(self, connection: sa.Connection) -> bool:
        """As on a replica, or for a user who may only select."""
        query = (
            "SELECT current_setting('transaction_read_only')::bool "
            "OR NOT has_table_privilege('runs', 'INSERT')"
        )
        return bool(connection.exec_driver_sql(query).scalar())

    def begin(self, connection: sa.Connection, *, alone: bool, patience: int | None) -> None:
        limit = f"; SET LOCAL lock_timeout = {patience * 1000}" if patience else ""
        lock = f"; SELECT pg_advisory_xact_lock({_WRITERS_LOCK})" if alone else ""
        connection.exec_driver_sql(f"BEGIN{limit}{lock}")

    def shrink(self, connection: sa.Connection) -> None:
        """The server reuses the space by itself."""

    def cure(self, error: BaseException | None) -> str:
        match getattr(error, "sqlstate", None):
            case "42501" | "3F000":  # no right, or no schema to create tables in
                return f"Its user must be allowed to create and change tables. {_OWN_SCHEMA}"
            case "25006":
                return "The database is read-only. Name the primary server."
            case "55P03":
                return "Another program keeps it locked."
            case "53100":
                return "Make room on the server's disk."
        return "Check that the server is running, and the URL's database, user and password."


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


class StoreError(RunStoppedError):
    """The store could not be read or written."""


class DiskFullError(StoreError):
    """The store's disk takes no more, so trying again will not help."""


class UnstorableError(InputError):
    """The store works, but cannot hold a value that it was given."""


def _is_disk_full(error: BaseException | None) -> bool:
    """To SQLite, a quota or a limit on a file's size is a failed write."""
    name = getattr(error, "sqlite_errorname", None) or getattr(error, "sqlstate", None)
    return name in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "53100")


class Database:
    def __init__(self, dialect: Sqlite | Postgres) -> None:
        self.label = dialect.label
        self._dialect = dialect
        self._upserts: dict[sa.Table, str] = {}
        self.is_behind = False  # it is of an older revision, and may only be read
        try:
            self._bring_up_to_date()
        except (StoreError, InputError) as error:
            self.close()
            raise InputError(f"{error} Or name another store in GRADEWELL_STORE.") from error

    def close(self) -> None:
        self._dialect.engine.dispose()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        try:
            with self._dialect.engine.connect() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            if problem := _UNSTORABLE.get(getattr(error.orig, "sqlstate", "")):
                raise UnstorableError(problem) from error
            cause = str(error.orig).strip().partition("\n")[0]
            raise (DiskFullError if _is_disk_full(error.orig) else StoreError)(
                f"The store in {self.label} failed: {cause}. {self._dialect.cure(error.orig)}"
            ) from error

    @contextmanager
    def write(self, *, alone: bool = True, patience: int | None = None) -> Iterator[sa.Connection]:
        """One transaction, which waits for the others that are `alone`, in any process.

        One that decides nothing by what it reads need not be alone, and so need not wait.
        With `patience`, it fails after waiting that many seconds for a lock.
        """
        with self.read() as connection:
            self._dialect.begin(connection, alone=alone, patience=patience)
            yield connection
            connection.commit()

    def columns(self, table: sa.Table) -> list[sa.ColumnElement[Any]]:
        """What to select of a table. A store that is behind has nulls for the columns it lacks."""
        return [
            sa.null().label(each.name) if self.is_behind and each.info.get("is_added") else each
            for each in table.columns
        ]

    def rows(self, query: sa.Executable, **values: Any) -> Sequence[Any]:
        """All that one query finds. `values` are for its bound parameters."""
        with self.read() as connection:
            return connection.execute(query, values).all()

    def scalar(self, query: sa.Executable, **values: Any) -> Any:
        """The first value that a query finds, or None."""
        return next((record[0] for record in self.rows(query, **values)), None)

    def execute(self, *statements: sa.Executable, alone: bool = True) -> int:
        """Write, in one transaction. Returns how many rows the last statement changed."""
        with self.write(alone=alone) as connection:
            return [connection.execute(each).rowcount for each in statements][-1]

    def upsert(
        self, connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]
    ) -> None:
        """Write whole rows in bulk, replacing any with the same key."""
        if table not in self._upserts:
            insert = self._dialect.insert(table)
            changes = {c.name: insert.excluded[c.name] for c in table.columns if not c.primary_key}
            statement = insert.on_conflict_do_update(
                index_elements=table.primary_key.columns, set_=changes
            )
            self._upserts[table] = str(statement.compile(self._dialect.engine))
        if rows:  # as plain tuples, straight to the driver: binding dicts would cost more
            connection.exec_driver_sql(self._upserts[table], list(rows))

    def shrink(self) -> None:
        """After a deletion, give the space back."""
        with contextlib.suppress(StoreError), self.read() as connection:
            self._dialect.shrink(connection)

    def _bring_up_to_date(self) -> None:
        with self.read() as connection:
            if (revision := _revision(connection)) == schema.REVISION:
                return
            # Later revisions only add tables, and columns that `columns` fills in.
            if revision and revision < schema.REVISION and self._dialect.only_reads(connection):
                self.is_behind = True
                return
        with self.write() as connection:
            revision = _revision(connection)  # another process may have been quicker
            if revision is None:
                # The same tables that the migrations give, without Alembic's slow import.
                self._refuse_unfit(connection)
                schema.metadata.create_all(connection)
                _stamp(connection, schema.REVISION)
            elif revision > schema.REVISION:
                raise InputError(
                    f"The store in {self.label} was written by a newer gradewell. "
                    "Upgrade gradewell to open it."
                )
            elif revision < schema.REVISION:
                migrate(connection)

    def _refuse_unfit(self, connection: sa.Connection) -> None:
        """Before a store is made in a database that others set up, and may use."""
        if connection.dialect.name == "sqlite":
            return
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in ("UTF8", "SQL_ASCII"):  # the latter keeps any bytes
            raise InputError(
                f"{self.label} is in {encoding}, which lacks most characters. {_UNICODE}"
            )
        if taken := sorted(schema.metadata.tables.keys() & _tables(connection)):
            raise InputError(
                f"{self.label} has tables whose names a store needs: {', '.join(taken)}. "
                f"{_OWN_SCHEMA}"
            )


class Repository:
    """The queries on one kind of thing in the store."""

    def __init__(self, database: Database, author: str | None = None) -> None:
        self._database = database
        self._author = author  # the name of the key for which things are made


def migrate(connection: sa.Connection) -> None:
    from alembic import command, config

    table = version_table(connection).name
    if table not in _tables(connection) and (revision := _revision(connection)):
        _stamp(connection, revision)
    settings = config.Config(attributes={"connection": connection, "version_table": table})
    settings.set_main_option("script_location", "gradewell._store:migrations")
    command.upgrade(settings, "head")


def _tables(connection: sa.Connection) -> set[str]:
    return set(sa.inspect(connection).get_table_names())


def _revision(connection: sa.Connection) -> str | None:
    table, present = version_table(connection), _tables(connection)
    if table.name not in present:  # release 0.1 used Alembic's table in PostgreSQL too
        return _FIRST_REVISION if present >= _TELLING_TABLES else None
    revision: str | None = connection.scalar(sa.select(table.c.version_num))
    return revision


def _stamp(connection: sa.Connection, revision: str) -> None:
    table = version_table(connection)
    table.create(connection)
    connection.execute(table.insert().values(version_num=revision))
