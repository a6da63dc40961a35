"""The cache of judges' replies."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from gradewell._store.database import Repository
from gradewell._store.schema import replies


class StoredReply(NamedTuple):
    key: str
    run_key: int | None  # set if only that run may use it
    reply: str  # as JSON


class Replies(Repository):
    def find(self, keys: Sequence[str]) -> dict[str, str]:
        query = sa.select(replies.c.key, replies.c.reply).where(replies.c.key.in_(keys))
        return {row.key: row.reply for row in self._database.rows(query)}

    def count(self) -> int:
        query = sa.select(sa.func.count()).where(replies.c.run_key.is_(None)).select_from(replies)
        return int(self._database.rows(query)[0][0])

    def clear(self, run_key: int | None = None) -> int:
        """Forget the shared replies, or those of one run. Returns how many there were."""
        return self._database.execute(replies.delete().where(replies.c.run_key == run_key))
