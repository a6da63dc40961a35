"""Rows from CSV and its relatives, with the delimiter found from the content."""

import csv
import io
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import NamedTuple

from gradewell._core.errors import InputError
from gradewell._core.values import Fields
from gradewell._data.readers import limits
from gradewell._data.readers.downloads import unguarded
from gradewell._data.readers.reading import OnBadRow, refuse
from gradewell._data.readers.table import (
    Cells,
    Record,
    filled,
    find_header,
    table_rows,
    usual_names,
)

_DELIMITERS = ",;\t|"
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t ]*(?:\n|\Z)', re.IGNORECASE)
_SAMPLE_RECORDS = 100
_SAMPLE_SIZE = 2**20
_NEEDLESS_QUOTES = re.compile(r'(?:^|\t)"[^\s",;][^",;\t]*(?<!\s)"(?=\t|$)')

_field_limit_lock = threading.RLock()


def delimited_rows(
    head: str, rest: Iterator[str], label: str, default: str, on_bad_row: OnBadRow
) -> Iterator[Fields]:
    """`head` is the start of the text; `default` is the delimiter where it shows none."""
    with _large_cells():
        if declared := _DECLARATION.match(head):
            head = "\n" + head[declared.end() :]
        delimiter = declared[1] if declared else _find_delimiter(head, label, default)
        spaced = _is_spaced(_sample(head, delimiter), head, delimiter)
        records = _Records(chain([head], rest), label, on_bad_row).read(delimiter, spaced)
        yield from table_rows(records, f"{label}, line", on_bad_row)


def download_rows(pieces: Iterator[str], label: str, on_bad_row: OnBadRow) -> Iterator[Fields]:
    """Rows from a CSV of our own, in which nothing needs finding out or tidying."""
    with _large_cells():
        records = _Records(pieces, label, on_bad_row).read(",", spaced=False)
        _, header = next(records)
        names = list(map(unguarded, header))
        joined = [f'\ufeff"{header[0]}"', *header[1:]]  # the header of a second file, appended
        for number, cells in records:
            if cells and len(cells) != len(names):
                problem = f"the row has {len(cells)} cells, but the header has {len(names)}."
                on_bad_row(limits.line_error(label, number, f"{problem} Mend or remove it."))
            elif cells and cells != joined:
                yield dict(zip(names, map(unguarded, cells), strict=True))


@contextmanager
def _large_cells() -> Iterator[None]:
    """The csv module has one limit for the whole process, so borrow it and hand it back."""
    with _field_limit_lock:
        previous = csv.field_size_limit(2 * limits.MAX_ROW_SIZE)
        try:
            yield
        finally:
            csv.field_size_limit(previous)


class _Records:
    """Splits text into records, and stops at one that outgrows the limit."""

    def __init__(self, pieces: Iterator[str], label: str, on_bad_row: OnBadRow) -> None:
        self._pieces = pieces
        self._label = label
        self._on_bad_row = on_bad_row
        self._start = 1  # the current record's first line
        self._size = 0  # and its length so far

    def read(self, delimiter: str, spaced: bool) -> Iterator[Record]:
        lines = self._lines()
        if delimiter == "\t":
            lines = self._with_tsv_quoting(lines)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
        has_header = False
        while True:
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                # Each line that the quote swallowed may have been a row.
                for _ in range(self._start, reader.line_num + 1):
                    report = self._on_bad_row if has_header else refuse
                    report(self._quote_error(str(error), reader.line_num))
            else:
                has_header = has_header or bool(filled(cells))
                yield self._start, cells
            self._start, self._size = reader.line_num + 1, 0

    def _quote_error(self, error: str, line: int) -> InputError:
        cause = f"a quoted cell goes on after its closing quote on line {line}"
        cause = "a quote opens a cell and is never closed" if "end of data" in error else cause
        cure = 'Enclose the whole cell in quotes, and double each quote inside it ("").'
        return limits.line_error(self._label, self._start, f"{cause}. {cure}")

    def _with_tsv_quoting(self, lines: Iterator[str]) -> Iterator[str]:
        """Many programs write TSV with no quoting. Its lines are quoted here, as csv expects."""
        above = ""
        for line in lines:
            if line.startswith('"') or '\t"' in line:
                break
            above = line if line.strip() else above
            yield line
        else:
            return
        ahead = [line]
        while self._size < _SAMPLE_SIZE and (line := next(lines, "")):
            ahead.append(line)
        lines = chain(ahead, lines)
        yield from map(_quoted, lines) if _has_no_quoting(above, ahead) else lines

    def _lines(self) -> Iterator[str]:
        parts: list[str] = []
        for piece in self._pieces:
            for part in io.StringIO(piece):
                self._size += len(part)
                if self._size > limits.MAX_ROW_SIZE:
                    problem = f"{limits.TOO_LARGE} An unclosed quote can also cause this."
                    raise limits.line_error(self._label, self._start, problem)
                parts.append(part)
                if part[-1] == "\n":
                    yield "".join(parts)
                    parts.clear()
        if last := "".join(parts).removesuffix("\x1a"):  # the end-of-file mark of DOS tools
            yield last


def _has_no_quoting(above: str, lines: list[str]) -> bool:
    """Whether each line has the tabs of the one above, and its quotes are not a CSV writer's."""
    lines = [line for line in lines if line.strip()]
    tabs = (above or lines[0]).count("\t")
    if not tabs or any(line.count("\t") != tabs for line in lines):
        return False
    try:
        widths = [len(cells) for cells in csv.reader(lines, delimiter="\t", strict=True)]
    except csv.Error:
        return True
    # A writer that quotes plain words would have quoted the header too.
    has_needless = bool(above) and any(map(_NEEDLESS_QUOTES.search, lines))
    return has_needless or widths != [tabs + 1] * len(lines)


def _quoted(line: str) -> str:
    return '"' + line.removesuffix("\n").replace('"', '""').replace("\t", '"\t"') + '"\n'


class _Fit(NamedTuple):
    """How well a delimiter explains a text, strongest evidence first."""

    usual_names: int
    regular_rows: float
    plain_names: bool


def _sample(head: str, delimiter: str, *, spaced: bool = False) -> list[Cells]:
    lines = io.StringIO(head.lstrip("\n"))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced)
    return list(islice(reader, _SAMPLE_RECORDS))


def _table(rows: list[Cells]) -> tuple[Cells, list[Cells]]:
    start = find_header(rows)
    if start is None:
        return [], []
    return rows[start], [cells for cells in rows[start + 1 :] if filled(cells)]


def _find_delimiter(head: str, label: str, default: str) -> str:
    tables = {delimiter: _table(_sample(head, delimiter)) for delimiter in _DELIMITERS}
    fits = {delimiter: _fit(*table) for delimiter, table in tables.items() if len(table[0]) > 1}
    if not fits:
        _refuse_hidden_table(tables, label)
        return default
    best = [delimiter for delimiter, fit in fits.items() if fit == max(fits.values())]
    if "\t" in best:  # names often hold the other delimiters, but hardly a tab
        return "\t"
    if len(best) > 1:
        problem = (
            f"both {best[0]!r} and {best[1]!r} could be the delimiter. "
            f'Name the right one in a new first line, such as "sep={best[1]}".'
        )
        raise limits.line_error(label, 1, problem)
    return best[0]


def _fit(header: Cells, body: list[Cells]) -> _Fit:
    regular = sum(len(cells) == len(header) for cells in body) / max(len(body), 1)
    plain = not any('"' in name or name.startswith(" ") for name in header)
    return _Fit(usual_names(header), regular, plain)


def _refuse_hidden_table(tables: dict[str, tuple[Cells, list[Cells]]], label: str) -> None:
    """One name above lines that all split alike: a single column, or a title above a table?"""
    for delimiter, (header, body) in tables.items():
        widths = {len(cells) for cells in body}
        if len(body) > 1 and len(widths) == 1 and widths != {1} and not usual_names(header):
            problem = (
                f"this could be a title or the name of a single column, since {delimiter!r} "
                "splits every line below it. Remove a title; put double quotes around the cells "
                "of a single column."
            )
            raise limits.line_error(label, 1, problem)


def _is_spaced(rows: list[Cells], head: str, delimiter: str) -> bool:
    """Whether a space follows every delimiter, as in a file typed by hand."""
    header, _ = _table(rows)
    if len(header) < 2 or not all(name.startswith(" ") for name in header[1:]):
        return False
    _, body = _table(_sample(head, delimiter, spaced=True))
    delimiters = sum(len(filled(cells[1:])) for cells in [header, *body])
    spaces = head.count(f"{delimiter} ") + head.count(f'{delimiter}"')  # none need precede a quote
    return spaces >= delimiters and not header[0].startswith(" ")
