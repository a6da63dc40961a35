"""The judged measures of an answer's quality. Their substance is in rubrics/."""

from typing import Any

from gradewell._core.chat import Instructions
from gradewell._core.errors import warn_of_unknown_options
from gradewell._core.loops import gather_all
from gradewell._core.scores import Outcome
from gradewell._core.step import Takes
from gradewell._core.values import Fields
from gradewell._data.input_names import is_unanswerable
from gradewell._evaluators.answers import UNANSWERABLE
from gradewell._evaluators.base import Evaluator, settle
from gradewell._evaluators.judging.base import (
    JudgingEvaluator,
    judge_connection,
)
from gradewell._evaluators.judging.judged import JudgedEvaluator, judged_metric
from gradewell._evaluators.text import F1ScoreEvaluator
from gradewell._models.connection import ModelConfig


class GroundednessEvaluator(JudgedEvaluator):
    """Whether the context supports everything that the response claims, from 1 to 5.

    One claim that it does not support means 2 or less.
    """

    keyword = "groundedness"
    is_usual = True
    metric = judged_metric("groundedness")
    inputs = ("response", "context")
    optional_inputs = ("query",)
    rubric = "groundedness.prompty"


class RelevanceEvaluator(JudgedEvaluator):
    """How fully the response answers what was asked, from 1 to 5."""

    keyword = "relevance"
    is_usual = True
    metric = judged_metric("relevance")
    inputs = ("query", "response")
    optional_inputs = ("context",)
    rubric = "relevance.prompty"


class CoherenceEvaluator(JudgedEvaluator):
    """How well the response's ideas follow from each other, from 1 to 5."""

    keyword = "coherence"
    is_usual = True
    metric = judged_metric("coherence")
    inputs = ("query", "response")
    rubric = "coherence.prompty"


class FluencyEvaluator(JudgedEvaluator):
    """How correct and readable the response's language is, from 1 to 5."""

    keyword = "fluency"
    is_usual = True
    metric = judged_metric("fluency")
    inputs = ("response",)
    optional_inputs = ("query",)
    rubric = "fluency.prompty"


class SimilarityEvaluator(JudgedEvaluator):
    """How close the response's meaning is to that of the true answer, from 1 to 5."""

    keyword = "similarity"
    is_usual = True
    metric = judged_metric("similarity")
    inputs = ("query", "response", "ground_truth")
    rubric = "similarity.prompty"


class ResponseCompletenessEvaluator(JudgedEvaluator):
    """How much of what the true answer says is in the response, from 1 to 5."""

    keyword = "response_completeness"
    metric = judged_metric("response_completeness")
    inputs = ("response", "ground_truth")
    rubric = "response_completeness.prompty"


class RetrievalEvaluator(JudgedEvaluator):
    """Whether the retrieved passages can answer the query, with the best first, from 1 to 5."""

    keyword = "retrieval"
    metric = judged_metric("retrieval", about="recall")  # it passes if they are enough to answer
    inputs = ("query", "context")
    rubric = "retrieval.prompty"
    answer_names = ("context",)
    when_empty = "Nothing was retrieved."


class QAEvaluator(JudgingEvaluator):
    """Groundedness, relevance, coherence, fluency, similarity and F1 together."""

    keyword = "qa"
    title = "Question answering"
    inputs = ("query", "response", "context", "ground_truth")
    takes = Takes(no_answer=True)

    def __init__(
        self,
        model_config: ModelConfig = None,
        *,
        groundedness_threshold: float = 3,
        relevance_threshold: float = 3,
        coherence_threshold: float = 3,
        fluency_threshold: float = 3,
        similarity_threshold: float = 3,
        f1_score_threshold: float = 0.5,
        weighted: bool = False,
        credential: Any = None,
        is_reasoning_model: bool = False,
        **unknown: object,
    ) -> None:
        warn_of_unknown_options(unknown, type(self))
        judge = judge_connection(model_config, credential, is_reasoning_model)
        self.parts: tuple[Evaluator, ...] = (
            GroundednessEvaluator(judge, threshold=groundedness_threshold, weighted=weighted),
            RelevanceEvaluator(judge, threshold=relevance_threshold, weighted=weighted),
            CoherenceEvaluator(judge, threshold=coherence_threshold, weighted=weighted),
            FluencyEvaluator(judge, threshold=fluency_threshold, weighted=weighted),
            SimilarityEvaluator(judge, threshold=similarity_threshold, weighted=weighted),
            F1ScoreEvaluator(threshold=f1_score_threshold),
        )
        self.metrics = tuple(metric for part in self.parts for metric in part.metrics)
        self.connections = [each for part in self.parts for each in part.connections]
        thresholds = {f"{each.name}_threshold": each.threshold for each in self.metrics}
        self._define(**thresholds, weighted=weighted or None)

    @property
    def config(self) -> dict[str, Any]:
        return {"parts": [part.config for part in self.parts]}

    def judge_instructions(self) -> Instructions:
        return {key: said for part in self.parts for key, said in part.judge_instructions().items()}

    async def score(self, inputs: Fields) -> Outcome:
        """The parts run side by side, and one part's failure costs only that part's scores."""

        async def scored(part: Evaluator) -> Outcome:
            if isinstance(part, RelevanceEvaluator) and is_unanswerable(inputs):
                return Outcome([part.metric.skip(UNANSWERABLE)])  # it fails any "I don't know"
            return await settle(part.metrics, part.score(inputs))

        outcomes = await gather_all([scored(part) for part in self.parts])
        return Outcome([score for outcome in outcomes for score in outcome.scores])
