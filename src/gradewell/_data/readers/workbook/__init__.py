"""Rows from a workbook (xlsx, xlsb, xls or ods), with each cell as the text that it shows.

A formula gives its saved result. Of several sheets, the one with the columns that the run needs is
read, with a warning. Hidden sheets, and those named like "Read me", lose a tie.
"""

import io
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator

import msgspec

from gradewell._core.errors import InputError, did_you_mean, warn
from gradewell._core.values import Fields
from gradewell._data.readers.reading import Reading, Suffices
from gradewell._data.readers.table import Record, filled, find_header, table_rows, usual_names

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx, xlsb and ods; xls and encrypted xlsx

_MAX_FILE_SIZE = 512 * 2**20
_NOTES = re.compile(
    r"\W*(read\W*me(\W+first)?|notes?|instructions?|about|info|help|guide(lines)?|legend|cover"
    r"|change\W*log|how\W+to\b.*|start\W+here)\W*",
    re.IGNORECASE,
)


def workbook_rows(
    chunks: Iterable[bytes], label: str, sheet: str | None, reading: Reading
) -> Iterator[Fields]:
    from gradewell._data.readers.workbook.isolated import opened

    with tempfile.TemporaryFile() as spool:
        with opened(_content(chunks, label), label) as book:
            names = list(book.sheets)
            if sheet is None and len(names) == 1:
                sheet = names[0]
            elif sheet is None:
                heads = {name: head for name in names if (head := book.head(name))}
                sheet = _chosen_sheet(heads, book.sheets, reading.suffices, label)
            elif sheet not in names:
                hint = did_you_mean(sheet, names) or f" Its sheets are: {', '.join(names)}."
                raise InputError(f'{label}: the workbook has no sheet "{sheet}".{hint}')
            spool.writelines(book.lines(sheet))
        spool.seek(0)
        records = map(msgspec.json.Decoder(Record).decode, spool)
        yield from table_rows(records, f'{label}, sheet "{sheet}", row', reading.bad_row)


def _content(chunks: Iterable[bytes], label: str) -> bytes:
    file = io.BytesIO()
    for chunk in chunks:
        file.write(chunk)
        if file.tell() > _MAX_FILE_SIZE:
            raise InputError(
                f"{label} is larger than the limit for a workbook, {_MAX_FILE_SIZE // 2**20} MB. "
                "Save it as CSV."
            )
    return file.getvalue()


def _chosen_sheet(
    heads: dict[str, list[Record]], hidden: dict[str, bool], suffices: Suffices | None, label: str
) -> str:
    """The one sheet that holds the data. Each test narrows the choice, unless no sheet passes."""
    if not heads:
        raise InputError(f"{label} has no rows: every sheet is empty.")
    columns = {name: _columns(head) for name, head in heads.items()}
    enough = {name for name in heads if columns[name] and suffices and suffices(columns[name])}
    tests: list[Callable[[str], object]] = [
        lambda name: name in enough,
        lambda name: columns[name],
        lambda name: not hidden[name],
        lambda name: not _NOTES.fullmatch(name),
    ]
    if not enough:  # the needs are unknown, as on upload, or the run will say what is lacking
        tests += [lambda name: usual_names(columns[name]), lambda name: len(columns[name]) > 1]
    names = list(heads)
    for test in tests:
        names = list(filter(test, names)) or names
    if len(names) > 1:
        raise InputError(
            f"{label} has data on {len(names)} sheets: {', '.join(names)}. "
            f'Name one, as in "{label}#{names[0]}", or save it to a file of its own.'
        )
    if others := [name for name in heads if name != names[0]]:
        kind = "hidden sheet" if hidden[names[0]] else "sheet"
        warn(f'{label}: the {kind} "{names[0]}" is read, and not {", ".join(others)}.')
    return names[0]


def _columns(head: list[Record]) -> list[str]:
    """The names in a sheet's header, or none if no row follows it."""
    rows = [cells for _, cells in head]
    start = find_header(rows)
    if start is None or not any(map(filled, rows[start + 1 :])):
        return []
    return [name.strip() for name in filled(rows[start])]
