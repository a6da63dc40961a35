"""Safety labels that nothing but a judge can give."""

from abc import abstractmethod
from typing import Any, ClassVar

from gradewell._core.errors import InputError, warn_of_unknown_options
from gradewell._core.scores import Outcome, Score
from gradewell._core.values import Fields
from gradewell._evaluators.judge_setup import Rubric
from gradewell._evaluators.safety.base import SET_A_JUDGE, SafetyEvaluator
from gradewell._models.connection import ModelConfig


class JudgeOnlyEvaluator(SafetyEvaluator):
    """A subclass names its label, its rubric and its verdict, and reads the verdict."""

    without_judge = None
    verdict: ClassVar[dict[str, Any]]  # the JSON schema of each key of the judge's reply

    def __init__(
        self,
        credential: Any = None,
        azure_ai_project: object = None,
        *,
        model_config: ModelConfig = None,
        rubric: Rubric = None,
        **unknown: object,
    ) -> None:
        name = type(self).__name__
        warn_of_unknown_options(unknown, JudgeOnlyEvaluator.__init__, name)
        self._choose_judge(model_config, credential, None, rubric)
        if not self.judge:
            raise InputError(f"{name} needs a judge: {SET_A_JUDGE}.")
        self._judge = self.judge
        self._define(self.judge.name, {})

    @abstractmethod
    def _read(self, text: str) -> Score: ...

    async def _assess(self, turn: Fields) -> Outcome:
        if "context" in self.inputs and not turn["context"]:
            return Outcome([self.metrics[0].skip("there is no context to judge by")])
        score, exchange = await self._judge.ask(turn, self.verdict, self._read)
        score.details = exchange | (score.details or {})
        return Outcome([score])
