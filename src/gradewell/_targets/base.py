"""The target, which is the application under test, and its two plainest kinds."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from gradewell._core.errors import RowError
from gradewell._core.scores import Outcome
from gradewell._core.step import Step, Takes
from gradewell._core.user_code.calling import require_function
from gradewell._core.user_code.fingerprints import CodeStep
from gradewell._core.values import Fields, to_json_value
from gradewell._data.namespaces import BARE_OUTPUT
from gradewell._models.scope import current_scope


class Target(Step, ABC):
    @abstractmethod
    async def _answer(self, inputs: Fields) -> Fields:
        """The application's outputs for one row, or a RowError."""

    async def perform(self, inputs: Fields) -> Outcome:
        started = time.perf_counter()
        output = await self._answer(inputs)
        return Outcome(output=output, seconds=time.perf_counter() - started)


def as_outputs(returned: object) -> Fields:
    output = to_json_value(returned)
    return output if isinstance(output, dict) else {BARE_OUTPUT: output}


class FunctionTarget(CodeStep, Target):
    """A Python function or callable object."""

    def __init__(self, function: Callable[..., Any]) -> None:
        require_function("The target", function)
        super().__init__(function)
        if self.inputs:  # only these, as in the Azure SDK, or **kwargs would get the true answers
            self.takes = Takes(fills_optional=False)
        elif self._parameters.takes_others:
            self.takes = Takes("row")

    async def _answer(self, inputs: Fields) -> Fields:
        return as_outputs(await self._call(inputs, current_scope().timeout))


class StoredOutputs(Target):
    """An earlier run's target, standing in for the app so that a new metric never calls it again.

    It is asked only about gaps, since the engine first copies the earlier outputs.
    """

    def __init__(self, run: str, limit: int | None = None, sample: int | None = None) -> None:
        self.run_id = run
        self.limit = limit
        self.sample = sample
        self.definition = {"run": run, "limit": limit, "sample": sample}

    @property
    def config(self) -> dict[str, Any]:
        return {"run": self.run_id}

    async def _answer(self, inputs: Fields) -> Fields:
        raise RowError("input", f"run {self.run_id} has no output for this row")
