"""Whether the context supports all of a response, and which sentences it does not."""

from typing import Any

from gradewell._core.errors import RowError, warn_of_unknown_options
from gradewell._core.scores import FINDINGS, Outcome
from gradewell._data.conversation import Turn
from gradewell._data.transcripts import Transcript
from gradewell._evaluators.judging.base import Rubric
from gradewell._evaluators.judging.verdicts import TEXT, TEXTS, TRUTH, LooseVerdict
from gradewell._evaluators.safety.base import (
    Backend,
    LocalBackend,
    LocalModel,
    SafetyEvaluator,
    label_metric,
)
from gradewell._models.connection import ModelConfig

_METRIC = label_metric("groundedness_pro", true_is_good=True)

_GROUNDED, _UNSUPPORTED = "grounded", "unsupported"
_VERDICT = {"reason": TEXT, _UNSUPPORTED: TEXTS, _GROUNDED: TRUTH}


class GroundednessProEvaluator(SafetyEvaluator):
    """Whether the context supports all of the response; names what it does not.

    Those sentences are in `groundedness_pro_unsupported`. A response that makes no claim is
    grounded. A conversation is grounded only if every turn is, and a turn with no context is
    skipped.
    """

    keyword = "groundedness_pro"
    title = "Strict groundedness"
    category = "quality"
    metrics = (_METRIC,)
    inputs = ("response", "context")
    optional_inputs = ("query",)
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
        self._use_judge_or_local(local_model)

    @staticmethod
    def _load_local(model: str | None) -> LocalBackend:
        from gradewell._evaluators.safety.local_grounding import LocalGrounding  # imports NumPy

        return LocalGrounding(model)

    def _assessed(self, steps: Transcript) -> str:
        """A call makes no claim, so calls count only where nothing was said."""
        return steps.reply or steps.conduct

    async def _assess(self, turn: Turn) -> Outcome:
        if self.judge:
            return await self._ask(turn, _VERDICT, _read)
        texts = turn.text("query"), turn.text("response"), turn.text("context").strip()
        grounded, unsupported, risk = await self._local.check(*texts)
        findings = {_UNSUPPORTED: unsupported, "risk": risk}
        reason = _plain_reason(grounded, unsupported)
        return Outcome([_METRIC.score(grounded, reason, {FINDINGS: findings})])


def _plain_reason(grounded: bool, unsupported: list[str]) -> str:
    if grounded:
        return "No sentence of the response was found to lack support in the context."
    quoted = " ".join(f'"{sentence}"' for sentence in unsupported)
    return f"The context does not support: {quoted or 'the response as a whole.'}"


def _read(text: str) -> Outcome:
    verdict = LooseVerdict(text, [_GROUNDED], (_METRIC.name, "groundedness"))
    grounded = verdict.truth(_GROUNDED)
    listed = verdict.listed(_UNSUPPORTED, "unsupported_sentences", "unsupported_claims")
    if not all(isinstance(each, str) for each in listed):
        raise RowError("unreadable", f'"{_UNSUPPORTED}" must be a list of sentences.')
    unsupported = [sentence.strip() for sentence in listed if sentence.strip()]
    if grounded and unsupported:
        raise RowError("unreadable", f'"{_GROUNDED}" cannot be true if a sentence is unsupported.')
    reason = verdict.reason(_GROUNDED) or _plain_reason(grounded, unsupported)
    return Outcome([_METRIC.score(grounded, reason, {FINDINGS: {_UNSUPPORTED: unsupported}})])
