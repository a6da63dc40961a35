"""The rows most worth a person's look."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from gradewell.core.scores import Failure, Metric, Outcome, Score
from gradewell.core.spec import TARGET
from gradewell.core.values import Fields
from gradewell.reports.report import Report
from gradewell.store.results import StoredRow


class Finding(NamedTuple):
    """A score that failed, or a step that did."""

    step: str
    score: Score | None
    failure: Failure | None
    badness: float


class BadRow(NamedTuple):
    position: int
    fields: Fields
    output: Fields | None
    findings: list[Finding]


def worst_rows(report: Report, count: int) -> list[BadRow]:
    """Rows by how many of their scores failed, and by how far. A step's error counts as a fail."""
    metrics = {
        (step.name, each.metric.name): each.metric
        for step in report.summary.evaluators
        for each in step.metrics
    }

    def ranked() -> Iterator[tuple[float, StoredRow, dict[str, Outcome], list[Finding]]]:
        for row in report.stored_rows():
            for outcomes in row.outcomes:
                if findings := list(_findings(outcomes, metrics)):
                    yield sum(finding.badness for finding in findings), row, outcomes, findings

    return [
        BadRow(row.position, row.fields, outcomes.get(TARGET, Outcome()).output, findings)
        for _, row, outcomes, findings in heapq.nlargest(count, ranked(), key=lambda each: each[0])
    ]


def _findings(
    outcomes: dict[str, Outcome], metrics: dict[tuple[str, str], Metric]
) -> Iterator[Finding]:
    for step, outcome in outcomes.items():
        failure = outcome.first_failure
        if failure and failure.kind != "target":  # the target's own failure says it once
            yield Finding(step, None, failure, 1.0)
        for score in outcome.scores:
            metric = metrics.get((step, score.metric))
            if metric and score.passed is False and metric.style != "part":
                yield Finding(step, score, None, 1 + _shortfall(metric, score))


def _shortfall(metric: Metric, score: Score) -> float:
    if None in (metric.low, metric.high, metric.threshold, score.value):
        return 0.0
    return abs(metric.threshold - score.deciding_value) / (metric.high - metric.low)  # type: ignore[operator]
