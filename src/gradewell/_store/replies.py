"""The cache of judges' replies."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from gradewell._store.database import Database
from gradewell._store.schema import replies


class StoredReply(NamedTuple):
    key: str
    run_key: int | None  # set if only that run may use it
    reply: str  # as JSON


class Replies:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, keys: Sequence[str]) -> dict[str, str]:
        query = sa.select(replies.c.key, replies.c.reply).where(replies.c.key.in_(keys))
        with self._database.read() as connection:
            return {row.key: row.reply for row in connection.execute(query).all()}

    def count(self) -> int:
        query = sa.select(sa.func.count()).where(replies.c.run_key.is_(None)).select_from(replies)
        with self._database.read() as connection:
            return connection.scalar(query) or 0

    def clear(self, run_key: int | None = None) -> int:
        """Forget the shared replies, or those of one run. Returns how many there were."""
        with self._database.write() as connection:
            doomed = replies.delete().where(replies.c.run_key == run_key)
            return connection.execute(doomed).rowcount
