"""Some of a run's rows in brief: what was asked, what came back, and each score."""

from typing import NamedTuple

from gradewell._core.values import one_line
from gradewell._reports.excerpts import Excerpts
from gradewell._reports.html.records import Mark, State, shown_measures, shown_value
from gradewell._reports.measures import Measure, measures_of
from gradewell._reports.report import Report
from gradewell._reports.table.metric_columns import MetricColumn, Positions, metric_columns

_MOST_CHARACTERS = 240
_STATES: tuple[State, ...] = ("", "skipped", "", "pass", "fail", "error")  # by score_blocks.State


class RowLine(NamedTuple):
    number: int  # counted from 1
    asked: str
    response: str
    marks: list[Mark]  # one for each metric
    error: str  # the first of any step


def row_lines(report: Report, positions: Positions) -> list[RowLine]:
    measures = shown_measures([measure for measure, _ in measures_of(report.summary)])
    metrics = list(zip(measures, metric_columns(report), strict=True))
    excerpts, lines = Excerpts(report.run.spec), []
    for stored in report.store.results.at(report.run, positions.tolist()):
        row = next(report.rows([stored]))
        errors = (
            f"{step or 'The target'} failed: {failure.message}"
            for outcomes in stored.outcomes
            for step, outcome in sorted(outcomes.items())
            if (failure := outcome.first_failure)
        )
        texts = excerpts.asked_in(row), excerpts.response_in(row), next(errors, "")
        asked, response, error = (
            one_line(t[: 4 * _MOST_CHARACTERS], _MOST_CHARACTERS) for t in texts
        )
        marks = [_mark(measure, each, stored.position) for measure, each in metrics]
        lines.append(RowLine(stored.position + 1, asked, response, marks, error))
    return lines


def _mark(measure: Measure, each: MetricColumn, position: int) -> Mark:
    """The mean of the row's repeats, marked as the worst of them."""
    if each.scored[position]:
        value = float(each.column.means[position])
        state = _STATES[each.column.states[position].max()]
        if each.metric.is_label and each.defects[position]:  # it may have no pass line
            state = "fail"
        return Mark(each.name, shown_value(measure, value), state, value)
    if each.errors[position]:
        return Mark(each.name, "error", "error")
    return Mark(each.name, "skipped" if each.skipped[position] else "not run", "skipped")
