"""Rows from a grid of text cells, below its header. CSV files and worksheets share these rules.

A title above the header is skipped if the header has a usual name such as "query", or if the title
is one cell that is padded with delimiters, is followed by a blank row, or has three words or more.
A row with too many or too few cells, or a value in an unnamed column, is an error, since its cells
may have shifted.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from gradewell._core.errors import InputError
from gradewell._core.values import Fields
from gradewell._data.readers.reading import OnBadRow, refuse

Cells = list[str]
Record = tuple[int, Cells]  # the number of the line that it starts on, and its cells

_SAMPLE_RECORDS = 50

_MAX_TITLE_ROWS = 20
# Not required of any file: they are evidence of which row is the header.
_USUAL_NAME = re.compile(
    r"query|question|prompt|input|response|answer|output|contexts?|reference|conversation"
    r"|messages|ground[ _-]?truth|expected([ _-]?(answer|output))?",
    re.IGNORECASE,
)
_NAME = re.compile(r"[^\W\d][\w ./()%#-]{0,40}(?<!\.)")


def table_rows(
    records: Iterator[Record], place: str, on_bad_row: OnBadRow = refuse
) -> Iterator[Fields]:
    """A table's rows. `place` starts each message, before a record's number: "data.csv, line"."""
    sample, failure = _sample(records)
    start = find_header([cells for _, cells in sample])
    if start is not None:
        body = sample[start + 1 :]
        layout = _Layout(sample[start], [cells for _, cells in body if filled(cells)], place)
        for number, cells in chain(body, records):
            if any(map(str.strip, cells)) and not layout.repeats_header(cells):
                try:
                    yield layout.row(number, cells)
                except InputError as error:
                    on_bad_row(error)
    if failure:
        raise failure


def _sample(records: Iterator[Record]) -> tuple[list[Record], InputError | None]:
    """The first records. A fault among them waits its turn, since a limit may stop before it."""
    sample: list[Record] = []
    try:
        first = next((record for record in records if filled(record[1])), None)
        for record in chain([first] if first else [], islice(records, _SAMPLE_RECORDS)):
            sample.append(record)
    except InputError as error:
        return sample, error
    return sample, None


class _Layout:
    """Which cell of a record belongs to which column."""

    def __init__(self, header: Record, body: list[Cells], place: str) -> None:
        self._place = place
        self._number, self._header = header
        names = [cell.replace("\ufeff", "").strip() for cell in self._header]
        self._columns = [(name, index) for index, name in enumerate(names) if name]
        self._unnamed = [index for index, name in enumerate(names) if not name]
        if not self._columns:
            raise self._error(self._number, "the header has no names. Name each column.")
        if not names[0] and _counts_rows(body):
            self._unnamed.remove(0)
        self._min_cells = self._columns[-1][1] + 1
        # A delimiter after the last cell is a habit if every row has it, and else a shifted row.
        self._max_cells = max(len(names), min(map(len, body), default=0))
        self._unnamed += range(len(names), self._max_cells)
        name, count = Counter(name for name, _ in self._columns).most_common(1)[0]
        if count > 1:
            problem = f'the header names {count} columns "{name[:60]}". Give each its own name.'
            raise self._error(self._number, problem)

    def repeats_header(self, cells: Cells) -> bool:
        """As happens where files were joined. In a single column it may as well be a value."""
        header = self._header
        return (
            cells[-1] == header[-1]
            and len(self._columns) > 1
            and [cells[0].lstrip("\ufeff"), *cells[1:]] == header
        )

    def row(self, number: int, cells: Cells) -> Fields:
        if not self._min_cells <= len(cells) <= self._max_cells:
            raise self._wrong_width(number, cells)
        for index in self._unnamed:
            if index < len(cells) and cells[index].strip():
                if index >= len(self._header):
                    raise self._wrong_width(number, cells)
                raise self._error(
                    number,
                    f"column {index + 1} holds {cells[index][:40]!r}, but has no name in the "
                    "header. Name the column or remove it; if the first row is a title, remove it.",
                )
        return {name: cells[index] for name, index in self._columns}

    def _wrong_width(self, number: int, cells: Cells) -> InputError:
        if len(cells) < self._min_cells:
            cure = "Add the missing cells, and put double quotes around a cell with a line break."
        else:
            cure = (
                "Put double quotes around a cell that holds the delimiter (such as a comma); "
                f"if line {self._number} is a title, remove it."
            )
        return self._error(
            number,
            f"the row has {len(cells)} cell{'s' * (len(cells) != 1)}, but the header on line "
            f"{self._number} has {len(self._header)}. {cure}",
        )

    def _error(self, number: int, problem: str) -> InputError:
        return InputError(f"{self._place} {number}: {problem}")


def _counts_rows(body: list[Cells]) -> bool:
    """Whether the first column is the row index that pandas and R write."""
    numbers = [cells[0] for cells in body]
    return bool(body) and any(
        numbers == [str(start + offset) for offset in range(len(body))] for start in (0, 1)
    )


def filled(cells: Cells) -> Cells:
    return [cell for cell in cells if cell.strip()]


def usual_names(cells: Cells) -> int:
    return sum(bool(_USUAL_NAME.fullmatch(cell.strip())) for cell in cells)


def find_header(rows: Sequence[Cells]) -> int | None:
    """The header's index: the first row with content, unless that is evidently a title."""
    content = [index for index, cells in enumerate(rows) if filled(cells)]
    if not content:
        return None
    candidates = [
        index
        for count, index in enumerate(content[1 : _MAX_TITLE_ROWS + 1], start=1)
        if _follows_title(
            rows[index], [rows[above] for above in content[:count]], index - content[0] > count
        )
    ]
    return max(candidates, key=lambda index: usual_names(rows[index]), default=content[0])


def _follows_title(cells: Cells, above: list[Cells], set_apart: bool) -> bool:
    names = filled(cells)
    usual = usual_names(names)
    if usual_above := max(map(usual_names, above)):
        return usual > usual_above and len(names) > max(len(filled(row)) for row in above)
    padded = all(len(row) >= len(cells) for row in above)
    # Without padding, a space after the delimiter suggests a sentence in a single column.
    if not usual and not all(_NAME.fullmatch(name.strip() if padded else name) for name in names):
        return False
    title_width = max(len(filled(row)) for row in above)
    if title_width > 1:  # such as "Exported by,Sales"
        return usual > 0 and (len(names) > title_width or (set_apart and usual > 1))
    reads_as_title = set_apart or len(filled(above[0])[0].split()) > 2
    if len(names) == 1:
        return usual > 0 and reads_as_title and len(above) == 1
    return usual > 0 or padded or reads_as_title
