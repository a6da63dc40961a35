"""Rows, kept once however many runs use them."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
import sqlalchemy as sa

from gradewell._core.values import Fields
from gradewell._data.dataset import Dataset
from gradewell._store.database import Repository
from gradewell._store.schema import dataset_rows, datasets

_BYTES_PER_TRANSACTION = 4 * 2**20  # short transactions let other processes write in between


# Polls repeat these, and building a query costs more than running it.
_LINES = (
    sa.select(dataset_rows.c.fields)
    .where(dataset_rows.c.dataset_key == sa.bindparam("key"))
    .where(dataset_rows.c.position.between(sa.bindparam("first"), sa.bindparam("last")))
    .order_by(dataset_rows.c.position)
)
_LINES_AT = sa.select(dataset_rows.c.position, dataset_rows.c.fields).where(
    dataset_rows.c.dataset_key == sa.bindparam("key"),
    dataset_rows.c.position.in_(sa.bindparam("positions")),
)


class Datasets(Repository):
    def add(self, dataset: Dataset) -> int:
        """Store the rows unless they are there already, and return their key."""
        known = sa.select(datasets.c.key, datasets.c.complete)
        name = dataset.version
        if dataset.is_nested:  # its version ignores the order of keys, which an evaluator may see
            for old in self._database.rows(known.where(datasets.c.version == name)):
                if old.complete and self._holds(old.key, dataset):  # as release 0.1 stored it
                    return int(old.key)
            name = dataset.exact_hash()
        with self._database.write() as connection:
            found = connection.execute(known.where(datasets.c.version == name)).first()
            if found is None:
                new = datasets.insert().values(version=name, complete=False)
                found = connection.execute(new.returning(*known.selected_columns)).one()
        key: int = found.key
        if not found.complete:
            for batch in _batches(key, dataset.lines()):
                with self._database.write(alone=False) as connection:
                    self._database.upsert(connection, dataset_rows, batch)
            self._database.execute(
                datasets.update().where(datasets.c.key == key).values(complete=True)
            )
        return key

    def _holds(self, key: int, dataset: Dataset) -> bool:
        stored = map(msgspec.json.encode, self.rows(key))
        return all(a == b for a, b in zip(stored, dataset.lines(), strict=False))

    def rows(self, key: int, start: int = 0, stop: int = 2**31 - 1) -> Iterator[Fields]:
        while start < stop and (lines := self.lines(key, start, min(stop, start + 1000))):
            yield from map(msgspec.json.decode, lines)
            start += len(lines)

    def lines_at(self, key: int, positions: Sequence[int]) -> dict[int, str]:
        """The rows at these positions, as JSON, in the order given."""
        records = self._database.rows(_LINES_AT, key=key, positions=positions)
        found = {each.position: each.fields for each in records}
        return {position: found[position] for position in positions if position in found}

    def lines(self, key: int, start: int, stop: int) -> list[str]:
        """The rows at positions start to stop, as JSON. Fewer, if they are very large."""
        wanted = {"key": key, "first": start, "last": stop - 1}
        lines: list[str] = []
        size = 0
        with self._database.read() as connection, connection.execute(_LINES, wanted) as found:
            for line in found.scalars():
                lines.append(line)
                size += len(line)
                if size > _BYTES_PER_TRANSACTION:
                    break
        return lines


def _batches(key: int, lines: Iterable[bytes]) -> Iterator[list[tuple[int, int, str]]]:
    batch = []
    size = 0
    for position, line in enumerate(lines):
        batch.append((key, position, line.decode()))
        size += len(line) + 200  # what a row costs besides its text
        if size > _BYTES_PER_TRANSACTION:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
