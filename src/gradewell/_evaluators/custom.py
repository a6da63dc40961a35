"""The user's own functions, callable classes and flows, adapted to be evaluators."""

from collections.abc import Callable
from typing import Any

from gradewell._core import declaring
from gradewell._core.errors import RowError
from gradewell._core.loops import run_blocking
from gradewell._core.outputs.keys import NO_VALUE
from gradewell._core.outputs.reading import undeclared_scores, worst_turn
from gradewell._core.scores import Failure, Metric, Outcome, Score, reason_for
from gradewell._core.step import Takes
from gradewell._core.user_code.calling import require_function
from gradewell._core.user_code.fingerprints import CodeStep
from gradewell._core.values import Fields, to_json_value
from gradewell._data.namespaces import BARE_OUTPUT
from gradewell._evaluators.base import Evaluator
from gradewell._flows.flow import FlowStep
from gradewell._models.scope import current_scope


def adapt_callable(name: str, candidate: Any) -> Evaluator:
    # A subclass that overrides __call__ expects it to be called.
    if isinstance(candidate, Evaluator) and type(candidate).__call__ is Evaluator.__call__:
        return candidate
    require_function(f'The evaluator "{name}"', candidate)
    return CustomEvaluator(candidate)


class CustomEvaluator(CodeStep, Evaluator):
    """Every number that the function returns is a metric, whether it declares it or not."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.takes = Takes("row" if self._parameters.takes_others else "names")
        self.metrics = declared_metrics(function)

    @property
    def config(self) -> dict[str, Any]:
        return {**super().config, "metrics": [each.config for each in self.metrics]}

    def aggregate(self) -> Any:
        return getattr(self._function, "__aggregate__", None)

    async def score(self, inputs: Fields) -> Outcome:
        return outcome_of(self.metrics, await self._call(inputs, current_scope().timeout))


def outcome_of(metrics: tuple[Metric, ...], returned: Any) -> Outcome:
    """The scores in what the user's code returned: the declared ones, and every other number."""
    output = to_json_value(returned)
    if not isinstance(output, dict):
        output = {metrics[0].name if len(metrics) == 1 else BARE_OUTPUT: output}
    if Failure.returned_in(output):
        raise RowError("exception", f"the evaluator returned an error: {output['error']}")
    declared = [_declared_score(metric, output) for metric in metrics]
    names = {metric.name for metric in metrics}
    found = undeclared_scores((key for key in output if key not in names), output)
    output |= {score.metric: None for score in declared if score.failure}
    return Outcome(declared + found, output)


def declared_metrics(function: Callable[..., Any]) -> tuple[Metric, ...]:
    if isinstance(function, Evaluator):
        return ()  # its own __call__ may return anything
    function = getattr(function, "func", function)  # a partial
    declared = getattr(function, "metrics", None) or [getattr(function, "metric", None)]
    if not isinstance(declared, list | tuple):
        return ()
    kinds = (declaring.Metric, Metric)
    return tuple(declaring.working_metric(each) for each in declared if isinstance(each, kinds))


def _declared_score(metric: Metric, output: Fields) -> Score:
    try:
        if metric.name not in output:
            raise RowError("unreadable", f'the evaluator returned no "{metric.name}"')
        value = output[metric.name]
        if value is None:
            return metric.skip(reason_for(metric.name, output) or NO_VALUE)
        if not isinstance(value, int | float):
            raise RowError("unreadable", f"{metric.name} must be a number, not {value!r}")
        score = metric.score(value, reason_for(metric.name, output))
        score.worst = worst_turn(metric.name, output)
        return score
    except RowError as error:
        return metric.fail(Failure.of(error))


class FlowEvaluator(FlowStep, Evaluator):
    """Its numeric outputs are a row's metrics, and its aggregation gives the run's."""

    async def score(self, inputs: Fields) -> Outcome:
        self._warn_of_defaults(inputs)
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
