"""Rows from Python objects: an iterable of mappings, or a pandas DataFrame."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from gradewell._core.errors import InputError
from gradewell._core.values import Fields, to_json_value
from gradewell._data.readers import limits
from gradewell._data.readers.reading import OnBadRow


def object_rows(source: Any, label: str, on_bad_row: OnBadRow) -> Iterator[Fields]:
    pandas = sys.modules.get("pandas")  # without the import, no value can be one of its own
    if pandas and isinstance(source, pandas.DataFrame):
        source = _frame_rows(source)
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise InputError(
            "The data must be a path, a list of dicts (one for each row) or a DataFrame, "
            f"not {type(source).__name__}."
        )
    for number, row in enumerate(source, start=1):
        place = f"{label}, row {number}"
        if not isinstance(row, Mapping):
            cure = 'Give each row as a dict, such as {"query": "..."}.'
            cure = "Give several files as a list." if isinstance(row, os.PathLike) else cure
            found = type(row).__name__
            on_bad_row(InputError(f"{place}: expected a dict, but found {found}. {cure}"))
            continue
        try:
            fields = to_json_value(row)
        except RecursionError:
            raise InputError(f"{place}: {limits.TOO_DEEP}") from None
        if limits.too_deep(fields):
            raise InputError(f"{place}: {limits.TOO_DEEP}")
        yield fields


def _frame_rows(frame: Any) -> Iterator[dict[Any, Any]]:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)  # a named index is data
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f'The DataFrame has several columns "{name}". Give each its own name.')
    names = list(frame.columns)
    for values in frame.itertuples(index=False, name=None):
        yield dict(zip(names, values, strict=True))
