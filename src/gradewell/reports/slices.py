"""A run's summary for each value of a column."""

import math

from gradewell.core.errors import InputError
from gradewell.data.paths import require_name
from gradewell.reports.report import Report
from gradewell.reports.summary import Summary
from gradewell.reports.tallies import RowsTally, group_name

MOST_SLICES = 200


def slices_of(report: Report, column: str) -> dict[str, Summary]:
    """In the order of the values; rows that have none come last, as "(missing)"."""
    spec = report.run.spec
    column = require_name(column, spec.data.columns, spec.data.label, "to slice by")
    tallies: dict[str | None, RowsTally] = {}
    for row in report.stored_rows():
        name = group_name(row.fields.get(column))
        if name not in tallies:
            tallies[name] = RowsTally(spec)
            if len(tallies) - (None in tallies) > MOST_SLICES:
                raise InputError(
                    f'The column "{column}" has more than {MOST_SLICES} different values, too many '
                    "to slice by. Choose one that sorts rows into a few groups, such as a topic."
                )
        tallies[name].add(row)
    missing = "(missing)"
    while missing in tallies:  # the data may have that very text
        missing = f"({missing})"
    return {
        missing if name is None else name: tallies[name].summary(usage={}, aggregates={})
        for name in sorted(tallies, key=_order)
    }


def _order(name: str | None) -> tuple[bool, float, str]:
    """Numbers by size, then words."""
    if name is None:
        return True, 0, ""
    try:
        size = float(name)
    except ValueError:
        size = math.inf
    return False, size if math.isfinite(size) else math.inf, name.casefold()
