"""A worksheet as every workbook format gives it, and its rows with merged cells filled in."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from gradewell._core.errors import InputError
from gradewell._data.readers.table import Cells, Record
from gradewell._data.readers.workbook.number_formats import shown

_MAX_COLUMNS = 16_384  # as in every spreadsheet program
_LINE_END = re.compile(r"\r\n?")


class Merge(NamedTuple):
    """A merged range. Rows and columns count from 0, and the ends are included."""

    top: int
    left: int
    bottom: int
    right: int


class Grid(NamedTuple):
    rows: Iterable[tuple[int, Cells]]  # by index, in order. Blank ones may be left out
    width: int
    merges: Iterable[Merge]


class Sheet(NamedTuple):
    name: str
    is_hidden: bool
    grid: Callable[[], Grid]


def records(grid: Grid) -> Iterator[Record]:
    """The rows with content, and one blank row for each gap.

    A merged value goes to each of its rows that has something of its own, but stays in its first
    column: a heading across the table is neither a response nor the true answer to match it.
    """
    if grid.width > _MAX_COLUMNS:
        raise InputError(f"it is past the limit of {_MAX_COLUMNS:,} columns. Save it as CSV.")
    waiting = sorted(grid.merges, reverse=True)
    merged: dict[int, tuple[Merge, str]] = {}  # the ranges under way, and their values, by column
    last = -1
    for index, own in grid.rows:
        cells = [_LINE_END.sub("\n", cell) if "\r" in cell else cell for cell in own]
        cells += [""] * (grid.width - len(cells))
        while waiting and waiting[-1].top <= index:
            merge = waiting.pop()
            if merge.left < grid.width:
                merged[merge.left] = merge, cells[merge.left] if merge.top == index else ""
        merged = {left: each for left, each in merged.items() if each[0].bottom >= index}
        for merge, _ in merged.values():  # a covered cell may still hold what was there before
            start, end = merge.left + (merge.top == index), min(merge.right + 1, grid.width)
            cells[start:end] = [""] * (end - start)
        if any(cells):
            for merge, text in merged.values():
                cells[merge.left] = text
            if index > last + 1:
                yield index, [""] * grid.width
            yield index + 1, cells
            last = index


def number_text(number: float, code: str, since_1904: bool, row: int, column: int) -> str:
    try:
        return shown(number, code, since_1904=since_1904)
    except (ArithmeticError, ValueError):
        raise InputError(
            f'cell {_letters(column)}{row + 1} holds {number:.15g}, which its format "{code[:60]}" '
            "cannot show. Give it another format, such as General."
        ) from None


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column > 25 else "") + chr(ord("A") + column % 26)
