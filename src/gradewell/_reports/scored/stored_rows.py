"""The rows of a run in the store, which need not all be read to learn a little of each."""

import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from gradewell._core.values import Fields, digest
from gradewell._reports.report import Report

_LONGEST_NAME = 64
_ROWS_PER_LOOK_UP = 20  # about as many are read in order as one is looked up


class Naming(NamedTuple):
    """What a row's inputs call it, or the group that it is in."""

    recipe: tuple[str, ...]  # namings with one recipe give the same names
    name_of: Callable[[Fields], str]  # an empty string if the row has no such value

    def short_name(self, row: Fields) -> str:
        """Names are only compared, and one may be a whole document."""
        name = self.name_of(row)
        return name if len(name) < _LONGEST_NAME else digest(name)


class StoredRows:
    def __init__(self, report: Report) -> None:
        self.report = report

    def __call__(self) -> Iterator[Fields]:
        return self.report.rows()

    def at(self, positions: set[int]) -> Iterator[tuple[int, list[Fields]]]:
        """Each row's repeats, in order."""
        report = self.report
        if len(positions) * _ROWS_PER_LOOK_UP > report.run.spec.data.rows:
            rows = (row for row in report.stored_rows() if row.position in positions)
        else:
            rows = (report.store.results.row(report.run, each) for each in sorted(positions))
        return ((row.position, list(report.rows([row]))) for row in rows)

    def names(self, naming: Naming) -> list[str]:
        store, run, key = self.report.store, self.report.run, f"names/{digest(naming.recipe)}"
        if kept := store.derived.find(run, key):
            return msgspec.msgpack.decode(zlib.decompress(kept), type=list[str])
        names = [naming.short_name(row) for row in self.report.inputs()]
        store.derived.keep(run, key, zlib.compress(msgspec.msgpack.encode(names), 1))
        return names
