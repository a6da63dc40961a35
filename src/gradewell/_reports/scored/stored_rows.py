"""The rows of a run in the store, which need not all be read to learn a little of each."""

import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from gradewell._core.values import Fields, digest
from gradewell._reports.report import Report
from gradewell._reports.tallies import group_name

_LONGEST_NAME = 64


class Naming(NamedTuple):
    """What a row's inputs call it, or the group that it is in."""

    recipe: tuple[str, ...]  # namings with one recipe give the same names
    name_of: Callable[[Fields], str]  # an empty string if the row has no such value

    def short_name(self, row: Fields) -> str:
        """Names are only compared, and one may be a whole document."""
        name = self.name_of(row)
        return name if len(name) < _LONGEST_NAME else digest(name)


def by_group(key: str) -> Naming:
    return Naming(("group", key), lambda row: group_name(row.get(key)) or "")


def cluster_numbers(names: list[str]) -> list[int]:
    """The position of the first row of each row's cluster. One with no name is its own cluster."""
    firsts: dict[str, int] = {}
    return [firsts.setdefault(name, at) if name else at for at, name in enumerate(names)]


class StoredRows:
    def __init__(self, report: Report) -> None:
        self.report = report

    def __call__(self) -> Iterator[Fields]:
        return self.report.rows()

    def at(self, positions: set[int]) -> Iterator[tuple[int, list[Fields]]]:
        """Each row's repeats, in order."""
        report = self.report
        rows = report.store.results.at(report.run, sorted(positions))
        return ((row.position, list(report.rows([row]))) for row in rows)

    def names(self, naming: Naming) -> list[str]:
        def find() -> bytes:
            names = [naming.short_name(row) for row in self.report.inputs()]
            return zlib.compress(msgspec.msgpack.encode(names), 1)

        key = f"names/{digest(naming.recipe)}"
        kept = self.report.store.derived.kept(self.report.run, key, find)
        return msgspec.msgpack.decode(zlib.decompress(kept), type=list[str])
