"""The rows that share a value in a column of the data, and the figures of each such group."""

import math
from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

import msgspec
import numpy as np

from gradewell._core.errors import InputError
from gradewell._core.values import digest
from gradewell._data.dataset import Dataset
from gradewell._data.paths import MISSING, look_up
from gradewell._data.where import Rows, no_column, values_in
from gradewell._reports.measures import Measure, measures_of, with_intervals
from gradewell._reports.run import ScoredRun
from gradewell._reports.table.columns import Positions
from gradewell._stats.estimate import Estimate

MOST_SLICES = 200
_SAMPLE_ROWS = 500
_LONGEST_NAME = 120


class Slice(NamedTuple):
    rows: int
    measured: list[tuple[Measure, Estimate]]  # the same measures in every slice


def slices_of(run: ScoredRun, column: str) -> dict[str, Slice]:
    slices = {}
    for name, rows in groups_of(run, column).items():
        summary = run.table.summary(run.summary, run.clusters, rows)
        summary = with_intervals(summary) if run.spec.early_stop else summary
        slices[name] = Slice(rows.size, measures_of(summary))
    return slices


def groups_of(run: ScoredRun, column: str) -> dict[str, Positions]:
    """The rows of each group, "(missing)" last. A row with a list is in the group of each item."""

    def find() -> bytes:
        return msgspec.msgpack.encode(_find_groups(run.data, column, run.spec.data.label))

    kept = msgspec.msgpack.decode(run.kept(f"slices/{digest(column)}", find))
    return {name: np.frombuffer(rows, np.uintc).astype(np.intp) for name, rows in kept.items()}


def grouping_columns(run: ScoredRun) -> list[str]:
    """Those worth offering to slice by: in the first rows, their values are short and recur."""
    rows = 0
    found: dict[str, list[list[str]]] = defaultdict(list)
    for row in islice(run.data(), _SAMPLE_ROWS):
        rows += 1
        for column, value in row.items():
            found[column].append([name[: _LONGEST_NAME + 1] for name in values_in(value)])

    def is_grouping(column: str) -> bool:
        names = {*chain(*found[column]), *([""] if len(found[column]) < rows else [])}
        is_few = 1 < len(names) <= min(MOST_SLICES, 0.75 * rows)
        return is_few and max(map(len, names)) <= _LONGEST_NAME

    return list(filter(is_grouping, run.spec.data.columns))


def check_slices(columns: Sequence[str], dataset: Dataset) -> None:
    """Refuse now what could not be sliced by once the run is paid for."""
    for column in columns:
        _find_groups(dataset.rows, column, dataset.label)


def _find_groups(data: Rows, column: str, label: str) -> dict[str, bytes]:
    """Columns are found, and cells are read, as in a condition on rows."""
    if all(look_up(row, column) is MISSING for row in data()):
        raise no_column(column, data(), label, "to slice by")
    found: dict[str, array[int]] = defaultdict(lambda: array("I"))
    for position, row in enumerate(data()):
        for name in set(values_in(look_up(row, column))):
            found[name].append(position)
        if len(found) - ("" in found) > MOST_SLICES:
            raise InputError(
                f'The column "{column}" has more than {MOST_SLICES} different values, too many '
                "to slice by. Choose one that sorts rows into a few groups, such as a topic."
            )
    missing = "(missing)"
    while missing in found:  # the data may have that very text
        missing = f"({missing})"
    return {name or missing: found[name].tobytes() for name in sorted(found, key=_order)}


def _order(name: str) -> tuple[bool, float, str, str]:
    """Numbers by size, then words."""
    try:
        size = float(name)
    except ValueError:
        size = math.inf
    return not name, size if math.isfinite(size) else math.inf, name.casefold(), name
