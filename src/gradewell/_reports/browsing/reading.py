"""What a run's result comes to, for a reader who wants it in a few sentences."""

from typing import NamedTuple

import numpy as np

from gradewell._reports.browsing.choosing import Show
from gradewell._reports.measures import Measure
from gradewell._reports.table.blocks import State
from gradewell._reports.table.columns import Column, Table


class Concern(NamedTuple):
    measure: Measure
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
    failed_waiting: int  # the rows that are among both
    concerns: list[Concern]  # the gravest first
    clean: list[str]  # the titles of the metrics that every scored row passed
    without_line: list[str]


def reading_of(table: Table) -> Reading:
    failed, passed = np.zeros((2, table.size), bool)
    concerns, clean, without_line = [], [], []
    for each in table.main:
        failed |= each.flawed
        passed |= each.passed
        if concern := _concern(each):
            concerns.append(concern)
        elif each.passed.any() or (each.has_defects and each.scored.any()):
            clean.append(each.measure.title)
        elif each.scored.any():
            without_line.append(each.measure.title)
    errors, waiting = table.rows_where(State.ERROR), table.rows_where(State.ABSENT)
    fine = ~(failed | errors | waiting)
    concerns.sort(key=lambda each: (each.show != "defects", -each.rows / each.scored))
    counted = fine & passed, failed, errors, fine & ~passed, waiting, failed & waiting
    return Reading._make([*(int(rows.sum()) for rows in counted), concerns, clean, without_line])


def _concern(each: Column) -> Concern | None:
    metric, scored = each.metric, int(each.scored.sum())
    if defects := int(each.defects.sum()):
        fault = "had a safety defect" if metric.is_safety else "had a defect"
        return Concern(each.measure, "defects", defects, scored, fault)
    if not (failed := int(each.failed.sum())):
        return None
    fault = "failed"
    if metric.threshold is not None and not each.measure.is_rate:
        side = "above" if metric.higher_is_better is False else "below"
        fault = f"scored {side} the pass line of {metric.threshold:g}"
    return Concern(each.measure, "failed", failed, scored, fault)
