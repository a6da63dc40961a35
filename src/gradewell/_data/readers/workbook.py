"""Rows from a spreadsheet, with each cell as the text that its CSV export would hold."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from xml.etree import ElementTree
from xml.etree.ElementTree import ParseError

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.values import Fields
from gradewell._data.readers.table import table_rows

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods; xls and encrypted xlsx

# A workbook is read into memory, with every cell of its used range.
_MAX_WORKBOOK_SIZE = 512 * 2**20
_MAX_CELLS = 20_000_000

_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')

_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_PERCENT = re.compile(r"[#,]*0(?:\.(0+))?%")
_ADDRESS = re.compile(r"([A-Z]+)(\d+)")


def workbook_rows(chunks: Iterable[bytes], label: str, sheet: str | None) -> Iterator[Fields]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        file = _bounded(chunks, label)
        with CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            if sheet is None:
                used = [name for name in names if book.get_sheet_by_name(name).height]
                sheet = _only_sheet(used, label)
            elif sheet not in names:
                hint = did_you_mean(sheet, names) or f" Its sheets are: {', '.join(names)}."
                raise InputError(f'{label}: the workbook has no sheet "{sheet}".{hint}')
            grid = book.get_sheet_by_name(sheet).to_python(skip_empty_area=False)
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                for row, column, text in _shown_cells(archive, sheet):
                    if row < len(grid) and column < len(grid[row]):
                        grid[row][column] = text
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError, ParseError) as error:
        raise InputError(
            f"{label} cannot be read as a workbook ({error}). Unpack an archive or remove a "
            "password, and save the data as xlsx, CSV or JSONL."
        ) from None
    records = enumerate(([_cell_text(cell) for cell in cells] for cells in grid), start=1)
    yield from table_rows(records, f'{label}, sheet "{sheet}", row')


def _only_sheet(used: list[str], label: str) -> str:
    if not used:
        raise InputError(f"{label} has no rows: every sheet is empty.")
    if len(used) > 1:
        raise InputError(
            f"{label} has data on {len(used)} sheets: {', '.join(used)}. "
            f'Name one, as in "{label}#{used[0]}", or save it to a file of its own.'
        )
    return used[0]


def _bounded(chunks: Iterable[bytes], label: str) -> io.BytesIO:
    too_large = InputError(
        f"{label} is larger than the limit for a workbook, {_MAX_WORKBOOK_SIZE // 2**20} MB "
        f"unpacked and {_MAX_CELLS:,} cells a sheet. Delete stray cells, or save it as CSV."
    )
    file = io.BytesIO()
    for chunk in chunks:
        file.write(chunk)
        if file.tell() > _MAX_WORKBOOK_SIZE:
            raise too_large
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > _MAX_WORKBOOK_SIZE or max(_areas(archive), default=0) > _MAX_CELLS:
                raise too_large
    file.seek(0)
    return file


def _areas(archive: zipfile.ZipFile) -> Iterator[int]:
    """The number of cells up to the last one that each sheet declares."""
    for name in archive.namelist():
        if name.startswith("xl/worksheets/"):
            with archive.open(name) as member:
                last = _LAST_CELL.search(member.read(4096))
            if last:
                yield int(last[2]) * _column_number(last[1].decode())


def _cell_text(cell: object) -> str:
    match cell:
        case str():
            return cell.replace("\r\n", "\n").replace("\r", "\n")
        case bool():
            return str(cell).upper()
        case float() if cell.is_integer() and abs(cell) <= 2**53:
            return str(int(cell))
        case float():  # a spreadsheet shows 15 digits, so that 0.1 + 0.2 is 0.3
            return format(Decimal(f"{cell:.15g}"), "f")
        case datetime.timedelta():
            minutes, seconds = divmod(abs(round(cell.total_seconds())), 60)
            return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell)  # dates and times come out in ISO order


def _shown_cells(archive: zipfile.ZipFile, sheet: str) -> Iterator[tuple[int, int, str]]:
    """The cells whose text calamine loses, errors and percentages, by row and column from 0."""
    path = _sheet_path(archive, sheet)
    if path is None:
        return
    decimals = _percent_styles(archive)
    if not decimals and not re.search(rb"""t=["']e["']""", archive.read(path)):
        return  # most sheets, and much quicker than parsing
    with archive.open(path) as member:
        for _, element in ElementTree.iterparse(member):
            if element.tag.endswith("}row"):
                for cell in element:
                    address = _ADDRESS.fullmatch(cell.get("r", ""))
                    if address and (text := _text(cell, decimals)):
                        yield int(address[2]) - 1, _column_number(address[1]) - 1, text
                element.clear()


def _column_number(letters: str) -> int:
    return sum((ord(letter) - ord("@")) * 26**at for at, letter in enumerate(reversed(letters)))


def _text(cell: ElementTree.Element, decimals: dict[str, int]) -> str | None:
    value, kind, style = cell.findtext("{*}v"), cell.get("t", "n"), cell.get("s", "0")
    if kind == "e":
        return value
    if value and kind == "n" and style in decimals:
        percent = Decimal(f"{float(value) * 100:.15g}")
        step = Decimal(10) ** -decimals[style]
        return f"{percent.quantize(step, ROUND_HALF_UP, Context(prec=400)):f}%"
    return None


def _part(archive: zipfile.ZipFile, name: str) -> ElementTree.Element:
    return ElementTree.fromstring(archive.read(name) if name in archive.namelist() else b"<none/>")


def _sheet_path(archive: zipfile.ZipFile, sheet: str) -> str | None:
    links = _part(archive, "xl/_rels/workbook.xml.rels")
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for entry in _part(archive, "xl/workbook.xml").iterfind("{*}sheets/{*}sheet"):
        if entry.get("name") == sheet:
            link = next((value for key, value in entry.items() if key.endswith("}id")), None)
            target = targets.get(link, "")
            path = target[1:] if target.startswith("/") else f"xl/{target}"
            return path if path in archive.namelist() else None
    return None


def _percent_styles(archive: zipfile.ZipFile) -> dict[str, int]:
    """The number of decimals of each style that shows a percentage."""
    styles = _part(archive, "xl/styles.xml")
    formats = _BUILT_IN_FORMATS | {
        each.get("numFmtId", ""): each.get("formatCode", "")
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    return {
        str(number): len(percent[1] or "")
        for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (percent := _PERCENT.fullmatch(formats.get(style.get("numFmtId", ""), "")))
    }
