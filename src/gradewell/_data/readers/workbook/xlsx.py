"""The sheets of an xlsx workbook, or of its binary twin, xlsb.

Calamine reads the values. It drops number formats and errors, which are read from the parts here.
"""

import posixpath
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gradewell._data.readers.table import Cells
from gradewell._data.readers.workbook.number_formats import BUILT_IN, general
from gradewell._data.readers.workbook.sheet import Grid, Merge, Sheet, number_text

Stored = tuple[int, int, int, float | str]  # a row, a column, a style, and a number or an error

_ADDRESS = re.compile(r"([A-Z]+)(\d+)")
_ERROR_CELL = re.compile(rb"""t=["']e["']""")

# The types of xlsb's records, and its errors ([MS-XLSB] 2.3.2 and 2.5.97.2).
_ROW, _PACKED_NUMBER, _ERRORS, _NUMBERS = 0, 2, (3, 11), (5, 9)
_FORMAT, _STYLE, _PROPERTIES, _SHEET, _MERGE, _CELL_STYLES = 44, 47, 153, 156, 176, 617
_ERROR_TEXTS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!"}


def sheets(content: bytes, archive: ZipFile) -> list[Sheet]:
    book = CalamineWorkbook.from_filelike(BytesIO(content))
    is_binary = any(name.lower().endswith("workbook.bin") for name in archive.namelist())
    parts = (_BinaryParts if is_binary else _XmlParts)(archive)
    return [
        Sheet(s.name, s.visible != SheetVisibleEnum.Visible, partial(_grid, book, parts, s.name))
        for s in book.sheets_metadata
        if s.typ == SheetTypeEnum.WorkSheet
    ]


def _grid(book: CalamineWorkbook, parts: "_XmlParts | _BinaryParts", name: str) -> Grid:
    sheet = book.get_sheet_by_name(name)
    if sheet.start is None or sheet.end is None:
        return Grid([], 0, [])
    margin, width = [""] * sheet.start[1], sheet.end[1] + 1
    merges = [Merge(*start, *end) for start, end in sheet.merged_cell_ranges or ()]
    if isinstance(parts, _BinaryParts):
        merges = list(parts.merges(name))
    texts: dict[int, dict[int, str]] = defaultdict(dict)
    for row, column, style, value in parts.cells(name):
        if isinstance(value, str):
            texts[row][column] = value
        elif code := parts.formats.get(style):
            texts[row][column] = number_text(value, code, parts.since_1904, row, column)

    def rows() -> Iterator[tuple[int, Cells]]:
        for index, values in enumerate(sheet.iter_rows()):
            cells = margin + [value if type(value) is str else _text(value) for value in values]
            for column, text in texts.pop(index, {}).items():
                cells[column] = text
            yield index, cells

    return Grid(rows(), width, merges)


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return general(value) if isinstance(value, float) else str(value)


class _Parts:
    """The files in a workbook's archive."""

    def __init__(self, archive: ZipFile, ending: str) -> None:
        self._archive = archive
        self._names = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        self._links: dict[str, str] = {}  # the id of each sheet's link, by the sheet's name
        self.formats: dict[int, str] = {}  # the number format of each style that has one
        self.since_1904 = False
        self._book = self._linked("", "officeDocument") or f"xl/workbook{ending}"
        self._styles = self._linked(self._book, "styles") or f"xl/styles{ending}"

    def _read(self, path: str) -> bytes:
        name = self._names.get(path.lower())
        return self._archive.read(name) if name else b""

    def _xml(self, path: str) -> Element:
        return fromstring(self._read(path) or b"<none/>")

    def _linked(self, source: str, id_or_type: str) -> str:
        """The path of the part that another links to, or an empty one."""
        folder, name = posixpath.split(source)
        for link in self._xml(posixpath.join(folder, "_rels", f"{name}.rels")):
            if id_or_type in (link.get("Id"), posixpath.basename(link.get("Type", ""))):
                return posixpath.normpath(posixpath.join("/", folder, link.get("Target", "")))[1:]
        return ""

    def _sheet(self, name: str) -> bytes:
        return self._read(self._linked(self._book, self._links[name]))

    def _set_formats(self, own: dict[int, str], styles: list[int]) -> None:
        codes = BUILT_IN | own
        self.formats = {
            style: code
            for style, number in enumerate(styles)
            if (code := codes.get(number)) and code.lower() not in ("general", "@")
        }


class _XmlParts(_Parts):
    def __init__(self, archive: ZipFile) -> None:
        super().__init__(archive, ".xml")
        book, styles = self._xml(self._book), self._xml(self._styles)
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), "")
            self._links[sheet.get("name", "")] = link
        epochs = (each.get("date1904") for each in book.iterfind("{*}workbookPr"))
        self.since_1904 = any(epoch in ("1", "true") for epoch in epochs)
        own = styles.iterfind("{*}numFmts/{*}numFmt")
        self._set_formats(
            {int(each.get("numFmtId", 0)): each.get("formatCode", "") for each in own},
            [int(each.get("numFmtId", 0)) for each in styles.iterfind("{*}cellXfs/{*}xf")],
        )

    def cells(self, name: str) -> Iterator[Stored]:
        xml = self._sheet(name)
        if not xml or not (self.formats or _ERROR_CELL.search(xml)):
            return  # most sheets, and much quicker than parsing
        row = -1
        for _, element in iterparse(BytesIO(xml)):
            if not element.tag.endswith("}row"):
                continue
            row, column = int(element.get("r", row + 2)) - 1, -1
            value_tag = element.tag.removesuffix("row") + "v"
            for cell in element:
                column += 1  # unless it has an address
                if address := _ADDRESS.fullmatch(cell.get("r", "")):
                    row, column = int(address[2]) - 1, _column_index(address[1])
                kind, value = cell.get("t", "n"), cell.findtext(value_tag, "").strip()
                style = int(cell.get("s") or 0)
                if value and kind == "e":
                    yield row, column, style, value
                elif value and kind == "n" and style in self.formats:
                    yield row, column, style, float(value)
            element.clear()


def _column_index(letters: str) -> int:
    number = 0
    for letter in letters:
        number = number * 26 + ord(letter) - ord("@")
    return number - 1


class _BinaryParts(_Parts):
    def __init__(self, archive: ZipFile) -> None:
        super().__init__(archive, ".bin")
        for kind, body in _records(self._read(self._book)):
            if kind == _PROPERTIES:
                self.since_1904 = bool(body and body[0] & 1)
            elif kind == _SHEET:
                link, rest = _string(body[8:])
                self._links[_string(rest)[0]] = link
        own: dict[int, str] = {}
        styles: list[int] = []
        for kind, body in _records(self._read(self._styles)):
            if kind == _FORMAT:
                own[int.from_bytes(body[:2], "little")] = _string(body[2:])[0]
            elif kind == _CELL_STYLES:
                styles.clear()  # those before it are named styles, to which no cell refers
            elif kind == _STYLE:
                styles.append(int.from_bytes(body[2:4], "little"))
        self._set_formats(own, styles)

    def cells(self, name: str) -> Iterator[Stored]:
        row = 0
        for kind, body in _records(self._sheet(name)):
            if kind == _ROW:
                row = int.from_bytes(body[:4], "little")
            elif kind in (_PACKED_NUMBER, *_NUMBERS, *_ERRORS):
                column, style = struct.unpack_from("<II", body)
                yield row, column, style & 0xFFFFFF, _value(kind, body[8:])

    def merges(self, name: str) -> Iterator[Merge]:
        for kind, body in _records(self._sheet(name)):
            if kind == _MERGE:
                top, bottom, left, right = struct.unpack_from("<4I", body)
                yield Merge(top, left, bottom, right)


def _records(part: bytes) -> Iterator[tuple[int, bytes]]:
    """Each record's type and body. The type and the size have seven bits to a byte."""
    stream = BytesIO(part)

    def number() -> int:
        total = 0
        for shift in range(0, 28, 7):
            (byte,) = stream.read(1)
            total |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return total

    while stream.tell() < len(part):
        yield number(), stream.read(number())


def _string(body: bytes) -> tuple[str, bytes]:
    """The text at the start of the bytes, and the bytes after it."""
    end = 4 + 2 * max(int.from_bytes(body[:4], "little", signed=True), 0)
    return body[4:end].decode("utf-16-le"), body[end:]


def _value(kind: int, body: bytes) -> float | str:
    if kind in _ERRORS:
        return _ERROR_TEXTS.get(body[0], "#N/A")
    if kind in _NUMBERS:
        return float(struct.unpack_from("<d", body)[0])
    (packed,) = struct.unpack_from("<i", body)  # two flags: divided by 100, and a whole number
    number = (
        packed >> 2 if packed & 2 else struct.unpack("<d", struct.pack("<ii", 0, packed & ~3))[0]
    )
    return float(number / 100 if packed & 1 else number)
