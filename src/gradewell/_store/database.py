"""Connections, transactions and migrations: all that depends on the kind of database."""

import contextlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from gradewell._core.errors import InputError, RunStoppedError
from gradewell._store import schema
from gradewell._store.dialects import Dialect

_alembic_version = sa.Table(
    "alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)


class StoreError(RunStoppedError):
    """The store could not be read or written."""


class Database:
    def __init__(self, dialect: Dialect) -> None:
        self.label = dialect.label
        self._dialect = dialect
        self._upserts: dict[sa.Table, str] = {}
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
            cause = str(error.orig).strip().partition("\n")[0]
            raise StoreError(
                f"The store in {self.label} failed: {cause}. {self._dialect.cure(error.orig)}"
            ) from error

    @contextmanager
    def write(self, *, alone: bool = True) -> Iterator[sa.Connection]:
        """One transaction, which waits for the others that are `alone`, in any process.

        One that decides nothing by what it reads need not be alone, and so need not wait.
        """
        with self.read() as connection:
            self._dialect.begin(connection, alone=alone)
            yield connection
            connection.commit()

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
    settings.set_main_option("script_location", "gradewell._store:migrations")
    command.upgrade(settings, "head")


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(_alembic_version.name):
        return None
    revision: str | None = connection.scalar(sa.select(_alembic_version.c.version_num))
    return revision
