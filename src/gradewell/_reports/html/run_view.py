"""What run.html shows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gradewell._core.scores import Metric, Usage
from gradewell._core.values import Fields
from gradewell._reports.html.charts import Histogram, histogram
from gradewell._reports.html.records import (
    Mark,
    PanelMaker,
    Record,
    failures,
    record,
    shown_measures,
    shown_value,
)
from gradewell._reports.html.selection import Selection
from gradewell._reports.measures import Measure
from gradewell._reports.report import Report
from gradewell._reports.rows.worst import worst_rows
from gradewell._reports.scored.run import mean_over, scored_report
from gradewell._reports.summary import MetricSummary, Summary
from gradewell._reports.wording import shown_metrics


class MetricCard(NamedTuple):
    name: str
    summary: MetricSummary
    chart: Histogram | None
    step: str


class Latency(NamedTuple):
    """Of the target's calls that gave an answer, in milliseconds."""

    calls: int
    median: float
    p95: float
    longest: float
    chart: Histogram | None


class RunView(NamedTuple):
    report: Report
    cards: list[MetricCard]
    usages: dict[str, Usage]
    total_usage: Usage
    latency: Latency | None
    selection: Selection
    records: Iterator[Record]


def metric_cards(report: Report) -> list[MetricCard]:
    cards = []
    for step in report.summary.evaluators:
        for name, each in shown_metrics(step):
            means = report.scores.column(step.name, each.metric.name).means
            chart = histogram([means], each.metric, is_rate=each.is_rate)
            cards.append(MetricCard(name, each, chart, step.name))
    return cards


def run_view(report: Report) -> RunView:
    usages = usages_of(report.summary)
    selection = Selection(
        report.run.spec.data.rows, lambda count: (row.position for row in worst_rows(report, count))
    )
    records = selection.fitted(_records(report, selection))
    total = Usage.total(usages.values())
    latency = latency_of(report)
    return RunView(report, metric_cards(report), usages, total, latency, selection, records)


def usages_of(summary: Summary) -> dict[str, Usage]:
    """Of the steps that used a model."""
    return {
        step.name or "target": step.usage
        for step in summary.steps
        if step.usage.calls or step.usage.cached_calls
    }


def latency_of(report: Report) -> Latency | None:
    seconds = report.scores.seconds[~np.isnan(report.scores.seconds)]
    if not seconds.size:
        return None
    times = seconds * 1000
    median, p95, longest = map(float, np.percentile(times, [50, 95, 100]))
    chart = histogram([times], Metric("milliseconds", low=0))
    return Latency(seconds.size, median, p95, longest, chart)


def _records(report: Report, selection: Selection) -> Iterator[Record]:
    run = scored_report(report)
    measures = shown_measures(run.measures)
    maker = PanelMaker(measures, [step.name for step in report.summary.evaluators])
    for position, repeats in enumerate(run.cases()):
        if position in selection:
            panels = maker.panels(repeats)
            marks = failures(repeats, measures) + [
                _overall(measure, repeats, [panel.scores[index] for panel in panels])
                for index, measure in enumerate(measures)
            ]
            yield record(position, selection.rank(position), marks, repeats, panels, run.excerpts)


def _overall(measure: Measure, repeats: Sequence[Fields], scores: Sequence[Mark]) -> Mark:
    """The mean of a row's repeats, marked as the worst of them."""
    order = ("error", "fail", "pass", "", "skipped")
    state = min((score.state for score in scores), key=order.index)
    value = mean_over(measure, repeats)
    return Mark(measure.name, state if value is None else shown_value(measure, value), state, value)
