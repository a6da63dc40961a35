"""A judge's check on the terminal."""

import shlex
from pathlib import Path

from rich.console import Console
from rich.table import Table

from gradewell._cli.views.run import plain_table, print_row
from gradewell._core.values import one_line, printable
from gradewell._reports.calibration.judges import JudgeComparison
from gradewell._reports.calibration.labels import accepted_labels
from gradewell._reports.calibration.result import (
    NOT_CORRECTED,
    RANDOM_ROWS_ONLY,
    Calibration,
    Corrected,
    Disagreement,
)
from gradewell._reports.measures import Measure
from gradewell._reports.run import ScoredRun
from gradewell._reports.wording import counted, interval
from gradewell._stats.agreement import Confusion


def print_drawn(
    out: Console, run: ScoredRun, measure: Measure, count: int, path: Path, labeller: str
) -> None:
    by = f" --labeller {shlex.quote(labeller)}" if labeller else ""
    lower = " Lower is better." if measure.higher_is_better is False else ""
    text = (
        f"Wrote {counted(count, 'row')}, drawn at random, to {path}.\n"
        f'Under "label", give each row\'s {measure.name}: {accepted_labels(measure)}.{lower}\n'
        "Work from the top and skip none, so that the sample stays random. Then run:\n"
        f"  gradewell calibrate {run.id} --labels {shlex.quote(str(path))}{by}"
    )
    out.print(printable(text), soft_wrap=True)


def print_calibration(out: Console, calibration: Calibration, worst: int) -> None:
    out.print(one_line(calibration.title), style="bold")
    if people := [f"{name} ({count:,})" for name, count in calibration.labellers.items()]:
        out.print(one_line(f"Labelled by {', '.join(people)}", 300), style="dim")
    for finding in calibration.findings:
        out.print(one_line(finding, 1000))
    statistics = plain_table("agreement", "with 95% intervals", "meaning")
    for cells in calibration.statistics():
        statistics.add_row(*map(printable, cells))
    table = calibration.agreement.confusion
    corrections = calibration.corrections
    for each in (statistics, table and _confusion(table), corrections and _estimates(corrections)):
        if each:
            out.print()
            out.print(each)
    out.print()
    for correction in calibration.corrections:
        out.print(correction.explanation)
    caveat = RANDOM_ROWS_ONLY if corrections else NOT_CORRECTED
    out.print(caveat, style="dim" if calibration.drawn_at_random else "yellow")
    splits = calibration.people.disagreements if calibration.people else []
    lists = {"The worst disagreements": calibration.disagreements, "Where people differ": splits}
    for heading, rows in lists.items():
        if rows[:worst]:
            out.print(f"\n{heading}", style="bold")
        for row in rows[:worst]:
            print_row(out, row.row, _texts(row).items())


def print_judges(out: Console, judges: JudgeComparison) -> None:
    out.print(one_line(judges.title), style="bold")
    names = (one_line(each.name, 30) for each in (judges.baseline, judges.candidate))
    table = plain_table("with 95% intervals", *names, "difference")
    for cells in judges.statistics():
        table.add_row(*cells)
    out.print()
    out.print(table)
    out.print()
    for conclusion in judges.conclusions:
        out.print(one_line(conclusion))


def _confusion(counts: Confusion) -> Table:
    columns = {
        "people pass": (counts.both_pass, counts.only_people_pass),
        "people fail": (counts.only_judge_passes, counts.both_fail),
    }
    if any(ties := (counts.tied_judge_passes, counts.tied_judge_fails)):
        columns["people tie"] = ties
    table = plain_table("rows", *columns, right=tuple(columns))
    for side, name in enumerate(("judge passes", "judge fails")):
        table.add_row(name, *(f"{cells[side]:,}" for cells in columns.values()))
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


def _texts(row: Disagreement) -> dict[str, str]:
    return {
        row.query_label: row.query,
        "response": row.response,
        "judge": f"{row.score:g}: {row.reason or ''}".removesuffix(": "),
        "people": f"{row.people}: {row.note or ''}".removesuffix(": "),
    }
