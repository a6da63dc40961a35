"""The rows that share a value in a column of the data, and the figures of each such group."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from gradewell._core.errors import InputError
from gradewell._core.values import digest
from gradewell._data.dataset import Dataset
from gradewell._data.paths import MISSING, look_up
from gradewell._data.where import Rows, group_name, no_column
from gradewell._reports.measures import Measure, measures_of
from gradewell._reports.run import ScoredRun
from gradewell._stats.estimate import Estimate

MOST_SLICES = 200
_SAMPLE_ROWS = 500
_LONGEST_NAME = 120


class Slice(NamedTuple):
    rows: int
    measured: list[tuple[Measure, Estimate]]  # the same measures in every slice


def slices_of(run: ScoredRun, column: str) -> dict[str, Slice]:
    names, codes = groups_of(run, column)
    slices = {}
    for code, name in enumerate(names):
        rows = np.flatnonzero(codes == code)
        summary = run.table.summary(run.summary, run.clusters, rows)
        slices[name] = Slice(rows.size, measures_of(summary))
    return slices


def groups_of(run: ScoredRun, column: str) -> tuple[list[str], NDArray[np.uint8]]:
    """The groups' names in order, "(missing)" last, and for each row the number of its group."""
    label = run.spec.data.label
    kept = run.kept(f"groups/{digest(column)}", lambda: _find_groups(run.data, column, label))
    names, codes = msgspec.msgpack.decode(kept, type=tuple[list[str], bytes])
    return names, np.frombuffer(codes, np.uint8)


def grouping_columns(run: ScoredRun) -> list[str]:
    """Those worth offering to slice by: in the first rows, their values are short and recur."""
    rows = 0
    found: dict[str, list[str]] = defaultdict(list)
    for row in islice(run.data(), _SAMPLE_ROWS):
        rows += 1
        for column, value in row.items():
            found[column].append((group_name(value) or "")[: _LONGEST_NAME + 1])

    def is_grouping(column: str) -> bool:
        names = {*found[column], *([""] if len(found[column]) < rows else [])}
        is_few = 1 < len(names) <= min(MOST_SLICES, 0.75 * rows)
        return is_few and max(map(len, names)) <= _LONGEST_NAME

    return list(filter(is_grouping, run.spec.data.columns))


def check_slices(columns: Sequence[str], dataset: Dataset) -> None:
    """Refuse now what could not be sliced by once the run is paid for."""
    for column in columns:
        _find_groups(dataset.rows, column, dataset.label)


def _find_groups(data: Rows, column: str, label: str) -> bytes:
    """Columns are found, and cells are read, as in a condition on rows."""
    if all(look_up(row, column) is MISSING for row in data()):
        raise no_column(column, data(), label, "to slice by")
    found: dict[str | None, int] = {}
    codes = bytearray()
    for name in (group_name(look_up(row, column)) for row in data()):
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
