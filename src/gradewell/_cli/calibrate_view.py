"""A judge's check on the terminal."""

import shlex
from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from gradewell._cli.views import plain_table
from gradewell._core.values import one_line, printable
from gradewell._reports.calibration.labels import accepted_labels
from gradewell._reports.calibration.result import (
    RANDOM_ROWS_ONLY,
    Calibration,
    Corrected,
    Disagreement,
)
from gradewell._reports.measures import Measure
from gradewell._reports.scored.run import ScoredRun
from gradewell._reports.wording import counted, interval
from gradewell._stats.agreement import Confusion

_MOST_TEXT = 300


def print_drawn(out: Console, run: ScoredRun, measure: Measure, count: int, path: Path) -> None:
    lower = " Lower is better." if measure.higher_is_better is False else ""
    text = (
        f"Wrote {counted(count, 'row')}, drawn at random, to {path}.\n"
        f'Under "label", give each row\'s {measure.name}: {accepted_labels(measure)}.{lower}\n'
        "Work from the top and skip none, so that the sample stays random. Then run:\n"
        f"  gradewell calibrate {run.run_id} --labels {shlex.quote(str(path))}"
    )
    out.print(printable(text), soft_wrap=True)


def print_calibration(out: Console, calibration: Calibration, worst: int) -> None:
    out.print(one_line(calibration.title, _MOST_TEXT), style="bold")
    statistics = plain_table("agreement", "value", "meaning", right=("value",))
    for cells in calibration.statistics():
        statistics.add_row(*map(printable, cells))
    table = calibration.agreement.confusion
    for each in (statistics, table and _confusion(table), _estimates(calibration.corrections)):
        if each:
            out.print()
            out.print(each)
    out.print()
    for correction in calibration.corrections:
        out.print(correction.explanation)
    out.print(RANDOM_ROWS_ONLY, style="dim" if calibration.drawn_at_random else "yellow")
    if shown := calibration.disagreements[:worst]:
        out.print("\nThe worst disagreements", style="bold")
    for row in shown:
        out.print(f"\nRow {row.row}", style="bold")
        out.print(Padding(_disagreement(row), (0, 0, 0, 2), expand=False))


def _confusion(counts: Confusion) -> Table:
    headings = ("people pass", "people fail")
    table = plain_table("rows", *headings, right=headings)
    table.add_row("judge passes", f"{counts.both_pass:,}", f"{counts.only_judge_passes:,}")
    table.add_row("judge fails", f"{counts.only_people_pass:,}", f"{counts.both_fail:,}")
    return table


def _estimates(corrections: list[Corrected]) -> Table:
    table = plain_table("with 95% intervals", "judge", "labels only", "corrected")
    for each in corrections:
        cells = [
            f"{each.level(estimate)} ({interval(estimate, is_rate=each.is_rate) or 'no interval'})"
            if estimate
            else "-"
            for estimate in (each.judge, each.labels_only, each.corrected)
        ]
        table.add_row(each.name, *cells)
    return table


def _disagreement(row: Disagreement) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    label = row.label if isinstance(row.label, str) else f"{row.label:g}"
    texts = {
        one_line(row.query_label): row.query,
        "response": row.response,
        "judge": f"{row.score:g}: {row.reason or ''}".removesuffix(": "),
        "people": f"{label}: {row.note or ''}".removesuffix(": "),
    }
    for name, text in texts.items():
        if text:
            grid.add_row(name, one_line(text, _MOST_TEXT))
    return grid
