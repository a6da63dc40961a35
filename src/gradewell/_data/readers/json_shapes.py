"""The rows of a file that is one JSON object, as APIs and pandas write them. It may be one row."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from gradewell._core.errors import InputError
from gradewell._core.values import Fields, as_text
from gradewell._data.readers.table import usual_names
from gradewell._data.readers.traces import is_export

# Besides the usual names of columns, these show an object to be a row.
_PART_OF_A_ROW = re.compile(
    r"item|sample|turns|history|conversations|contents|(expected_)?tool(s|_\w+)|retriev\w+",
    re.IGNORECASE,
)
_ONE_TEXT = re.compile(r"query|question|prompt|user_input|response|answer", re.IGNORECASE)
_AS_JSONL = "Save the rows as JSONL, in a file that ends in .jsonl"
_AS_RECORDS = f'{_AS_JSONL}; in pandas, to_json(path, orient="records", lines=True).'


def rows_in(document: Fields, label: str) -> list[Fields]:
    if is_export(document):
        return [document]
    for shape in (_table_orient, _grid, _lists_by_column, _dicts_by_key, _wrapped):
        if (rows := shape(document, label)) is not None:
            return rows
    return [document]


def rows_under_header(grid: list[Any], label: str) -> list[Fields]:
    """Lists of cells, of which the first must evidently be the header."""
    if not all(isinstance(name, str) for name in grid[0]) or not usual_names(grid[0]):
        raise InputError(f"{label} holds lists of values, with no column names. {_AS_RECORDS}")
    width = len(grid[0])  # Google Sheets leaves out the empty cells at a row's end
    return _named(grid[0], [cells + [""] * (width - len(cells)) for cells in grid[1:]], label)


def _table_orient(document: Fields, label: str) -> list[Fields] | None:
    schema, rows = document.get("schema"), document.get("data")
    if not (isinstance(schema, dict) and "fields" in schema and _is_list_of(dict, rows)):
        return None
    if schema.get("primaryKey") != ["index"]:
        return list(document["data"])
    keys = [row.pop("index", None) for row in document["data"]]
    return _with_index(keys, document["data"])


def _grid(document: Fields, label: str) -> list[Fields] | None:
    """pandas' orient "split", and the values of a Google sheet."""
    if "majorDimension" in document and _is_list_of(list, document.get("values")):
        return rows_under_header(document["values"], label)
    names, grid = document.get("columns"), document.get("data")
    if not isinstance(names, list) or not _is_list_of(list, grid) or _is_row(document):
        return None
    rows, index = _named(names, document["data"], label), document.get("index")
    return _with_index(index, rows) if isinstance(index, list) and len(index) == len(rows) else rows


def _lists_by_column(document: Fields, label: str) -> list[Fields] | None:
    """{"query": ["a", "b"], "response": ["c", "d"]}, since one row has a single query."""
    columns = list(document.values())
    if not _is_list_of(list, columns) or not any(
        _ONE_TEXT.fullmatch(name) and _is_list_of(str, cells) for name, cells in document.items()
    ):
        return None
    if len(set(map(len, columns))) > 1:
        raise InputError(f"{label} holds columns of different lengths, or one row. {_AS_JSONL}.")
    return _named(list(document), list(zip(*columns, strict=True)), label)


def _dicts_by_key(document: Fields, label: str) -> list[Fields] | None:
    """pandas' orients "columns", which is its default, and "index"."""
    parts = list(document.values())
    if not _is_list_of(dict, parts) or not all(parts):
        return None
    inner = list(dict.fromkeys(key for part in parts for key in part))
    is_regular = all(len(part) == len(inner) for part in parts)
    # How much each level's keys look like an index, and not like the names of columns.
    outer_rank, inner_rank = _rank_as_index(document), _rank_as_index(inner)
    if outer_rank > max(inner_rank, 0):
        return _with_index(list(document), parts)
    if is_regular and inner_rank > max(outer_rank, 0):
        rows = [{name: cells[key] for name, cells in document.items()} for key in inner]
        return _with_index(inner, rows)
    if not is_regular or len(parts) < 2:
        return None
    if outer_rank == 0 > inner_rank:
        return _with_index(list(document), parts)
    if len(inner) == 1:
        return None
    raise InputError(
        f'{label} has several readings: "{next(iter(document))[:40]}" may be a column, '
        f"a row or a part of the only row. {_AS_RECORDS}"
    )


def _rank_as_index(keys: Iterable[str]) -> int:
    if _is_row(keys):
        return -1
    return all(map(_is_number, keys)) + all(re.search(r"\d", key) for key in keys)


def _wrapped(document: Fields, label: str) -> list[Fields] | None:
    """{"version": 2, "data": [...]}"""
    lists = dict(_lists_in(document))
    evident = {key: rows for key, rows in lists.items() if _is_row(rows[0])}
    if _is_row(document):
        if evident:
            raise InputError(
                f'{label} has two readings: one row, or the rows under "{min(evident)[:40]}". '
                f"{_AS_JSONL}."
            )
        return None
    if len(found := evident or lists) > 1:
        keys = ", ".join(f'"{key[:40]}"' for key in list(found)[:5])
        raise InputError(f"{label} has several lists that could be the rows: {keys}. {_AS_JSONL}.")
    return next(iter(found.values()), None)


def _lists_in(document: Fields) -> Iterator[tuple[str, list[Fields]]]:
    """The outermost lists of objects, other than a row's own, such as its messages."""
    others = {key: value for key, value in document.items() if not _is_row([key])}
    lists = {key: value for key, value in others.items() if _is_list_of(dict, value)}
    yield from ((key, rows) for key, rows in lists.items() if "role" not in rows[0])
    for key, value in () if lists else others.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", rows) for inner, rows in _lists_in(value))


def _is_row(keys: Iterable[str]) -> bool:
    return bool(usual_names(list(keys))) or any(map(_PART_OF_A_ROW.fullmatch, keys))


def _is_list_of(kind: type, value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(x, kind) for x in value)


def _is_number(key: object) -> bool:
    return as_text(key).removeprefix("-").isdecimal()


def _named(columns: list[Any], grid: list[Any], label: str) -> list[Fields]:
    names = list(map(as_text, columns))
    if len(set(names)) < len(names):
        raise InputError(f"{label} has several columns of one name. Give each its own name.")
    for number, cells in enumerate(grid, start=1):
        if len(cells) != len(names):
            raise InputError(
                f"{label}, row {number}: there are {len(cells)} values for {len(names)} columns. "
                "Give each column one."
            )
    return [dict(zip(names, cells, strict=True)) for cells in grid]


def _with_index(keys: list[Any], rows: list[Fields]) -> list[Fields]:
    """An index that does more than number the rows is kept, as the column "index"."""
    if all(map(_is_number, keys)):
        return rows
    return [{"index": key, **row} for key, row in zip(keys, rows, strict=True)]
