"""The sheets of an OpenDocument workbook, which stores each cell's text as it was shown."""

from collections.abc import Iterator
from functools import partial
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from gradewell._data.readers.table import Cells
from gradewell._data.readers.workbook.number_formats import general
from gradewell._data.readers.workbook.sheet import Grid, Merge, Sheet

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "style", "table", "text")
)
_HIDING = f"*[@{_TABLE}display='false']"
_SPACES = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}


def sheets(archive: ZipFile) -> list[Sheet]:
    found: list[Sheet] = []
    hiding_styles = set()
    rows: list[tuple[int, Cells]] = []
    merges: list[Merge] = []
    index = 0
    for _, element in iterparse(archive.open("content.xml")):
        if element.tag == f"{_TABLE}table-row":
            repeats = _count(element, "rows-repeated")
            if cells := _cells(element, index, merges):
                rows += ((index + offset, cells) for offset in range(repeats))
            index += repeats
            element.clear()
        elif element.tag == f"{_TABLE}table":
            width = max((len(cells) for _, cells in rows), default=0)
            is_hidden = element.get(f"{_TABLE}style-name") in hiding_styles
            grid = partial(Grid, rows, width, merges)
            found.append(Sheet(element.get(f"{_TABLE}name", ""), is_hidden, grid))
            rows, merges, index = [], [], 0
        elif element.tag == f"{_STYLE}style" and element.find(_HIDING) is not None:
            hiding_styles.add(element.get(f"{_STYLE}name"))
    return found


def _cells(row: Element, index: int, merges: list[Merge]) -> Cells:
    """A row's cells, up to the last that has text. Its merged ranges are added to `merges`."""
    cells: Cells = []
    column = 0
    for cell in row:
        height, width = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
        repeats = _count(cell, "columns-repeated")
        if text := _cell_text(cell):
            cells += [""] * (column - len(cells)) + [text] * repeats
        if height > 1 or width > 1:
            for left in range(column, column + repeats):
                merges.append(Merge(index, left, index + height - 1, left + width - 1))
        column += repeats
    return cells


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _cell_text(cell: Element) -> str:
    if lines := cell.findall(f"{_TEXT}p"):
        return "\n".join("".join(_pieces(line)) for line in lines)
    if number := cell.get(f"{_OFFICE}value"):  # a program may write the value alone
        return general(float(number))
    texts = (cell.get(f"{_OFFICE}{kind}-value") for kind in ("string", "date", "time"))
    return next(filter(None, texts), cell.get(f"{_OFFICE}boolean-value", "").upper())


def _pieces(element: Element) -> Iterator[str]:
    yield _SPACES.get(element.tag, "") * int(element.get(f"{_TEXT}c", 1)) + (element.text or "")
    for child in element:
        if child.tag.startswith(_TEXT):
            yield from _pieces(child)
        yield child.tail or ""
