"""The groups that a run's rows fall into: by value, by range, by word and by length."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, product, repeat
from typing import Any, NamedTuple

import numpy as np

from gradewell._core.errors import InputError
from gradewell._core.spec import TARGET
from gradewell._core.values import Fields, digest, one_line
from gradewell._data.input_names import KNOWN_COLUMNS, SPELLINGS
from gradewell._data.paths import leaves
from gradewell._data.where import Where, values_in
from gradewell._reports.explaining.result import Kind
from gradewell._reports.rows.excerpts import Excerpts, mapped_to
from gradewell._reports.run import ScoredRun
from gradewell._reports.table.columns import Mask, Positions, Values
from gradewell._text.tokens import topic_words

BY_LABEL = "weak_spot"  # in a filter of rows, as in: weak_spot=query has "refund"

_CUTS = np.linspace(0.05, 0.95, 19)  # the quantiles at which ranges start and end
_LEAST_ROWS = 2
_LONGEST_VALUE = 120
_MOST_COLUMNS = 200
_MOST_LEVELS = 100  # with more values, a numeric column has only ranges, and one of ids nothing
_MOST_CHARACTERS = 2000  # of a query, that its words are taken from
_COMMONEST_WORD = 0.75  # of the rows; a word in more of them marks no spot
_ID = re.compile(r"(?i:(?:^|[\W_])(?:ids?|uuid|guid)$)|[a-z]I[dD]s?$")
_TEXTS = {
    *(*SPELLINGS["response"], *KNOWN_COLUMNS["response"], "context"),
    *(*SPELLINGS["query"], *SPELLINGS["conversation"]),
}


class Group(NamedTuple):
    column: str
    kind: Kind
    value: str
    rows: Positions

    @property
    def label(self) -> str:
        """The group in words, which is also its name in a filter."""
        if self.kind == "value":
            return f"{self.column} = {self.value}" if self.value else f"{self.column} is blank"
        if self.kind == "word":
            return f'{self.column} has "{self.value}"'
        return f"{self.column} {self.value}{' characters' if self.kind == 'length' else ''}"

    @property
    def where(self) -> str | None:
        """The filter that picks it: a condition on its column, or else its label."""
        ways = [(self.column, self.value)] if self.kind == "value" else []
        for (column, value), quote in product([*ways, (BY_LABEL, self.label)], ("", '"', "'")):
            with suppress(InputError):
                text = f"{column}={quote}{value}{quote}"
                if [each[1:] for each in Where.parse([text])] == [(column, value, False)]:
                    return text
        return None

    @property
    def is_of_response(self) -> bool:
        return (self.column, self.kind) == ("response", "length")


class Grouping(NamedTuple):
    """All of a run's groups, and which rows repeat each other."""

    groups: list[Group]
    questions: Positions  # equal for rows with the same query and context
    responses: Positions  # equal for rows with the same response


class _Index:
    """The rows that have each name, gathered in flat arrays."""

    def __init__(self, *, is_of_ids: bool = False) -> None:
        self.is_of_ids = is_of_ids
        self.codes: defaultdict[str, int] = defaultdict(count().__next__)
        self._cells, self._rows = array("I"), array("I")

    def add(self, position: int, names: Iterable[str]) -> None:
        for name in names:
            self._cells.append(self.codes[name])
            self._rows.append(position)

    def groups(self, column: str, kind: Kind) -> Iterator[Group]:
        cells = np.asarray(self._cells)
        rows = np.asarray(self._rows, np.intp)[cells.argsort(kind="stable")]
        ends = np.bincount(cells).cumsum().tolist()
        for name, start, end in zip(self.codes, [0, *ends], ends, strict=False):
            if end - start >= _LEAST_ROWS:
                yield Group(column, kind, name, rows[start:end])

    def fill(self, size: int) -> None:
        """Gives the rows that lack the column a blank value."""
        for position in np.delete(np.arange(size), np.asarray(self._rows)).tolist():
            self.add(position, [""])

    def numbers(self, size: int) -> Values | None:
        """Each row's number, if no row has anything else. A CSV file holds them as text."""
        with suppress(ValueError):
            if len(self._rows) == size:
                numbers = np.empty(size)
                levels = np.array([float(name or "nan") for name in self.codes])
                numbers[np.asarray(self._rows)] = levels[np.asarray(self._cells)]
                return numbers
        return None


def grouping_of(run: ScoredRun) -> Grouping:
    """In one pass over the rows. Of repeats the first is read, since it owes nothing to a score."""
    size, excerpts = run.spec.data.rows, Excerpts(run.spec)
    words, columns = _Index(), _Columns(run)
    lengths = np.zeros((size, 3))
    questions, responses = np.zeros((2, size), np.intp)
    asked_in = "query"
    for position, (fields, output) in enumerate(_rows(run)):
        asked_in, query = excerpts.users_words(fields, output)
        context, response = excerpts.context(fields, output), excerpts.response(fields, output).text
        columns.add(position, fields, query if asked_in == "query" else None)
        words.add(position, topic_words(query[:_MOST_CHARACTERS]))
        has_response = response or output or not run.spec.target
        lengths[position] = len(query), len(context), len(response) if has_response else np.nan
        questions[position] = hash((query, context)) if query or context else position
        responses[position] = hash(response)
    groups = list(columns.groups(size))
    groups += (g for g in words.groups(asked_in, "word") if g.rows.size <= _COMMONEST_WORD * size)
    for name, numbers in zip((asked_in, "context", "response"), lengths.T, strict=True):
        groups += _ranges(name, "length", numbers)
    return Grouping(groups, questions, responses)


def rows_in_group(run: ScoredRun, label: str, known: Group | None = None) -> Mask:
    """The rows of the group with this label. They are kept, so that its list opens at once."""

    def find() -> bytes:
        group = known or next((g for g in grouping_of(run).groups if g.label == label), None)
        if group is None:
            raise InputError(f"This run has no group of rows called: {one_line(label, 80)}")
        return np.packbits(np.isin(np.arange(run.table.size), group.rows)).tobytes()

    bits = np.frombuffer(run.kept(f"group/{digest(label)}", find), np.uint8)
    return np.unpackbits(bits, count=run.table.size).astype(bool)


def _rows(run: ScoredRun) -> Iterator[tuple[Fields, Fields]]:
    """Each row's data, and what the target gave for it."""
    if not run.spec.target:
        yield from zip(run.data(), repeat({}))
        return
    for row in run.rows():
        outcome = row.outcomes[0].get(TARGET)
        yield row.fields, (outcome and outcome.output) or {}


class _Columns:
    """The data's columns, nested ones too, but for rows' ids, long texts and what the app said."""

    def __init__(self, run: ScoredRun) -> None:
        roles = ("query", "conversation", "context", "response")
        mapped = {path for role in roles for _, path in mapped_to(run.spec, role)}
        self._texts = _TEXTS | mapped
        self._indexes: dict[tuple[str | int, ...], _Index | None] = {}

    def add(self, position: int, fields: Fields, query: str | None) -> None:
        indexes = self._indexes
        for path, cell in leaves(fields):
            if path not in indexes and len(indexes) < _MOST_COLUMNS:
                is_unfit = (bool(query) and cell == query) or self._is_unfit(_name(path))
                indexes[path] = None if is_unfit else _Index(is_of_ids=is_id(_name(path)))
            if (index := indexes.get(path)) is not None:
                names = _values(cell)
                index.add(position, names)
                has_many_ids = index.is_of_ids and len(index.codes) > _MOST_LEVELS
                if has_many_ids or max(map(len, names)) > _LONGEST_VALUE:
                    indexes[path] = None

    def _is_unfit(self, name: str) -> bool:
        is_text = not self._texts.isdisjoint([name, name.lower(), name.removeprefix("item.")])
        return is_text or name.startswith(("outputs.", "sample."))

    def groups(self, size: int) -> Iterator[Group]:
        for path, index in self._indexes.items():
            if index is None:
                continue
            index.fill(size)
            numbers = None if index.is_of_ids else index.numbers(size)
            values = index.groups(_name(path), "value")
            is_few = numbers is None or len(index.codes) <= _MOST_LEVELS
            yield from (each for each in values if is_few or not each.value)
            if numbers is not None and not (np.diff(numbers) == 1).all():  # as row numbers go
                yield from _ranges(_name(path), "range", numbers)


def is_id(column: str) -> bool:
    return bool(_ID.search(column))


def _name(path: tuple[str | int, ...]) -> str:
    return ".".join(map(str, path))


def _values(cell: Any) -> Iterable[str]:
    """As a condition on rows reads them, to which 2.0 is 2."""
    if isinstance(cell, str) and "[" not in cell:
        return (cell,)
    is_whole = isinstance(cell, float) and cell.is_integer()
    return dict.fromkeys(values_in(int(cell) if is_whole else cell))


def _ranges(column: str, kind: Kind, numbers: Values) -> Iterator[Group]:
    """From each cut upwards, and below it. Their rows are views of one array."""
    order = numbers.argsort(kind="stable")
    order = order[np.isfinite(numbers[order])]
    ranked = numbers[order]
    if not order.size:
        return
    levels = ranked[(_CUTS * order.size).astype(int)]
    edges = [np.searchsorted(ranked, levels, side) for side in ("left", "right")]
    for cut in np.unique(np.where(edges[0] > 0, *edges)).tolist():
        if cut < order.size:
            yield Group(column, kind, f">= {ranked[cut]:.15g}", order[cut:])
            yield Group(column, kind, f"<= {ranked[cut - 1]:.15g}", order[:cut])
