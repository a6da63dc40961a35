"""The row on which an evaluator is tried: a field for each column."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import msgspec

from gradewell._core.errors import InputError
from gradewell._core.values import Fields, as_text
from gradewell._data import namespaces
from gradewell._data.input_names import guess_roles, spellings_of
from gradewell._data.paths import find_name
from gradewell._evaluators.base import Evaluator
from gradewell._server.portal.forms import Form

_MOST_COLUMNS = 200
_CONVERSATION = "conversation"


@dataclass
class Cell:
    column: str
    text: str = ""
    is_json: bool = False
    is_input: bool = True
    is_needed: bool = False


def cells_in(form: Form) -> list[Cell]:
    marked = form.texts("json")
    pairs = islice(zip(form.texts("column"), form.texts("value"), strict=False), _MOST_COLUMNS)
    return [Cell(column, text, column in marked) for column, text in pairs]


def cells_of(row: Fields) -> list[Cell]:
    given = ((key, value) for key, value in namespaces.item_of(row).items() if value is not None)
    return [
        Cell(column, as_text(value), not isinstance(value, str))
        for column, value in islice(given, _MOST_COLUMNS)
    ]


def needed_columns(evaluator: Evaluator) -> list[str]:
    """The columns that an evaluator needs. A grader's inputs are paths, such as item.answer."""
    if evaluator.takes.form != "paths":
        return list(evaluator.inputs)
    parts = map(namespaces.split, evaluator.inputs)
    names = (head if within == "item" else "response" for within, head, _ in parts)
    return list(dict.fromkeys(filter(None, names)))


def fitted(cells: list[Cell], evaluator: Evaluator, mapping: Mapping[str, Any]) -> list[Cell]:
    """A cell for each input first, and then the other cells that hold something."""
    spare = {cell.column: cell for cell in cells if cell.text}
    needed = needed_columns(evaluator)
    optional = [*evaluator.optional_inputs, *[_CONVERSATION] * evaluator.takes.conversation]
    first, guessed = [], guess_roles(list(spare), has_responses=True)
    for name in dict.fromkeys([*needed, *optional]):
        mapped = mapping.get(name)
        names = [mapped] if isinstance(mapped, str) and "${" not in mapped else spellings_of(name)
        own = [each for each in names if each == name or each not in needed] or names
        column = next(filter(None, (find_name(each, spare) for each in own)), None)
        if column is None and (likely := guessed.get(name, "")) in spare and likely not in needed:
            column = own[0]
            spare[column] = replace(spare.pop(likely), column=column)
        cell = spare.pop(column) if column else Cell(own[0], is_json=name == _CONVERSATION)
        cell.is_needed = name in needed
        first.append(cell)
    return [*first, *(replace(cell, is_input=False) for cell in spare.values())]


def row_of(cells: list[Cell]) -> Fields:
    row: Fields = {}
    for cell in cells:
        if cell.is_json and cell.text.strip():
            try:
                row[cell.column] = msgspec.json.decode(cell.text)
            except (msgspec.DecodeError, RecursionError) as error:
                raise InputError(f"{cell.column} is marked as JSON, but is not: {error}") from None
        elif cell.text or cell.is_needed:
            row.setdefault(cell.column, cell.text or None)  # one that is left blank is missing
    if not any(cell.text for cell in cells):
        raise InputError("There is nothing to score. Type a row, or fill one in from a dataset.")
    return row
