"""The sheets of an xls workbook, the format of Excel up to 2003."""

import io
from functools import partial
from typing import Any

import xlrd

from gradewell._data.readers.workbook.number_formats import BUILT_IN
from gradewell._data.readers.workbook.sheet import Grid, Merge, Sheet, number_text


def sheets(content: bytes) -> list[Sheet]:
    book = xlrd.open_workbook(
        file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    return [Sheet(s.name, bool(s.visibility), partial(_grid, s)) for s in book.sheets()]


def _grid(sheet: Any) -> Grid:
    book = sheet.book
    formats = {key: each.format_str for key, each in book.format_map.items()} | _regional(book)

    def text(row: int, column: int) -> str:
        cell = sheet.cell(row, column)
        match cell.ctype:
            case xlrd.XL_CELL_NUMBER | xlrd.XL_CELL_DATE:
                code = formats.get(book.xf_list[cell.xf_index].format_key) or "General"
                return number_text(cell.value, code, bool(book.datemode), row, column)
            case xlrd.XL_CELL_BOOLEAN:
                return "TRUE" if cell.value else "FALSE"
            case xlrd.XL_CELL_ERROR:
                return str(xlrd.error_text_from_code[cell.value])
        return str(cell.value)

    lengths = [sheet.row_len(row) for row in range(sheet.nrows)]
    rows = ((row, [text(row, at) for at in range(length)]) for row, length in enumerate(lengths))
    merges = [Merge(top, left, end - 1, edge - 1) for top, end, left, edge in sheet.merged_cells]
    return Grid(rows, max(lengths, default=0), merges)


def _regional(book: Any) -> dict[int, str]:
    """The built-in formats that xlrd would show as in the United States, or not at all."""
    unknown = (key for key, each in book.format_map.items() if not each.format_str)
    return {key: BUILT_IN[key] for key in (14, 22, *unknown) if key in BUILT_IN}
