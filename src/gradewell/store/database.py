"""Connections, transactions and migrations: all that depends on the kind of database."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from gradewell.core.errors import InputError, RunStoppedError
from gradewell.store import schema

_LOCK_WAIT_SECONDS = 120

_alembic_version = sa.Table(
    "alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)


class StoreError(RunStoppedError):
    """The store could not be read or written."""


class Database:
    def __init__(self, file: Path) -> None:
        self.label = str(file.parent)
        self._upserts: dict[sa.Table, str] = {}
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(file)),
            # We begin transactions ourselves; the driver would begin them too late to take a lock.
            connect_args={"timeout": _LOCK_WAIT_SECONDS, "isolation_level": None},
            max_overflow=-1,
        )
        sa.event.listen(self._engine, "connect", _prepare_sqlite)
        try:
            self._bring_up_to_date()
        except (StoreError, InputError) as error:
            self.close()
            raise InputError(f"{error} Or name another folder in GRADEWELL_STORE.") from error

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            raise StoreError(
                f"The store in {self.label} failed: {error.orig}. {_cure(error.orig)}"
            ) from error

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One transaction. Writers, in this process or another, wait for their turn."""
        with self.read() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def upsert(
        self, connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]
    ) -> None:
        """Write whole rows in bulk, replacing any with the same key."""
        if table not in self._upserts:
            insert = sqlite.insert(table)
            changes = {c.name: insert.excluded[c.name] for c in table.columns if not c.primary_key}
            statement = insert.on_conflict_do_update(table.primary_key.columns, set_=changes)
            self._upserts[table] = str(statement.compile(self._engine))
        if rows:  # as plain tuples, straight to the driver: binding dicts would cost more
            connection.exec_driver_sql(self._upserts[table], list(rows))

    def shrink(self) -> None:
        """After a deletion, give the space back if there is enough of it to be worth a rewrite."""
        with contextlib.suppress(StoreError), self.read() as connection:
            free, total = (
                connection.exec_driver_sql(f"PRAGMA {count}").scalar_one()
                for count in ("freelist_count", "page_count")
            )
            if free > total / 4:
                connection.exec_driver_sql("VACUUM")

    def _bring_up_to_date(self) -> None:
        with self.read() as connection:
            if _revision(connection) == schema.REVISION:
                return
        with self.write() as connection:
            revision = _revision(connection)  # another process may have been quicker
            if revision is None:
                # The same tables that the migrations give, without Alembic's slow import.
                schema.metadata.create_all(connection)
                _alembic_version.create(connection)
                connection.execute(_alembic_version.insert().values(version_num=schema.REVISION))
            elif revision > schema.REVISION:
                raise InputError(
                    f"The store in {self.label} was written by a newer gradewell. "
                    "Upgrade gradewell to open it."
                )
            elif revision < schema.REVISION:
                migrate(connection)


def migrate(connection: sa.Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "gradewell.store:migrations")
    command.upgrade(settings, "head")


def _cure(error: BaseException | None) -> str:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return "Its file is damaged. Restore it from a copy, or move the folder aside."
    if name.startswith("SQLITE_BUSY"):
        return "Another program keeps it locked. Close that program."
    return "Check that the disk has room and that the folder can be written to."


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(_alembic_version.name):
        return None
    revision: str | None = connection.scalar(sa.select(_alembic_version.c.version_num))
    return revision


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
