"""What evaluate() returns."""

from dataclasses import replace
from typing import Any

from gradewell._core.scores import Usage
from gradewell._core.spec import TARGET, RunStatus
from gradewell._reports.measures import ByKey
from gradewell._reports.report import Report
from gradewell._reports.scored.run import ScoredRun, scored_report
from gradewell._stats.estimate import Estimate


class EvaluationResult(dict[str, Any]):
    """A dict of `rows`, `metrics`, `studio_url`, `traces` and `run_id`, with more as attributes."""

    summary: ByKey[Estimate]  # each mean and rate, with its interval and counts
    status: RunStatus
    usage: dict[str, Usage]  # by evaluator name, and "target"
    _scored: ScoredRun

    @property
    def run_id(self) -> str:
        return str(self["run_id"])

    @property
    def studio_url(self) -> str:
        return str(self["studio_url"])


def scored_result(result: EvaluationResult) -> ScoredRun:
    return replace(result._scored, rows=lambda: result["rows"])


def result_of(report: Report) -> EvaluationResult:
    result = EvaluationResult(rows=list(report.rows()), **report.header())
    result.summary = report.estimates()
    # Without a way to the rows, which could not be pickled.
    result._scored = replace(scored_report(report, lambda: result["rows"]), rows=list)
    result.status = report.run.status
    result.usage = {
        "target" if step.name == TARGET else step.name: step.usage for step in report.summary.steps
    }
    return result
