"""What a run's result comes to, for a reader who wants it in a few sentences."""

from typing import NamedTuple

import numpy as np

from gradewell._reports.report import Report
from gradewell._reports.rows.row_filter import Show, rows_with_errors
from gradewell._reports.table.metric_columns import MetricColumn, in_any_repeat, metric_columns
from gradewell._reports.table.score_blocks import State


class Concern(NamedTuple):
    name: str  # of the metric
    show: Show  # the filter that gives its rows
    rows: int
    scored: int
    fault: str


class Reading(NamedTuple):
    """The counts are of rows. One may both fail a metric and have an error."""

    passed: int  # had a verdict, and neither a fail nor an error
    failed: int
    errors: int
    unjudged: int  # ran well, but had no verdict
    waiting: int  # some step has not run
    concerns: list[Concern]  # the gravest first
    clean: list[str]  # metrics that every scored row passed
    without_line: list[str]


def reading_of(report: Report) -> Reading:
    columns = metric_columns(report)
    failed, passed, waiting = np.zeros((3, report.run.spec.data.rows), bool)
    concerns, clean, without_line = [], [], []
    for each in columns:
        passes = in_any_repeat(each.column.states == State.PASSED)
        failed |= each.failed
        passed |= passes
        if concern := _concern(each):
            concerns.append(concern)
        elif passes.any() or (each.has_defects and each.scored.any()):
            clean.append(each.name)
        elif each.scored.any():
            without_line.append(each.name)
    for states in report.scores.steps.values():
        waiting |= in_any_repeat(states == State.ABSENT)
    errors = rows_with_errors(report)
    fine = ~(failed | errors | waiting)
    concerns.sort(key=lambda each: (each.show != "defects", -each.rows / each.scored))
    counts = (int(rows.sum()) for rows in (fine & passed, failed, errors, fine & ~passed, waiting))
    return Reading._make([*counts, concerns, clean, without_line])


def _concern(each: MetricColumn) -> Concern | None:
    metric, scored = each.metric, int(each.scored.sum())
    if defects := int(each.defects.sum()):
        return Concern(
            each.name,
            "defects",
            defects,
            scored,
            "had a safety defect" if metric.is_safety else "had a defect",
        )
    if not (failed := int(each.failed.sum())):
        return None
    fault = "failed"
    if metric.threshold is not None and not each.summary.is_rate:
        side = "above" if metric.higher_is_better is False else "below"
        fault = f"scored {side} the pass line of {metric.threshold:g}"
    return Concern(each.name, "failed", failed, scored, fault)
