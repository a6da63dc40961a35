"""The CSV that we write: safe to open in a spreadsheet, and read back as it was."""

import codecs
import csv
import re
from collections.abc import Iterable
from typing import Any, TextIO

from gradewell._core.values import as_text

# Apostrophes in front count too, so that the one which we add can be told from the text's own.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_CELL = rb'"(?:[^"]++|"")*+"'
_RECORD = re.compile(rb"%s(?:,%s)*+(\r?\n)" % (_CELL, _CELL))


def write_table(records: Iterable[Iterable[Any]], file: TextIO) -> None:
    """The first record is the header."""
    file.write("\ufeff")  # without it, Excel reads the file as Windows-1252
    # Quoted throughout, so that no text is split where a spreadsheet separates at semicolons.
    # Lines end in LF, so that a reader knows any CR for a cell's own.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerows(map(_guarded, cells) for cells in records)


def _guarded(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if not isinstance(value, str):
        return "" if value is None else as_text(value)
    return f"'{value}" if _is_formula(value) else value


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def line_end_of_download(start: bytes) -> bytes | None:
    """LF if a file starts as we write them, CRLF if as release 0.1 did, and else None."""
    if not start.startswith(codecs.BOM_UTF8):
        return None
    header = _RECORD.match(start, len(codecs.BOM_UTF8))
    if not header or start[header.end() : header.end() + 1] not in (b'"', b""):
        return None
    names = re.findall(_CELL, header[0])
    row = _RECORD.match(start, header.end())
    is_title = b'""' in names or (row and len(re.findall(_CELL, row[0])) != len(names))
    return None if is_title or len(set(names)) < len(names) else header[1]
