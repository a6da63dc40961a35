"""A run's slices, on the terminal and as JSON."""

from collections.abc import Mapping

from rich.console import Console
from rich.text import Text

from gradewell._cli.views import coverage, plain_table
from gradewell._core.values import one_line
from gradewell._reports.browsing.slices import Slice
from gradewell._reports.measures import Measure
from gradewell._reports.wording import interval, number, percent
from gradewell._stats.estimate import Estimate


def print_slices(out: Console, column: str, slices: Mapping[str, Slice]) -> None:
    """Measure by measure, so that the numbers to compare stand together."""
    by_measure: dict[str, list[tuple[str, Measure, Estimate]]] = {}
    for name, each in slices.items():
        for measure, estimate in each.measured:
            if not measure.metric.is_part:
                by_measure.setdefault(measure.key, []).append((name, measure, estimate))
    if not by_measure:
        return
    heading = f"by {one_line(column, 40)}"
    table = plain_table("metric", heading, "value", "95% interval", "scored", right=("value",))
    for lines in by_measure.values():
        for index, (name, measure, estimate) in enumerate(lines):
            table.add_row(
                "" if index else one_line(measure.label, 60),
                one_line(name, 60),
                Text((percent if measure.is_rate else number)(estimate.value), "bold"),
                Text(interval(estimate, is_rate=measure.is_rate), "dim"),
                coverage(estimate),
            )
    out.print()
    out.print(table)


def slices_json(slices: Mapping[str, Slice]) -> dict[str, dict[str, Estimate]]:
    """For `print_json`: each slice in the shape of a result's `summary`."""
    return {
        name: {measure.key: estimate for measure, estimate in each.measured}
        for name, each in slices.items()
    }
