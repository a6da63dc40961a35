"""A Python function or callable object as the target."""

import inspect
from collections.abc import Callable
from typing import Any

from gradewell._core.errors import InputError
from gradewell._core.step import Takes
from gradewell._core.user_code.calling import Parameters, call_user_code
from gradewell._core.user_code.fingerprints import CodeStep
from gradewell._core.user_code.loading import reference_to
from gradewell._core.values import Fields
from gradewell._models.scope import current_scope
from gradewell._targets.base import Target, as_outputs


class FunctionTarget(CodeStep, Target):
    def __init__(self, function: Callable[..., Any]) -> None:
        if inspect.isclass(function):
            raise InputError(f"The target is a class. Pass an instance: {function.__name__}(...).")
        if not callable(function):
            raise InputError(f"The target must be callable, but it is {function!r}.")
        super().__init__(function)
        self._parameters = Parameters(function)
        self.inputs = self._parameters.required
        self.optional_inputs = self._parameters.optional
        if self.inputs:  # only these, as in the Azure SDK, or **kwargs would get the true answers
            self.takes = Takes(fills_optional=False)
        elif self._parameters.takes_others:
            self.takes = Takes("row")
        if reference := reference_to(function):
            self.definition = {"use": reference}

    async def _answer(self, inputs: Fields) -> Fields:
        call = self._parameters.bind(self._function, inputs)
        return as_outputs(await call_user_code(call, current_scope().timeout))
