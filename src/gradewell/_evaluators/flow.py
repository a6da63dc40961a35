"""An evaluation flow as an evaluator."""

from typing import Any

from gradewell._core.loops import run_blocking
from gradewell._core.scores import Outcome
from gradewell._core.values import Fields, to_json_value
from gradewell._evaluators.base import Evaluator
from gradewell._evaluators.custom import outcome_of
from gradewell._flows.flow import FlowStep


class FlowEvaluator(FlowStep, Evaluator):
    """Its numeric outputs are a row's metrics, and its aggregation gives the run's."""

    async def score(self, inputs: Fields) -> Outcome:
        self._defaults.see(inputs)
        line = await self.flow.run(inputs, is_judging=True)
        outcome = outcome_of(self.metrics, line.output)
        outcome.kept = to_json_value(line.kept) or None
        return outcome

    def aggregate(self) -> Any:
        if not self.flow.has_aggregation:
            return None
        return lambda kept: run_blocking(self.flow.aggregate(kept))

    def to_aggregate(self, outcome: Outcome) -> Fields:
        return outcome.kept or {}
