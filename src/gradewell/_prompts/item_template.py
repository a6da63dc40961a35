"""Templates of `{{item.x}}` and `{{sample.x}}`: parsed once, so data is never read as one."""

import re
from typing import Any, NamedTuple

from gradewell._core.errors import InputError, RowError, nearest
from gradewell._core.values import Fields, as_text
from gradewell._data.paths import MISSING, look_up

_NAMESPACES = ("item", "sample")
# Braces round anything but a name, such as {{"result": 1}}, are ordinary text.
_SLOT = re.compile(r"\{\{\s*+([^\W\d][^{}]*+)\}\}")
_UNCLOSED = re.compile(r"\{\{\s*+(?:item|sample)\b[^\s{}]{0,60}")
_QUOTED_KEY = re.compile(r"""\[(["'])([^"']*+)\1\]""")
_PATH = re.compile(r"(?:item|sample)(?:\.[^.].*(?<!\.))?", re.S)


class Piece(NamedTuple):
    text: str
    is_data: bool


class ItemTemplate:
    """Its methods take a row as {"item": ..., "sample": ...}, and raise RowError for a gap."""

    def __init__(self, text: str) -> None:
        parts = _SLOT.split(text)
        self._texts = parts[::2]
        self.paths = tuple(map(_path, parts[1::2]))
        self.is_lone = self._texts == ["", ""]
        for own in self._texts:
            if unclosed := _UNCLOSED.search(own):
                raise InputError(f'"{unclosed[0]}" is not closed. End it with }}}}.')

    def pieces(self, row: Fields) -> list[Piece]:
        """The template's own text and the row's values, in turn."""
        pieces = [Piece(self._texts[0], False)]
        for path, text in zip(self.paths, self._texts[1:], strict=True):
            pieces += Piece(as_text(_value(row, path)), True), Piece(text, False)
        return pieces

    def render(self, row: Fields) -> str:
        return "".join(piece.text for piece in self.pieces(row))

    def value(self, row: Fields) -> Any:
        """The JSON value itself if the template is one lone slot, and otherwise the text."""
        return _value(row, self.paths[0]) if self.is_lone else self.render(row)

    def operand(self, row: Fields) -> str:
        """Text to compare with another. Two empty cells must not match as "null"."""
        value = self.value(row)
        if value is None:
            raise RowError("input", f"{self.paths[0]} is null")
        return as_text(value)


def _path(written: str) -> str:
    written = written.strip()
    path = _QUOTED_KEY.sub(r".\2", written)
    if _PATH.fullmatch(path):
        return path
    head, dot, rest = path.partition(".")
    if head in _NAMESPACES:
        raise InputError(f"{{{{{written}}}}} is not a path. Write it as {{{{{head}.NAME}}}}.")
    meant = f"{nearest(head.lower(), _NAMESPACES) or 'item'}.{rest if dot else head}"
    raise InputError(
        f'{{{{{written}}}}} has the unknown namespace "{head}". '
        f"There are only item and sample: try {{{{{meant}}}}}."
    )


def _value(row: Fields, path: str) -> Any:
    value = look_up(row, path)
    if value is not MISSING:
        return value
    sample = row.get("sample", {})
    if path.startswith("sample.output_json") and "output_json" not in sample:
        raise RowError("input", f"{path} is missing: sample.output_text is not JSON")
    raise RowError("input", f"{path} is missing")
