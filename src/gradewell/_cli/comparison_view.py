"""A comparison on the terminal."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from gradewell._cli.views import plain_table
from gradewell._core.values import one_line
from gradewell._reports.comparisons.comparison import Comparison, RowChange
from gradewell._reports.wording import counted, number

_VERDICT_STYLES = {"better": "bold green", "worse": "bold red", "changed": "bold yellow"}
_MOST_TEXT = 300


def print_comparison(out: Console, comparison: Comparison, worst: int) -> None:
    paired = f"{counted(len(comparison.pairing.pairs), 'row')} paired by {comparison.pairing.by}"
    candidate, baseline = (
        one_line(each, 80) for each in (comparison.candidate, comparison.baseline)
    )
    title = Text.assemble(
        (candidate, "bold"), " against ", (baseline, "bold"), (f"  {paired}", "dim")
    )
    out.print(title, soft_wrap=True)
    out.print()
    out.print(_table(comparison))
    out.print()
    for change in comparison.values():
        if change.measure.kind == "mean" or change.verdict in _VERDICT_STYLES:
            out.print(one_line(change.explanation, 1000))
    if rows := comparison.worst_rows[:worst]:
        out.print("\nThe rows that got worse most", style="bold")
        for row in rows:
            out.print(f"\nRow {row.candidate_position + 1}", style="bold")
            out.print(Padding(_row_grid(comparison, row), (0, 0, 0, 2), expand=False))
    out.print()


def _table(comparison: Comparison) -> Table:
    headings = ("metric", "before", "after", "change", "95% interval", "verdict")
    table = plain_table(*headings, right=headings[1:4])
    for change in comparison.values():
        table.add_row(
            one_line(change.measure.label, 60),
            change.level(change.baseline),
            change.level(change.candidate),
            change.amount(change.delta),
            Text(change.interval, "dim"),
            Text(change.verdict, _VERDICT_STYLES.get(change.verdict, "")),
        )
    return table


def _row_grid(comparison: Comparison, row: RowChange) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    texts = {
        one_line(row.query_label): row.query,
        "before": row.responses[0],
        "after": row.responses[1],
    }
    for label, text in texts.items():
        if text:
            grid.add_row(label, one_line(text, _MOST_TEXT))
    for key, (before, after) in row.drops.items():
        measure = comparison[key].measure
        reason = one_line(measure.reason_in(row.candidate) or "", _MOST_TEXT)
        fall = (f"{number(before)} to {number(after)}", "red")
        grid.add_row(one_line(measure.name, 40), Text.assemble(fall, f"  {reason}".rstrip()))
    return grid
