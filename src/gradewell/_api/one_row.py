"""Scoring one row as a run would, to see what an evaluator does. Nothing is stored or cached."""

from dataclasses import dataclass, replace

from gradewell._core.loops import run_blocking
from gradewell._core.scores import Metric, Outcome, Score
from gradewell._core.values import Fields
from gradewell._data.dataset import load_dataset
from gradewell._engine.job import Job
from gradewell._engine.plan import Bound, make_plan
from gradewell._evaluators.base import Evaluator, settle
from gradewell._models.scope import CallScope, call_scope

_SECONDS_PER_REQUEST = 60  # somebody is waiting


@dataclass(frozen=True)
class RowResult:
    outcome: Outcome
    metrics: tuple[Metric, ...]

    @property
    def scores(self) -> list[tuple[Metric, Score]]:
        declared = {metric.name: metric for metric in self.metrics}
        return [
            (declared.get(score.metric) or Metric.undeclared(score.metric), score)
            for score in self.outcome.scores
        ]


def score_one_row(job: Job, row: Fields) -> RowResult:
    """The job has one evaluator, and no target."""
    with load_dataset([row]) as dataset:
        dataset.label = "The row"
        [bound] = make_plan(replace(job, data=[row]), dataset).evaluators
        return RowResult(run_blocking(_score(bound, row)), bound.step.metrics)


async def _score(bound: Bound[Evaluator], row: Fields) -> Outcome:
    call_scope.set(scope := CallScope(timeout=_SECONDS_PER_REQUEST))
    step = bound.step
    outcome = await settle(step.metrics, step.perform(bound.binding.inputs(row, None)))
    outcome.usage = scope.usage
    return outcome
