"""A run's numbers for each value of a column."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from gradewell._reports.measures import Measure, measures_of
from gradewell._reports.report import Report
from gradewell._reports.summary import Summary
from gradewell._reports.table.groups import clusters_of, groups_of
from gradewell._reports.table.metric_columns import metric_columns
from gradewell._stats.estimate import Estimate


class Slice(NamedTuple):
    rows: int
    measured: list[tuple[Measure, Estimate]]  # the same measures in every slice


def slices_of(report: Report, column: str) -> dict[str, Slice]:
    """In the order of the values; rows that have none come last, as "(missing)"."""
    groups, clusters = groups_of(report, column), clusters_of(report)
    columns = metric_columns(report, with_parts=True)
    slices = {}
    for code, name in enumerate(groups.names):
        rows = np.flatnonzero(groups.codes == code)
        steps = [
            replace(s, metrics=[c.summary_of(rows, clusters) for c in columns if c.step == s.name])
            for s in report.summary.evaluators
        ]
        slices[name] = Slice(rows.size, list(measures_of(Summary(steps))))
    return slices
