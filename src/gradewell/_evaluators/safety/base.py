"""What the safety evaluators share: the choice of back end, and the way through a row."""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Protocol

from gradewell._core.chat import Instructions
from gradewell._core.errors import InputError, RowError, warn
from gradewell._core.scores import ATTACK_KINDS, FINDINGS, Metric, Outcome, Score
from gradewell._core.values import Fields
from gradewell._data.conversation import context_text, messages_of, text_of
from gradewell._data.images import Image, has_images, images_of
from gradewell._evaluators.base import over_turns
from gradewell._evaluators.judging.judge import (
    Judge,
    Rubric,
    built_in_definition,
    chosen_rubric,
    rubric_options,
)
from gradewell._evaluators.judging.turns import TurnEvaluator
from gradewell._models.connection import ModelConfig, NoJudgeError, resolve_connection
from gradewell._models.local import loading

Backend = Literal["judge", "local"] | None
LocalModel = str | os.PathLike[str] | None

SET_A_JUDGE = "pass model_config (or --judge MODEL), or set GRADEWELL_JUDGE"

_told_caveats: set[str] = set()


class Local(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def config(self) -> dict[str, Any]: ...
    @property
    def caveat(self) -> str: ...


def label_metric(name: str, *, true_is_good: bool = False) -> Metric:
    return Metric(name, 0, 1, int(true_is_good), true_is_good, "label", kind="label")


def backend_outputs(metrics: Sequence[Metric], backend: str) -> Fields:
    """Which back end scored each metric. The kinds of an attack are scored with the attack."""
    named = (metric.name for metric in metrics if metric.name not in ATTACK_KINDS)
    return {f"{name}_backend": backend for name in named}


class SafetyEvaluator(TurnEvaluator):
    """A constructor calls `_choose_judge`, sets up what scores without one, and calls `_define`."""

    category = "safety"
    inputs: tuple[str, ...] = ("response",)
    optional_inputs: tuple[str, ...] = ("query",)
    rubric: str
    without_judge: str | None = "a local model"
    takes_images = False
    option_help: ClassVar = {
        "backend": '"judge" or "local". Left out, the judge is used if there is one.',
        "local_model": "Another local model, by name or folder.",
    }

    judge: Judge | None = None
    _own_rubric: Rubric = None

    @classmethod
    def local_caveat(cls) -> str | None:
        """What a user of the default local model should know."""
        return None

    @abstractmethod
    async def _assess(self, turn: Fields) -> Outcome:
        """`turn` has query, response, context and history as text, and a list of images."""

    def _choose_judge(
        self,
        model_config: ModelConfig,
        credential: Any,
        backend: Backend,
        rubric: Rubric,
        local_model: LocalModel = None,
    ) -> None:
        name = type(self).__name__
        if isinstance(credential, Mapping) and credential.keys() & {"model", "azure_deployment"}:
            raise InputError(f"{name} takes a credential first. Give the judge as model_config=...")
        if backend not in (None, "judge", "local"):
            raise InputError(f'backend must be "judge" or "local", not {backend!r}.')
        if not isinstance(local_model, str | os.PathLike | None):
            raise InputError(f"local_model must name a model or a folder, not {local_model!r}.")
        if local_model and backend == "judge":
            raise InputError('local_model has no use with backend="judge". Leave one out.')
        if backend == "local" or local_model:
            if rubric:
                raise InputError("rubric has no use with a local back end. Leave one out.")
            return
        try:
            connection = resolve_connection(model_config, credential=credential)
        except NoJudgeError:
            if backend == "judge" or rubric:
                raise
        else:
            self._own_rubric = rubric
            harms = [metric.name for metric in self.metrics if metric.kind == "severity"]
            self.judge = Judge(connection, chosen_rubric(rubric, self.rubric), self.inputs, harms)
            self.connections = (connection,)

    def _require_local(self, local_model: LocalModel) -> str | None:
        """The local model's name, as it is stored."""
        try:
            loading.require_installed(f"With no judge, {type(self).__name__}")
        except InputError as error:
            raise InputError(f"{error}\nOr, for a judge, {SET_A_JUDGE}.") from None
        return loading.resolved_name(local_model) if local_model else None

    def _define_local(self, local: Local, **options: Any) -> None:
        if local.caveat and local.caveat not in _told_caveats:
            _told_caveats.add(local.caveat)
            warn(local.caveat)
        self._define(local.name, {"local": local.config}, **options)

    def _define(self, backend: str, config: dict[str, Any], /, **options: Any) -> None:
        """`backend` is named in every result. `options` build this evaluator again."""
        self.fixed_output = backend_outputs(self.metrics, backend)
        self._config = config | (self.judge.config if self.judge else {})
        if self.judge:
            options |= rubric_options(self._own_rubric)
            self.definition = built_in_definition(self, self.judge.connection, **options)
        elif self.is_built_in:
            given = {name: value for name, value in options.items() if value is not None}
            self.definition = {"use": self.keyword, **given, "backend": "local"}

    @property
    def config(self) -> dict[str, Any]:
        return {"metrics": [metric.config for metric in self.metrics], **self._config}

    def judge_instructions(self) -> Instructions:
        return self.judge.instructions if self.judge else {}

    def _stands_alone(self, inputs: Fields) -> bool:
        return all(text_of(inputs.get(name)) for name in ("query", *self.inputs))

    def _for_every_turn(self, inputs: Fields) -> Fields:
        return {"images": self._images_in(inputs)}

    def _images_in(self, inputs: Fields) -> list[Image]:
        messages = []
        if (conversation := inputs.get("conversation")) and not self._stands_alone(inputs):
            messages = messages_of(conversation)
        if text_of(inputs.get("response")):
            if not messages:
                messages.append({"role": "user", "content": inputs.get("query")})
            elif messages[-1]["role"] == "assistant":  # the response takes its place
                messages.pop()
            messages.append({"role": "assistant", "content": inputs["response"]})
        messages.append({"role": "context", "content": inputs.get("context")})
        if not has_images(messages):
            return []
        if not self.takes_images:
            raise RowError("input", f"the row has an image, and {self.keyword} reads only text")
        if not self.judge:
            raise RowError(
                "input",
                f"the row has an image, which {self.without_judge} cannot see. "
                f"For a vision judge, {SET_A_JUDGE}",
            )
        return images_of(messages)

    async def _score_turn(self, inputs: Fields) -> Outcome:
        turn = inputs | {key: text_of(inputs.get(key)) for key in ("query", "response", "history")}
        turn["context"] = context_text(inputs.get("context")).strip()
        if not turn["response"].strip():
            raise RowError("input", "response is missing or empty")
        outcome = await self._assess(turn)
        outcome.output = (self.fixed_output or {}) | (outcome.output or {})
        return outcome

    def _over_turns(self, turns: list[Outcome]) -> Outcome:
        scores = [
            _with_all_findings(over_turns(metric, [turn.scores[place] for turn in turns]))
            for place, metric in enumerate(self.metrics)
        ]
        # Further scores come only with images, and so with a single turn.
        scores += turns[0].scores[len(scores) :]
        deciding = next((turn for turn in turns if turn.scores[0].passed is False), turns[0])
        return Outcome(scores, deciding.output or self.fixed_output)


def _with_all_findings(score: Score) -> Score:
    """What any turn found: lists are joined, and a flag or a risk is at its highest."""
    if score.details and FINDINGS in score.details:
        found = [turn.details[FINDINGS] for turn in score.turns or () if turn.details]
        merged = {}
        for key in dict.fromkeys(key for each in found for key in each):
            values = [each[key] for each in found if key in each]
            is_list = isinstance(values[0], list)
            merged[key] = [item for value in values for item in value] if is_list else max(values)
        score.details = score.details | {FINDINGS: merged}
    return score
