"""The user's own functions, callable classes and flows, adapted to be evaluators."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any

from gradewell._core import declaring
from gradewell._core.errors import RowError, describe_error
from gradewell._core.loops import run_blocking
from gradewell._core.outputs.keys import NO_VALUE
from gradewell._core.outputs.reading import is_measured, returned_score, undeclared_scores
from gradewell._core.scores import Failure, Metric, Outcome, Score, reason_for
from gradewell._core.step import Takes
from gradewell._core.user_code.calling import require_function
from gradewell._core.user_code.fingerprints import CodeStep
from gradewell._core.user_code.returned import ERRORS, discard, is_error, no_data, own_text
from gradewell._core.values import Fields, as_text, to_json_value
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
    names = {metric.name for metric in metrics}
    output = to_json_value(returned, partial(_text_of, returned))
    if not isinstance(output, dict):
        key = metrics[0].name if len(metrics) == 1 else BARE_OUTPUT
        output, returned = {key: output}, {key: returned}
    if error := _error_in({key: value for key, value in output.items() if key not in names}):
        raise RowError("exception", f"the evaluator returned an error: {error}")
    faults = _not_finite(returned, output)
    declared = [
        metric.fail(faults.pop(metric.name))
        if metric.name in faults
        else _declared_score(metric, output)
        for metric in metrics
    ]
    found = undeclared_scores((key for key in output if key not in names), output)
    output |= {score.metric: None for score in declared if score.failure}
    return Outcome(declared + found, output, next(iter(faults.values()), None))


def _text_of(returned: object, value: object) -> Any:
    """Beside the scores, a path or a UUID is text. Any other object that is no data is an error."""
    if isinstance(value, BaseException):
        raise RowError("exception", f"the evaluator returned {describe_error(value)}")
    if isinstance(value, Real):  # such as a fraction
        return float(value)
    if value is not returned and (text := own_text(value)) is not None:
        return text
    raise no_data("evaluator", discard(value), "numbers, texts, or a dict of them")


def _error_in(output: Fields) -> str | None:
    """What the evaluator says went wrong. Numbers under these names are measurements."""
    for key in ERRORS:
        if is_error(said := output.get(key)):
            return as_text(output if said is True else said)
    for key, status in output.items():  # as the Azure SDK's evaluators say it
        if status == "error" and key.endswith("_status") and f"{key[:-7]}_result" in output:
            return reason_for(key.removesuffix("_status"), output) or f"{key} is error"
    return None


def _not_finite(returned: Any, output: Fields) -> dict[str, Failure]:
    """A failure for each NaN or infinity, which the output has as None, like a skip."""
    faults = {}
    for key in (key for key, value in output.items() if value is None and is_measured(key)):
        value = returned.get(key) if isinstance(returned, Mapping) else getattr(returned, key, None)
        with suppress(TypeError):  # it is None, or pandas' mark for that
            if not math.isfinite(value):  # type: ignore[arg-type]
                message = f"{key} is {value}. Return a finite number, or None to skip the row"
                faults[key] = Failure("out_of_range", message)
    return faults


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
        return returned_score(metric, value, output)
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
