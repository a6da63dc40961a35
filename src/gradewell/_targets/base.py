"""The target, which is the application under test, and its two plainest kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from gradewell._core.errors import RowError
from gradewell._core.scores import Failure, Outcome, Usage
from gradewell._core.step import Step, Takes
from gradewell._core.stopwatch import timed_call
from gradewell._core.user_code.calling import require_function
from gradewell._core.user_code.fingerprints import CodeStep
from gradewell._core.values import Fields, map_leaves
from gradewell._models.scope import current_scope
from gradewell._models.streams.chunks import names_text
from gradewell._models.streams.generators import call_streaming
from gradewell._targets.outputs import as_outputs, require_answer
from gradewell._targets.usage import reported_usage

EARLIER = "earlier messages"  # an input of a live conversation's turn, which no parameter can be


class Target(Step, ABC):
    reads_earlier = False  # it is a chat itself, and is given EARLIER beside its inputs
    chat_inputs: Mapping[str, str] = {}  # the usual names of its own for the query and the history

    @abstractmethod
    async def _answer(self, inputs: Fields) -> Fields:
        """The application's outputs for one row, or a RowError."""

    async def perform(self, inputs: Fields) -> Outcome:
        """Its `usage` is what the target reported. The engine adds the calls that it made."""
        scope = current_scope()
        try:
            with timed_call() as watch:
                output = await self._answer(inputs)
            require_answer(output)
        except RowError as error:
            if not scope.reported:
                raise
            return Outcome(failure=Failure.of(error), usage=scope.reported)  # it was paid for
        return Outcome(
            output=output,
            usage=scope.reported,
            seconds=watch.seconds,
            cut_off=scope.cut_off or output.get("finish_reason") == "length",
            first_text_seconds=self._first_text_seconds(output),
        )

    def _note_usage(self, *replies: object) -> None:
        """By the first of these that reports any, or else by the chunks that were streamed."""
        scope = current_scope()
        scope.reported = next(filter(None, map(reported_usage, replies)), None)
        if not scope.reported:
            streamed = (reported_usage({"usage": each}) for each in scope.streamed_usage)
            total = Usage.total(filter(None, streamed))
            scope.reported = total if total.calls else None

    def _first_text_seconds(self, output: Fields) -> float | None:
        """Until the answer began to stream. A text that was only read on the way does not count."""
        if not (streamed := current_scope().first_text_at):
            return None
        texts: list[Any] = []
        map_leaves([v for k, v in output.items() if names_text(k)] or output, texts.append)
        return min((streamed[text] for text in texts if text in streamed), default=None)


class FunctionTarget(CodeStep, Target):
    """A Python function or callable object."""

    def __init__(self, function: Callable[..., Any]) -> None:
        require_function("The target", function)
        super().__init__(function)
        # An option that the user set is not replaced by a column that happens to have its name.
        self._options = tuple(function.keywords) if isinstance(function, partial) else ()
        self.optional_inputs = tuple(n for n in self.optional_inputs if n not in self._options)
        # Beside a required parameter, **kwargs gets nothing, as in the Azure SDK.
        if self._parameters.takes_others and not self.inputs:
            self.takes = Takes("row")

    async def _answer(self, inputs: Fields) -> Fields:
        inputs = {name: value for name, value in inputs.items() if name not in self._options}
        call = self._parameters.bind(self._function, inputs)
        returned = await call_streaming(call, is_alone=self._runs_alone)
        self._note_usage(returned)
        return as_outputs(returned)


class StoredOutputs(Target):
    """An earlier run's target, standing in for the app so that a new metric never calls it again.

    It is asked only about gaps, since the engine first copies the earlier outputs.
    """

    def __init__(
        self,
        run: str,
        limit: int | None = None,
        sample: int | None = None,
        where: list[str] | None = None,
    ) -> None:
        self.run_id = run
        self.where = where or []
        self.limit = limit
        self.sample = sample
        self.definition = {"run": run, "limit": limit, "sample": sample, "where": self.where}

    @property
    def config(self) -> dict[str, Any]:
        return {"run": self.run_id}

    async def _answer(self, inputs: Fields) -> Fields:
        raise RowError("input", f"run {self.run_id} has no output for this row")
