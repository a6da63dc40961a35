"""Scoring one row as a run would, to see what an evaluator does. Nothing is stored or cached."""

from dataclasses import dataclass, replace

from msgspec import structs

from gradewell._core.loops import run_blocking
from gradewell._core.scores import Metric, Outcome, Score
from gradewell._core.secrets import hidden
from gradewell._core.values import Fields
from gradewell._data.dataset import load_dataset
from gradewell._engine.job import Job
from gradewell._engine.plan import make_plan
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
    """Score a row with the one evaluator of a job that has no target."""
    with load_dataset([row]) as dataset:
        dataset.label = "The row"
        [bound] = make_plan(replace(job, data=[row]), dataset).evaluators
    scope = CallScope(timeout=_SECONDS_PER_REQUEST)
    outcome = score_now(bound.step, bound.binding.inputs(row, None), scope)
    return RowResult(outcome, bound.step.metrics)


def score_now(evaluator: Evaluator, inputs: Fields, scope: CallScope) -> Outcome:
    """The outcome with what it spent. A failure is in it, and is not raised."""

    async def scored() -> Outcome:
        call_scope.set(scope)
        return await settle(evaluator.metrics, evaluator.perform(inputs))

    return structs.replace(hidden(run_blocking(scored())), usage=scope.usage)
