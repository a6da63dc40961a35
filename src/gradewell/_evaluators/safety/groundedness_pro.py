"""Whether the context supports all of a response, and which sentences it does not."""

from typing import TYPE_CHECKING, Any

from gradewell._core.errors import RowError, warn_of_unknown_options
from gradewell._core.scores import FINDINGS, Outcome, Score
from gradewell._core.values import Fields
from gradewell._evaluators.judging.judge import TEXT, TRUTH, Rubric
from gradewell._evaluators.judging.verdicts import Verdict
from gradewell._evaluators.safety.base import (
    Backend,
    LocalModel,
    SafetyEvaluator,
    label_metric,
)
from gradewell._models.connection import ModelConfig

if TYPE_CHECKING:
    from gradewell._evaluators.safety.local_grounding import LocalGrounding

_METRIC = label_metric("groundedness_pro", true_is_good=True)

_GROUNDED, _UNSUPPORTED = "grounded", "unsupported"
_VERDICT = {"reason": TEXT, _UNSUPPORTED: {"type": "array", "items": TEXT}, _GROUNDED: TRUTH}


def _local_grounding(model: str | None) -> "LocalGrounding":
    from gradewell._evaluators.safety.local_grounding import LocalGrounding  # slow to import

    return LocalGrounding(model)


class GroundednessProEvaluator(SafetyEvaluator):
    """Whether the context supports all of the response; names what it does not."""

    keyword = "groundedness_pro"
    title = "Strict groundedness"
    category = "quality"
    metrics = (_METRIC,)
    inputs = ("response", "context")
    rubric = "groundedness_pro.prompty"

    def __init__(
        self,
        credential: Any = None,
        azure_ai_project: object = None,
        *,
        model_config: ModelConfig = None,
        rubric: Rubric = None,
        backend: Backend = None,
        local_model: LocalModel = None,
        **unknown: object,
    ) -> None:
        warn_of_unknown_options(unknown, GroundednessProEvaluator.__init__, type(self).__name__)
        self._choose_judge(model_config, credential, backend, rubric, local_model)
        if self.judge:
            self._define(self.judge.name, {})
        else:
            name = self._require_local(local_model)
            self._local = _local_grounding(name)
            self._define_local(self._local, local_model=name)

    @classmethod
    def local_caveat(cls) -> str:
        return _local_grounding(None).caveat

    async def _assess(self, turn: Fields) -> Outcome:
        if not turn["context"]:
            return Outcome([_METRIC.skip("there is no context to judge by")])
        if self.judge:
            score, exchange = await self.judge.ask(turn, _VERDICT, _read)
            score.details = exchange | (score.details or {})
            return Outcome([score])
        texts = turn["query"], turn["response"], turn["context"]
        grounded, unsupported, risk = await self._local.check(*texts)
        findings = {_UNSUPPORTED: list(unsupported), "risk": float(risk)}
        reason = _plain_reason(grounded, list(unsupported))
        return Outcome([_METRIC.score(grounded, reason, {FINDINGS: findings})])


def _plain_reason(grounded: bool, unsupported: list[str]) -> str:
    if grounded:
        return "No sentence of the response was found to lack support in the context."
    quoted = " ".join(f'"{sentence}"' for sentence in unsupported)
    return f"The context does not support: {quoted or 'the response as a whole.'}"


def _read(text: str) -> Score:
    verdict = Verdict(text, [_GROUNDED], (_METRIC.name, "groundedness"))
    grounded = verdict.truth(_GROUNDED)
    listed = verdict.listed(_UNSUPPORTED, "unsupported_sentences", "unsupported_claims")
    if not all(isinstance(each, str) for each in listed):
        raise RowError("unreadable", f'"{_UNSUPPORTED}" must be a list of sentences.')
    unsupported = [sentence.strip() for sentence in listed if sentence.strip()]
    if grounded and unsupported:
        raise RowError("unreadable", f'"{_GROUNDED}" cannot be true if a sentence is unsupported.')
    reason = verdict.reason(_GROUNDED) or _plain_reason(grounded, unsupported)
    return _METRIC.score(grounded, reason, {FINDINGS: {_UNSUPPORTED: unsupported}})
