"""A run as it would have come out under another `defect_threshold`."""

from dataclasses import replace as changed

import numpy as np
from msgspec.structs import replace

from gradewell._core.scores import Metric
from gradewell._reports.report import Report
from gradewell._reports.summary import Summary
from gradewell._reports.table.groups import clusters_of
from gradewell._reports.table.metric_columns import MetricColumn, metric_columns
from gradewell._reports.table.score_blocks import State
from gradewell._reports.table.score_table import Column


def defect_lines(summary: Summary) -> set[float]:
    """Where the run's harms count as defects. Empty if it measures none."""
    metrics = (each.metric for step in summary.evaluators for each in step.metrics)
    return {metric.defect_at or 0 for metric in metrics if metric.kind == "severity"}


def at_severity(report: Report, line: int) -> Report:
    """Only its metrics' summaries and its table of scores differ. Nothing stored is changed."""
    columns = metric_columns(report)
    moved = [_moved(each, line) for each in columns if each.metric.kind == "severity"]
    moved += [
        _any_defect(each, harms)
        for each in columns
        if each.metric.style == "label" and (harms := [h for h in moved if h.step == each.step])
    ]
    if not moved:
        return report
    rows, clusters = np.arange(report.run.spec.data.rows), clusters_of(report)
    summaries = {(m.step, m.metric.name): m.summary_of(rows, clusters) for m in moved}
    steps = [
        replace(step, metrics=[summaries.get((step.name, m.metric.name), m) for m in step.metrics])
        for step in report.summary.evaluators
    ]
    scores = report.scores.columns | {(m.step, m.metric.name): m.column for m in moved}
    other = Report(report.store, report.run, report.url)
    other.summary = replace(report.summary, evaluators=steps)
    other.scores = changed(report.scores, columns=scores)
    return other


def _moved(harm: MetricColumn, line: int) -> MetricColumn:
    """A pass line that stood next to the defect line moves with it."""
    metric: Metric = replace(harm.metric, defect_at=line)
    column = harm.column
    if metric.threshold == (harm.metric.defect_at or 0) - 1:
        metric = replace(metric, threshold=line - 1)
        verdicts = np.where(column.deciding > line - 1, State.FAILED, State.PASSED).astype(np.uint8)
        column = changed(column, states=np.where(np.isnan(column.values), column.states, verdicts))
    return changed(harm, summary=replace(harm.summary, metric=metric), column=column)


def _any_defect(label: MetricColumn, harms: list[MetricColumn]) -> MetricColumn:
    """The label of an evaluator of several harms says whether any of them is a defect."""
    found = np.logical_or.reduce([h.column.deciding >= (h.metric.defect_at or 0) for h in harms])
    values = np.where(np.isnan(label.column.values), np.nan, found)
    return changed(label, column=Column(values, values, label.column.states))
