"""The cells of an xlsx sheet whose text calamine loses: errors and percentages."""

import re
import zipfile
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from xml.etree import ElementTree

_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_PERCENT = re.compile(r"[#,]*0(?:\.(0+))?%")
_ADDRESS = re.compile(r"([A-Z]+)(\d+)")


def shown_cells(archive: zipfile.ZipFile, sheet: str) -> Iterator[tuple[int, int, str]]:
    """Each such cell's row and column, counted from 0, and its text."""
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
                        yield int(address[2]) - 1, column_number(address[1]) - 1, text
                element.clear()


def column_number(letters: str) -> int:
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
