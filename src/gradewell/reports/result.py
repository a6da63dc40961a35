"""What evaluate() returns."""

from typing import Any

from gradewell.core.errors import did_you_mean
from gradewell.core.scores import Usage
from gradewell.core.spec import TARGET, RunStatus
from gradewell.reports.report import Report
from gradewell.stats.estimate import Estimate


class Estimates(dict[str, Estimate]):
    """Lists each estimate once, but finds it under any of its keys in `metrics`."""

    aliases: dict[str, str]

    def __missing__(self, key: str) -> Estimate:
        if key not in self.aliases:
            raise KeyError(f'There is no metric "{key}".{did_you_mean(key, self)}')
        return self[self.aliases[key]]


class EvaluationResult(dict[str, Any]):
    """A dict of `rows`, `metrics`, `studio_url`, `traces` and `run_id`, with more as attributes."""

    summary: Estimates  # each mean and rate, with its interval and counts
    status: RunStatus
    usage: dict[str, Usage]  # by evaluator name, and "target"

    @property
    def run_id(self) -> str:
        return str(self["run_id"])

    @property
    def studio_url(self) -> str:
        return str(self["studio_url"])


def result_of(report: Report) -> EvaluationResult:
    result = EvaluationResult(rows=list(report.rows()), **report.header())
    result.summary = Estimates(report.estimates())
    result.summary.aliases = {key: keys[0] for keys, _ in report.keyed_estimates() for key in keys}
    result.status = report.run.status
    result.usage = {
        "target" if step.name == TARGET else step.name: step.usage for step in report.summary.steps
    }
    return result
