"""Choosing and ordering a run's rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gradewell._core.errors import InputError, did_you_mean
from gradewell._reports.html.charts import bins
from gradewell._reports.report import Report
from gradewell._reports.rows.search import rows_holding
from gradewell._reports.rows.worst import badness_of
from gradewell._reports.table.groups import groups_of
from gradewell._reports.table.metric_columns import (
    Mask,
    MetricColumn,
    Positions,
    in_any_repeat,
    metric_columns,
)
from gradewell._reports.table.score_blocks import State
from gradewell._reports.table.score_table import Values, mean_over_repeats

Show = Literal["all", "failed", "errors", "skipped", "defects"]
Order = Literal["worst", "best", "data"]


@dataclass(frozen=True)
class RowFilter:
    """A row must meet all of it. Metrics go by the names that people see."""

    search: str = ""
    show: Show = "all"
    metric: str | None = None  # that `show`, the range and the bar are about; None: any
    low: float | None = None
    high: float | None = None
    bar: int | None = None  # its place in the metric's histogram
    group: tuple[str, str] | None = None  # a column, and the name of one of its slices
    sort: str | None = None  # None: by `metric`, or else by all of them together
    order: Order = "worst"


def filtered_rows(report: Report, wanted: RowFilter) -> Positions:
    columns = metric_columns(report)
    about = [column_named(wanted.metric, columns)] if wanted.metric else columns
    chosen = np.zeros(report.run.spec.data.rows, bool)
    for each in about:
        chosen |= _meets(each, wanted)
    if not wanted.metric and (wanted.low, wanted.high, wanted.bar) == (None, None, None):
        if wanted.show == "all":
            chosen[:] = True
        elif wanted.show == "errors":
            chosen = rows_with_errors(report)
    if wanted.group:
        column, value = wanted.group
        names, codes = groups_of(report, column)
        chosen &= codes == (names.index(value) if value in names else -1)
    if wanted.search.strip():
        chosen &= rows_holding(report, wanted.search)
    positions = np.flatnonzero(chosen)
    if wanted.order == "data":
        return positions
    name = wanted.sort or wanted.metric
    merit = _merit(column_named(name, columns)) if name else _overall_merit(report, columns)
    keys = merit[positions] if wanted.order == "worst" else -merit[positions]
    return positions[np.argsort(keys, kind="stable")]  # rows with no score come last either way


def rows_with_errors(report: Report) -> Mask:
    """In any step, the target and the evaluators that give no number included."""
    failed = np.zeros(report.scores.shape, bool)
    for states in report.scores.steps.values():
        failed |= states == State.ERROR
    return in_any_repeat(failed)


def column_named(name: str, columns: list[MetricColumn]) -> MetricColumn:
    by_name = {each.name: each for each in columns}
    if name not in by_name:
        raise InputError(f'This run has no metric "{name}".{did_you_mean(name, by_name)}')
    return by_name[name]


def _meets(each: MetricColumn, wanted: RowFilter) -> Mask:
    means = each.column.means
    meets = np.ones(means.size, bool)
    if wanted.show != "all":
        meets &= getattr(each, wanted.show)
    if wanted.low is not None:
        meets &= means >= wanted.low
    if wanted.high is not None:
        meets &= means <= wanted.high
    if wanted.bar is not None:
        meets &= each.scored & (
            bins(means, each.metric, is_rate=each.summary.is_rate)[1] == wanted.bar
        )
    return meets


def _merit(each: MetricColumn) -> Values:
    """Higher is better. A conversation's harm is that of its worst turn."""
    values = mean_over_repeats(each.column.deciding)
    return -values if each.metric.higher_is_better is False else values


def _overall_merit(report: Report, columns: list[MetricColumn]) -> Values:
    """By what failed; and among the rows where nothing did, by how far each is from the best."""
    room = np.zeros(report.run.spec.data.rows)
    for each in columns:
        low, high, is_up = each.metric.low, each.metric.high, each.metric.higher_is_better
        if low is not None and high is not None and is_up is not None:
            room += np.nan_to_num(((high if is_up else -low) - _merit(each)) / (high - low))
    badness = badness_of(report).sum(axis=1)
    has_run = np.logical_or.reduce([in_any_repeat(s > 0) for s in report.scores.steps.values()])
    return np.where(has_run, -np.where(badness > 0, badness, room / (len(columns) + 1)), np.nan)
