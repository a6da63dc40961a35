"""Reading rows by their positions, and learning their sizes before they are read."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

from gradewell._store.database import Database

PAGE_SIZE = 1000  # positions in one query


class ByteLength(sa.FunctionElement[int]):
    """The size of a text, which the database then need not send."""

    inherit_cache = True


@compiles(ByteLength)
def _octet_length(element: ByteLength, compiler: Any, **options: Any) -> str:
    return f"octet_length({compiler.process(element.clauses, **options)})"


@compiles(ByteLength, "sqlite")
def _blob_length(element: ByteLength, compiler: Any, **options: Any) -> str:
    return f"length(CAST({compiler.process(element.clauses, **options)} AS BLOB))"


class AtPositions:
    """A query on some rows of one dataset or run. Building it costs more than running it."""

    def __init__(self, query: Any, key: sa.Column[int]) -> None:
        query, position = query.where(key == sa.bindparam("key")), key.table.c.position
        self._listed = query.where(position.in_(sa.bindparam("positions")))
        self._within = query.where(position.between(sa.bindparam("first"), sa.bindparam("last")))

    def read(self, database: Database, key: int, positions: Sequence[int]) -> Sequence[Any]:
        """A long list is slow to bind, so positions with no gap are read as a range."""
        first, last = min(positions), max(positions)
        if last - first < len(set(positions)):
            return database.rows(self._within, key=key, first=first, last=last)
        return database.rows(self._listed, key=key, positions=list(positions))


def in_pages(positions: Sequence[int], size: int = PAGE_SIZE) -> Iterator[Sequence[int]]:
    return (positions[start : start + size] for start in range(0, len(positions), size))
