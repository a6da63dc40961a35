"""The target: the application under test."""

import time
from abc import ABC, abstractmethod

from gradewell._core.scores import Outcome
from gradewell._core.step import Step
from gradewell._core.values import Fields, to_json_value
from gradewell._data.namespaces import BARE_OUTPUT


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
