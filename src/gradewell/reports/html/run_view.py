"""What run.html shows."""

from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gradewell.core.scores import Metric, Usage
from gradewell.core.spec import TARGET
from gradewell.core.values import Fields
from gradewell.reports.html.charts import Histogram, Values, histogram
from gradewell.reports.html.records import (
    Mark,
    PanelMaker,
    Record,
    failures,
    record,
    shown_measures,
    shown_value,
)
from gradewell.reports.html.selection import Selection
from gradewell.reports.measures import Measure
from gradewell.reports.report import Report
from gradewell.reports.scored_run import mean_over, scored_report
from gradewell.reports.summary import MetricSummary
from gradewell.reports.wording import shown_metrics
from gradewell.reports.worst import worst_rows


class MetricCard(NamedTuple):
    name: str
    summary: MetricSummary
    chart: Histogram | None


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


def run_view(report: Report) -> RunView:
    summary = report.summary
    scores, seconds = _values(report)
    cards = [
        MetricCard(
            name,
            each,
            histogram([scores[step.name, each.metric.name]], each.metric, is_rate=each.is_rate),
        )
        for step in summary.evaluators
        for name, each in shown_metrics(step)
    ]
    usages = {
        step.name or "target": step.usage
        for step in summary.steps
        if step.usage.calls or step.usage.cached_calls
    }
    selection = Selection(
        report.run.spec.data.rows, lambda count: (row.position for row in worst_rows(report, count))
    )
    records = selection.fitted(_records(report, selection))
    total = Usage.total(usages.values())
    return RunView(report, cards, usages, total, _latency(seconds), selection, records)


def _values(report: Report) -> tuple[dict[tuple[str, str], Values], Values]:
    """Each scored row's value by step and metric, and the target's times."""
    steps = report.summary.evaluators
    scores = {(step.name, each.metric.name): array("d") for step in steps for each in step.metrics}
    seconds = array("d")
    for row in report.stored_rows():
        repeats: dict[tuple[str, str], list[float]] = {}
        for outcomes in row.outcomes:
            for step, outcome in outcomes.items():
                if step == TARGET and outcome.seconds is not None and not outcome.failure:
                    seconds.append(outcome.seconds)
                for score in outcome.scores:
                    if score.value is not None:
                        repeats.setdefault((step, score.metric), []).append(score.value)
        for key in repeats.keys() & scores.keys():  # a run in progress may have gained a metric
            scores[key].append(sum(repeats[key]) / len(repeats[key]))
    return {key: np.asarray(values) for key, values in scores.items()}, np.asarray(seconds)


def _latency(seconds: Values) -> Latency | None:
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
            yield record(position, selection.rank(position), marks, repeats, panels)


def _overall(measure: Measure, repeats: Sequence[Fields], scores: Sequence[Mark]) -> Mark:
    """The mean of a row's repeats, marked as the worst of them."""
    order = ("error", "fail", "pass", "", "skipped")
    state = min((score.state for score in scores), key=order.index)
    value = mean_over(measure, repeats)
    return Mark(measure.name, state if value is None else shown_value(measure, value), state, value)
