"""Which rows share a value in a column of the data."""

import math
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from gradewell._core.errors import InputError
from gradewell._core.values import digest
from gradewell._data.paths import require_name
from gradewell._reports.report import Report
from gradewell._reports.scored.stored_rows import StoredRows, by_group, cluster_numbers
from gradewell._reports.tallies import group_name

Codes = NDArray[np.int32]  # for each row, the number of its group

MOST_SLICES = 200
_SAMPLE_ROWS = 500
_LONGEST_NAME = 120


class Groups(NamedTuple):
    names: list[str]  # in order; rows that have no value come last, as "(missing)"
    codes: Codes


def groups_of(report: Report, column: str) -> Groups:
    data = report.run.spec.data
    column = require_name(column, data.columns, data.label, "to slice by")
    kept = report.store.derived.kept(
        report.run, f"groups/{digest(column)}", lambda: _find_groups(report, column)
    )
    names, codes = msgspec.msgpack.decode(kept, type=tuple[list[str], bytes])
    return Groups(names, np.frombuffer(codes, np.uint8).astype(np.int32))


def clusters_of(report: Report) -> Codes | None:
    """None if the run's rows are independent. A row with no value is a cluster of its own."""
    if not (column := report.run.spec.cluster_by):
        return None
    names = StoredRows(report).names(by_group(f"inputs.{column}"))
    return np.array(cluster_numbers(names), np.int32)


def grouping_columns(report: Report) -> list[str]:
    """Those worth offering to slice by: in the first rows, their values are short and recur."""
    lines = report.store.datasets.lines(report.run.dataset_key, 0, _SAMPLE_ROWS)
    rows = [msgspec.json.decode(line) for line in lines]

    def is_grouping(column: str) -> bool:
        names = {group_name(row.get(column)) or "" for row in rows}
        is_few = 1 < len(names) <= min(MOST_SLICES, 0.75 * len(rows))
        return is_few and max(map(len, names)) <= _LONGEST_NAME

    return list(filter(is_grouping, report.run.spec.data.columns))


def _find_groups(report: Report, column: str) -> bytes:
    found: dict[str | None, int] = {}
    codes = bytearray()
    for name in map(group_name, report.store.datasets.column(report.run.dataset_key, column)):
        codes.append(found.setdefault(name, len(found)))
        if len(found) - (None in found) > MOST_SLICES:
            raise InputError(
                f'The column "{column}" has more than {MOST_SLICES} different values, too many '
                "to slice by. Choose one that sorts rows into a few groups, such as a topic."
            )
    missing = "(missing)"
    while missing in found:  # the data may have that very text
        missing = f"({missing})"
    ordered = sorted(found, key=_order)
    renumber = bytes.maketrans(bytes(map(found.__getitem__, ordered)), bytes(range(len(found))))
    names = [missing if name is None else name for name in ordered]
    return msgspec.msgpack.encode((names, codes.translate(renumber)))


def _order(name: str | None) -> tuple[bool, float, str]:
    """Numbers by size, then words."""
    if name is None:
        return True, 0, ""
    try:
        size = float(name)
    except ValueError:
        size = math.inf
    return False, size if math.isfinite(size) else math.inf, name.casefold()
