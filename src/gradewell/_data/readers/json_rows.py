"""Rows from JSON text: an object on each line, objects one after another, or an array of them.

NaN and infinities become null, half a surrogate pair becomes U+FFFD, and a repeated key keeps its
last value.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from gradewell._core.errors import InputError
from gradewell._core.values import Fields, to_json_value
from gradewell._data.readers import limits
from gradewell._data.readers.json_shapes import rows_in, rows_under_header
from gradewell._data.readers.reading import OnBadRow, refuse

_Value = TypeVar("_Value")

_NOT_BLANK = re.compile(r"[^\s\ufeff\x1a]")  # joined files leave marks between their rows
_ARRAY = re.compile(r"\[\s*([{\]]|\Z)")  # and not a log's "[INFO]"
_GRID = re.compile(r"\[\s*\[")
_LAST_COMMA = re.compile(r",\s*[}\]]")
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|,(?=\s*[}\]])')
_FAST = msgspec.json.Decoder(dict)
_TOLERANT = json.JSONDecoder()  # takes NaN and lone surrogates, and says where a value ends
_LONGEST_TOKEN = 16  # an error this near the end of the buffer may be a token cut in two


class _BadRowError(InputError):
    """A fault in one row, unlike one in the file's encoding."""


def json_rows(
    pieces: Iterator[str], label: str, on_bad_row: OnBadRow = refuse, *, is_lines: bool = False
) -> Iterator[Fields]:
    """A lone object may hold the rows, unless the file's name says that each line is one."""
    scanner = _Scanner(pieces, label)
    is_first = True
    while scanner.peek():
        if is_first and (grid := scanner.grid()):
            yield from rows_under_header(grid, label)
        elif scanner.at_array(is_first):
            yield from _array(scanner)  # of which a broken line may hold any number of rows
        else:
            try:
                row = scanner.whole_line() or scanner.row()
            except _BadRowError as error:
                on_bad_row(error)
                scanner.skip_row()
            else:
                scanner.skip(",")
                is_alone = is_first and not is_lines and not scanner.peek()
                yield from rows_in(row, label) if is_alone else [row]
        is_first = False


def _array(scanner: "_Scanner") -> Iterator[Fields]:
    scanner.skip("[")
    while not scanner.skip("]"):
        if not scanner.peek():
            raise scanner.error('the array has no closing "]". The file may be cut off.')
        yield scanner.row()
        if not scanner.skip(",") and scanner.peek() not in ("]", ""):
            raise scanner.error('a comma or the closing "]" is missing. Add it before this row.')


class _Scanner:
    """A position in a window on the text, which holds little more than the current row."""

    def __init__(self, pieces: Iterator[str], label: str) -> None:
        self._pieces = pieces
        self._label = label
        self._text = ""
        self._at = 0
        self._lines_passed = 0
        self._counted_to = 0

    def peek(self) -> str:
        """Move to the next character that is no blank or comment, and return it; "" at the end."""
        while True:
            if not (found := _NOT_BLANK.search(self._text, self._at)):
                self._at = len(self._text)
                if not self._read_more():
                    return ""
                continue
            self._at = found.start()
            if found[0] != "/":
                return found[0]
            if found.end() == len(self._text):
                self._read_more()
            if not self._text.startswith("//", self._at):
                return "/"
            self.skip_row()

    def skip(self, char: str) -> bool:
        found = self.peek() == char
        self._at += found
        return found

    def at_array(self, is_first: bool) -> bool:
        return self.peek() == "[" if is_first else bool(_ARRAY.match(self._text, self._at))

    def grid(self) -> list[Any] | None:
        """An array of arrays, if one starts here."""
        if not _GRID.match(self._text, self._at):
            return None
        value, end = self._parse()
        if not all(isinstance(cells, list) for cells in value):
            return None
        grid: list[Any] = to_json_value(self._accept(value, end))
        return grid

    def skip_row(self) -> None:
        """Move past this line. If it only opens a row, move past that row's indented lines too."""
        is_spread = self._text[self._at : self._at + 80].partition("\n")[0].strip() == "{"
        end = re.compile(r"\n(?=[^\s}\]])" if is_spread else r"\n")
        while not (found := end.search(self._text, self._at)):
            self._at = max(self._at, len(self._text) - 1)
            if not self._read_more():
                self._at = len(self._text)
                return
        self._at = found.end()

    def whole_line(self) -> Fields | None:
        """The fast way to read a row, for one that is strict JSON and fills its line."""
        if self._at and self._text[self._at - 1] != "\n":
            return None
        end = self._text.find("\n", self._at)
        if end < 0:
            return None
        try:
            row: Fields = _FAST.decode(self._text[self._at : end])
        except (ValueError, msgspec.DecodeError, RecursionError):
            return None
        return self._accept(row, end) if row else None

    def row(self) -> Fields:
        if self.peek() != "{":
            shown = self._text[self._at : self._at + 40].partition("\n")[0]
            raise self.error(
                f"expected a JSON object, but found {shown!r}. "
                'Write each row as an object, such as {"query": "..."}.'
            )
        value, end = self._parse()
        row: Fields = to_json_value(self._accept(value, end))
        return row

    def error(self, problem: str) -> InputError:
        return _BadRowError(f"{self._label}, line {self._line(self._at)}: {problem}")

    def _line(self, position: int) -> int:
        """Lines are counted once, so that many bad rows take linear time."""
        self._lines_passed += self._text.count("\n", self._counted_to, self._at)
        self._counted_to = self._at
        return self._lines_passed + self._text.count("\n", self._at, position) + 1

    def _accept(self, row: _Value, end: int) -> _Value:
        text, start = self._text, self._at
        if end - start > limits.MAX_ROW_SIZE:
            raise self.error(limits.TOO_LARGE)
        brackets = text.count("{", start, end) + text.count("[", start, end)
        if brackets > limits.MAX_NESTING and limits.too_deep(row):
            raise self.error(limits.TOO_DEEP)
        self._at = end
        return row

    def _parse(self) -> tuple[Any, int]:
        while True:
            try:
                return _TOLERANT.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut_off = error.msg.startswith("Unterminated string")
                cut_off = cut_off or error.pos + _LONGEST_TOKEN >= len(self._text)
                if not (self._drop_last_commas(error.pos) or (cut_off and self._read_more())):
                    raise self._syntax_error(error) from None
            except RecursionError:
                raise self.error(limits.TOO_DEEP) from None
            except ValueError:
                raise self.error("a number has too many digits. Put it in quotes.") from None

    def _drop_last_commas(self, position: int) -> bool:
        """If a comma before a closing bracket is the fault, blank all such commas in the window."""
        text, start = self._text, self._at
        comma = _LAST_COMMA.match(text, max(text.rfind(",", start, position + 1), start))
        if not comma or comma.end() <= position:
            return False
        rest = _STRING_OR_LAST_COMMA.sub(lambda found: found[1] or " ", text[start:])
        self._text = text[:start] + rest
        return self._text != text

    def _syntax_error(self, error: json.JSONDecodeError) -> InputError:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        cure = "Fix or remove the row."
        if error.msg.startswith("Invalid control"):
            cause = "a string is not closed, or holds a raw line break or tab"
            cure = r"Close it, or write them as \n and \t."
        line = self._line(error.pos)
        near = self._text[max(self._at, error.pos - 30) : error.pos + 20]
        place = "" if line == self._line(self._at) else f" on line {line},"
        return self.error(f"the row is not valid JSON ({cause},{place} near {near!r}). {cure}")

    def _read_more(self) -> bool:
        """Drop what is done, and at least double the rest, so that a long row takes linear time."""
        held = len(self._text) - self._at
        if held > limits.MAX_ROW_SIZE:
            raise self.error(limits.TOO_LARGE)
        fresh, size = [], 0
        for piece in self._pieces:
            fresh.append(piece)
            size += len(piece)
            if size > min(held, limits.MAX_ROW_SIZE - held):
                break
        if size:
            self._lines_passed, self._counted_to = self._line(self._at) - 1, 0
            self._text, self._at = "".join([self._text[self._at :], *fresh]), 0
        return size > 0
