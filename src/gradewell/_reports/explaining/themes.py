"""The themes that are stored for some cases, with their counts and examples."""

from collections.abc import Callable, Sequence

from gradewell._core.scores import OTHER, UNASSIGNED
from gradewell._reports.explaining.cases import Cases
from gradewell._reports.explaining.result import Example, Theme, Theming
from gradewell._reports.sortings import sortings_of

_EXAMPLES = 3


def themes_of(
    cases: Cases, examples_at: Callable[[Sequence[int]], list[Example]]
) -> tuple[list[Theme], Theming | None]:
    """The largest first, and then "other" and "unassigned". None is empty."""
    sortings = sortings_of(cases.run)
    sorting = next((each for each in sortings if each.subject == cases.subject), None)
    if sorting is None:
        return [], None
    assigned = sum(len(rows) for name, rows in sorting.positions.items() if name != UNASSIGNED)
    is_default = sorting is sortings[0] and sorting.is_of_all_failures
    themes = [
        Theme(
            name=name,
            description=sorting.descriptions[name],
            count=len(positions),
            share=None if name == UNASSIGNED else len(positions) / assigned,
            where=f'theme="{name if is_default else sorting.tagged(name)}"',
            rows=[position + 1 for position in positions],
            examples=[] if name == UNASSIGNED else examples_at(positions[:_EXAMPLES]),
        )
        for name, positions in sorting.positions.items()
        if positions
    ]
    themes.sort(key=lambda each: (each.name == UNASSIGNED, each.name == OTHER, -each.count))
    return themes, Theming(sorting.judge, sorting.created_at, assigned, sorting.usage)
