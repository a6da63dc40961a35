"""The rows most worth a person's look."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from gradewell._core.scores import Failure, Outcome, Score
from gradewell._core.spec import TARGET
from gradewell._core.values import Fields
from gradewell._reports.report import Report
from gradewell._reports.table.score_blocks import State

if TYPE_CHECKING:
    from gradewell._reports.table.score_table import Values


class Finding(NamedTuple):
    """A score that failed, or a step that did."""

    step: str
    score: Score | None
    failure: Failure | None


class BadRow(NamedTuple):
    position: int
    fields: Fields
    output: Fields | None
    findings: list[Finding]


def badness_of(report: Report) -> "Values":
    """For each row and repeat, how many scores failed, and by how far. An error is a fail."""
    import numpy as np  # slow to import

    from gradewell._reports.table.metric_columns import metric_columns

    table = report.scores
    badness = np.zeros(table.shape)
    for states in table.steps.values():
        badness += states == State.ERROR
    if TARGET in table.steps:  # its failure counts once, not again in each evaluator
        badness[table.steps[TARGET] == State.ERROR] = 1
    for each in metric_columns(report):
        metric, failed = each.metric, each.column.states == State.FAILED
        badness += failed
        if metric.low is not None and metric.high is not None and metric.threshold is not None:
            shortfall = np.abs(metric.threshold - each.column.deciding) / (metric.high - metric.low)
            badness += np.where(failed, shortfall, 0)
    return badness


def worst_rows(report: Report, count: int) -> list[BadRow]:
    """Those with any badness, the worst first. Each repeat of a row stands by itself."""
    shown = {
        (step.name, each.metric.name)
        for step in report.summary.evaluators
        for each in step.metrics
        if not each.metric.is_part
    }
    badness = badness_of(report).ravel()
    rows = []
    for cell in (-badness).argsort(kind="stable")[:count].tolist():
        if badness[cell]:
            position, repeat = divmod(cell, report.run.spec.repeats)
            row = report.store.results.row(report.run, position)
            outcomes = row.outcomes[repeat]
            output = outcomes.get(TARGET, Outcome()).output
            rows.append(BadRow(position, row.fields, output, list(_findings(outcomes, shown))))
    return rows


def _findings(outcomes: dict[str, Outcome], shown: set[tuple[str, str]]) -> Iterator[Finding]:
    for step, outcome in outcomes.items():
        failure = outcome.first_failure
        if failure and failure.kind != "target":  # the target's own failure says it once
            yield Finding(step, None, failure)
        for score in outcome.scores:
            if score.passed is False and (step, score.metric) in shown:
                yield Finding(step, score, None)
