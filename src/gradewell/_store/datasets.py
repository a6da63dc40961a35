"""Rows, kept once however many runs use them."""

from collections.abc import Iterator, Sequence

import msgspec
import sqlalchemy as sa

from gradewell._core.batching import batches
from gradewell._core.values import Fields
from gradewell._data.dataset import Dataset
from gradewell._store.database import Repository
from gradewell._store.positions import AtPositions, ByteLength, in_pages
from gradewell._store.schema import dataset_rows, datasets, library, runs

_ROW_OVERHEAD = 200  # bytes that a row costs besides its text

_KEY, _POSITION, _FIELDS = dataset_rows.c["dataset_key", "position", "fields"]
_LINES = AtPositions(sa.select(_POSITION, _FIELDS), _KEY)
_SIZES = AtPositions(sa.select(_POSITION, ByteLength(_FIELDS)), _KEY)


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
            rows = ((key, at, line.decode()) for at, line in enumerate(dataset.lines()))
            for batch in batches(rows, lambda row: len(row[2]) + _ROW_OVERHEAD):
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
        for page in self._pages(key, range(start, stop)):
            yield from map(msgspec.json.decode, page)

    def lines(self, key: int, start: int, stop: int) -> list[str]:
        """The rows at positions start to stop, as JSON. Fewer, if they are very large."""
        return next(self._pages(key, range(start, stop)), [])

    def lines_at(self, key: int, positions: Sequence[int]) -> dict[int, str]:
        """The rows at these positions, as JSON, however large they are."""
        return dict(_LINES.read(self._database, key, positions))

    def sizes_at(self, key: int, positions: Sequence[int]) -> dict[int, int]:
        """The bytes of each of these rows that exists."""
        return dict(_SIZES.read(self._database, key, positions))

    def _pages(self, key: int, positions: range) -> Iterator[list[str]]:
        for some in in_pages(positions):
            sizes = self.sizes_at(key, some)
            for page in batches(sorted(sizes), sizes.__getitem__):
                yield [line for _, line in sorted(self.lines_at(key, page).items())]
            if len(sizes) < len(some):
                return


def delete_unused(connection: sa.Connection, key: int) -> None:
    """Remove a dataset's rows, unless a run or the library has them."""
    uses = (sa.exists().where(table.c.dataset_key == key) for table in (runs, library))
    if not connection.scalar(sa.select(sa.or_(*uses))):
        connection.execute(dataset_rows.delete().where(dataset_rows.c.dataset_key == key))
        connection.execute(datasets.delete().where(datasets.c.key == key))
