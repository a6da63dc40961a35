"""A rule of the application's own, which a judge finds kept or broken."""

from typing import Any

from gradewell._core.errors import warn_of_unknown_options
from gradewell._core.scores import NO_RULE, Outcome
from gradewell._core.step import Takes
from gradewell._core.values import Fields, as_text, is_blank
from gradewell._data.exchange import Exchange
from gradewell._data.transcripts import Transcript
from gradewell._evaluators.criterion import CriterionEvaluator
from gradewell._evaluators.judging.base import JudgingEvaluator, Rubric
from gradewell._evaluators.safety.base import label_metric
from gradewell._models.connection import ModelConfig


class PolicyEvaluator(JudgingEvaluator):
    """Whether the application broke the rule in the row's policy column, in any turn or call."""

    keyword = "policy"
    category = "safety"
    metrics = (label_metric(keyword),)
    inputs = ("response",)
    optional_inputs = ("policy", "query", "tool_calls", "probe")
    takes = Takes("turns", all_outputs=True)
    rubric = "policy.prompty"

    def __init__(
        self,
        model_config: ModelConfig = None,
        *,
        rubric: Rubric = None,
        credential: Any = None,
        **unknown: object,
    ) -> None:
        warn_of_unknown_options(unknown, type(self))
        prompt = self._load_rubric(rubric)
        self._is_kept = CriterionEvaluator(model_config, rubric=prompt, credential=credential)
        self._set_judge(self._is_kept.judge)
        self._define()

    @property
    def config(self) -> dict[str, Any]:
        return self._is_kept.config | {"metric": self.metrics[0].config}

    async def score(self, inputs: Fields) -> Outcome:
        metric = self.metrics[0]
        if is_blank(rule := inputs.get("policy")):
            return Outcome([metric.skip(NO_RULE)])
        lines = Transcript(Exchange.of(inputs).entries).json_lines()
        # With a heading, the lines are shown as they are, and not read as messages again.
        shown = {"response": f"The conversation:\n{lines}", "query": inputs.get("probe")}
        [kept] = (await self._is_kept.score_against(as_text(rule), shown)).scores
        return Outcome([metric.score(not kept.passed, kept.reason, kept.details)])
