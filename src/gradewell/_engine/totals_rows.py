"""Telling a row of totals, as people add under a table, from a case to evaluate."""

import re
from collections.abc import Iterable

from gradewell._core.scores import Failure
from gradewell._core.values import Fields, is_blank
from gradewell._data.input_names import guess_roles
from gradewell._engine.plan import Plan
from gradewell._store.results import StoredRow

TOTALS = Failure(
    "input", "this is a row of totals or units, with no case in it. Remove it from the data"
)

_LABEL = re.compile(
    r"\W*((grand |sub-?)?total[se]?|sum|average|avg|mean|overall|gesamt\w*|summe|mittelwert"
    r"|durchschnitt|moyenne|promedio|totaal|razem|итого|合計|合计|总计|平均)"
    r"( \w+)?( \(.{1,20}\))?\W*",
    re.IGNORECASE,
)
# Such as $1,200 or 3 ms, or a unit under the header: (ms)
_FIGURE = re.compile(r"[\d\W]{1,30}([a-z]{1,3}\W?)?", re.IGNORECASE)


class TotalsRows:
    """A row of totals has a label such as "Total" or only figures, and its inputs are blank.

    An empty response beside a real question is no such row: it is a bad answer, and is scored.
    """

    def __init__(self, plan: Plan) -> None:
        columns = plan.dataset.columns
        read = set(guess_roles(columns, has_responses=True).values())
        for bound in plan.steps:
            read |= {str(each.column[0]) for each in bound.binding.sources.values() if each.column}
            read |= {name.removeprefix("item.") for name in bound.step.inputs if "." in name}
        self._inputs = read.intersection(columns)

    def __contains__(self, row: StoredRow) -> bool:
        has_blanks = ':""' in row.line or ":null" in row.line  # spares decoding most rows
        return has_blanks and bool(self._inputs) and self._are_totals(row.fields)

    def _are_totals(self, fields: Fields) -> bool:
        filled = {name: value for name, value in fields.items() if not is_blank(value)}
        first = next(iter(filled), None)
        if first is None or (self._inputs & filled.keys()) - {first}:
            return False
        label = filled[first]
        if isinstance(label, str) and (found := _LABEL.fullmatch(label)):
            # As an input, "Total cost?" is a question.
            is_alone = len(self._inputs) == len(filled) == 1
            return first not in self._inputs or (label.strip(" :") == found[1] and not is_alone)
        has_id = first == next(iter(fields))
        is_bare = len(self._inputs) > 1 and first not in self._inputs and not has_id
        return is_bare and _are_figures(filled.values())


def _are_figures(values: Iterable[object]) -> bool:
    return all(
        isinstance(value, str | int | float) and _FIGURE.fullmatch(str(value)) for value in values
    )
