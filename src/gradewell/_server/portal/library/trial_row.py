"""The row on which an evaluator is tried: a field for each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import msgspec

from gradewell._core.errors import InputError
from gradewell._core.values import Fields, compact_json
from gradewell._data.mapping import parse_reference
from gradewell._data.paths import find_path
from gradewell._evaluators.base import Evaluator
from gradewell._server.portal.forms import Form
from gradewell._server.portal.new.rows import Data
from gradewell._server.portal.new.wiring import Wiring

_MOST_COLUMNS = 1000
_CONVERSATION = "conversation"
_BLANKS = {"absent": None, "null": None, "text": ""}


@dataclass
class Cell:
    column: str
    text: str = ""
    is_json: bool = False
    if_blank: str = ""  # a key of _BLANKS for a dataset's column. Any other is then left out
    read_as: tuple[str, ...] = ()  # the evaluator's inputs that it holds
    is_needed: bool = False


def cells_in(form: Form) -> list[Cell]:
    marked = form.texts("json")
    fields = zip(*map(form.texts, ("column", "value", "if_blank")), strict=False)
    return [
        Cell(column, text, column in marked, if_blank)
        for column, text, if_blank in islice(fields, _MOST_COLUMNS)
    ]


def cells_of(row: Fields, columns: Sequence[str]) -> list[Cell]:
    """A cell for each of a dataset's columns, since a run binds its inputs by them all."""

    def cell(column: str) -> Cell:
        if (value := row.get(column)) is None:
            return Cell(column, if_blank="null" if column in row else "absent")
        if isinstance(value, str) and not {"\r", "\0"} & {*value}:  # which a browser would change
            return Cell(column, value, if_blank="text")
        return Cell(column, compact_json(value), is_json=True, if_blank="text")

    return list(map(cell, columns[:_MOST_COLUMNS]))


def row_of(cells: list[Cell]) -> Fields:
    row: Fields = {}
    for cell in cells:
        if cell.is_json and cell.text.strip():
            try:
                row[cell.column] = msgspec.json.decode(cell.text)
            except (msgspec.DecodeError, RecursionError) as error:
                raise InputError(f"{cell.column} is marked as JSON, but is not: {error}") from None
        elif cell.text or cell.if_blank in _BLANKS:
            row[cell.column] = cell.text or _BLANKS[cell.if_blank]
    return row


def row_for(evaluator: Evaluator, cells: list[Cell]) -> Fields:
    """To a grader, a cell that the row lacks is an error, and a null is a value."""
    if evaluator.takes.form == "paths":
        cells = [cell for cell in cells if cell.text or cell.if_blank != "absent"]
    return row_of(cells)


def mapping_for(row: Fields, evaluator: Evaluator) -> dict[str, Any]:
    """The mapping that a new evaluation guesses for such rows."""
    wiring = _wiring(row)
    return wiring.mapping("metrics", wiring.needs_of(evaluator).all)


def fitted(cells: list[Cell], evaluator: Evaluator, own: Mapping[str, Any]) -> list[Cell]:
    """A cell for each input, and then the row's others. `own` is the evaluator's own mapping."""
    row = row_of(cells)
    needs, mapping = _wiring(row).needs_of(evaluator), mapping_for(row, evaluator) | dict(own)
    names = [*needs.all, *[_CONVERSATION] * evaluator.takes.conversation]
    given = {c.column: replace(c, read_as=(), is_needed=False) for c in cells if c.column in row}
    inputs: dict[str, Cell] = {}
    for name in dict.fromkeys(names):
        reference = parse_reference(mapping.get(name))
        if name in own and not reference:  # it has a fixed value
            continue
        wanted = reference.path if reference else name
        column = str((find_path(row, wanted) or [wanted])[0])
        blank = Cell(column, is_json=column == _CONVERSATION)
        cell = inputs.setdefault(column, given.get(column, blank))
        cell.read_as += (name,)
        cell.is_needed |= name in needs.required
    return [*inputs.values(), *(cell for column, cell in given.items() if column not in inputs)]


def _wiring(row: Fields) -> Wiring:
    return Wiring(Data("The row", 1, list(row), [row]), {}, None, False)
