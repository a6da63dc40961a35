"""A criterion in a sentence, which a judge finds met or not."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from gradewell._core.errors import InputError, warn_of_unknown_options
from gradewell._core.scores import Outcome, TurnRule
from gradewell._core.values import Fields, to_json_value
from gradewell._data.conversation import Turn
from gradewell._data.transcripts import Transcript
from gradewell._evaluators.agent.judged import yes_or_no_metric
from gradewell._evaluators.judging.base import Rubric
from gradewell._evaluators.judging.judge import Judge, check_rubric
from gradewell._evaluators.judging.judged import JudgedEvaluator
from gradewell._models.connection import Connection, ModelConfig
from gradewell._prompts.prompty import Prompty

_CRITERION = "criterion"
_CURE = 'Or give one sentence for all rows, as in --criterion "The answer cites a source".'


class CriterionEvaluator(JudgedEvaluator):
    """Whether the response meets a criterion that you write in a sentence: 1 or 0.

    Every turn of a conversation must pass, and an empty response fails. In `eval.yaml` it is an
    entry such as `polite: {criterion: The answer is polite}`. A changed sentence is a changed
    evaluator: `compare` warns of it, and `resume` refuses it.
    """

    keyword = "criterion"
    title = "Your own criterion"
    metric = yes_or_no_metric("criterion")
    inputs: tuple[str, ...] = ("response",)
    optional_inputs: tuple[str, ...] = ("query", "context", "ground_truth", "tool_calls")
    rubric = "criterion.prompty"
    text_options = (_CRITERION,)
    option_help: ClassVar = {
        _CRITERION: "What must be true, such as: The answer cites a source. "
        "Left out, it is read from each row's criterion column."
    }

    def __init__(
        self,
        model_config: ModelConfig = None,
        *,
        criterion: str | None = None,
        threshold: float | None = None,
        rubric: Rubric = None,
        weighted: bool = False,
        turns: TurnRule = "worst",
        credential: Any = None,
        is_reasoning_model: bool = False,
        **unknown: object,
    ) -> None:
        warn_of_unknown_options(unknown, type(self))
        if criterion is not None and not (isinstance(criterion, str) and criterion.strip()):
            raise InputError(
                f'A criterion is one sentence, such as "The answer cites a source", '
                f"not {criterion!r}."
            )
        self._fixed = {_CRITERION: criterion.strip()} if criterion else {}
        super().__init__(
            model_config,
            threshold=threshold,
            rubric=rubric,
            weighted=weighted,
            turns=turns,
            credential=credential,
            is_reasoning_model=is_reasoning_model,
        )

    async def score_against(self, criterion: str, inputs: Fields) -> Outcome:
        """Score a row by a criterion of the row's own. The evaluator must have been given none."""
        assert not self._fixed
        return await self.score(inputs | {_CRITERION: criterion})

    def _use(self, prompt: Prompty, connection: Connection) -> None:
        check_rubric(prompt, needed=[_CRITERION], unlisted=["history"])
        super()._use(prompt, connection)
        self.inputs = tuple(name for name in self.inputs if name not in self._fixed)
        if self._fixed:
            self._set_judge(Judge(connection, prompt, **self._fixed))
        else:
            self.takes = replace(self.takes, other_cure=_CURE)
            self.optional_inputs += (_CRITERION,)  # so that it is read beside a conversation too

    def _inputs_of_call(self, given: Mapping[str, Any]) -> Fields:
        """A conversation stands for the response, but not for the criterion."""
        if self._fixed or given.get("conversation") is None:
            return super()._inputs_of_call(given)
        own = {_CRITERION: to_json_value(given.get(_CRITERION))}
        return super()._inputs_of_call({**given, _CRITERION: None}) | own

    def _define(self, **options: Any) -> None:
        super()._define(**self._fixed, **options)

    @property
    def config(self) -> dict[str, Any]:
        return super().config | self._fixed

    def _in_words(self, turn: Turn) -> Fields | None:
        """A criterion may be about what an agent did, so its calls are shown beside its words."""
        values = super()._in_words(turn)
        # A conversation's history holds the calls that led to a reply.
        if values and values.get("response") and not turn.before_reply:
            values["tool_calls"] = Transcript([*turn.steps.calls]).json_lines()
        return values
