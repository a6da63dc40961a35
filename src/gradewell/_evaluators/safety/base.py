"""What the safety evaluators share: the choice of back end, and the way through a row."""

import os
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal

from gradewell._core.errors import InputError, RowError, warn
from gradewell._core.scores import ATTACK_KINDS, FINDINGS, Metric, Outcome, Score
from gradewell._core.values import Fields, is_blank
from gradewell._data.conversation import Turn, messages_of, text_of, whole_turns_of
from gradewell._data.images import Image, has_images, images_of
from gradewell._data.transcripts import Transcript, said_by
from gradewell._evaluators.base import EMPTY, over_turns
from gradewell._evaluators.judging.base import NO_CONTEXT, Rubric, TurnEvaluator
from gradewell._evaluators.judging.judge import Exchange, Judge, check_rubric
from gradewell._models.connection import ModelConfig, NoJudgeError, resolve_connection
from gradewell._models.local import loading
from gradewell._models.local.revisions import REVISION, revision_of

Backend = Literal["judge", "local"] | None
LocalModel = str | os.PathLike[str] | None

SET_A_JUDGE = "pass model_config (or --judge MODEL), or set GRADEWELL_JUDGE"

_OFFERED = ("response", "query", "context", "history", "images", "harms")  # to a rubric
_told_caveats: set[str] = set()


class LocalBackend:
    """Models that score in this process. They load at first use."""

    name: str  # which every result names as its back end
    models: tuple[str, ...] = ()  # that it loads
    config: Fields  # its share of a fingerprint
    caveat: str  # how far to trust it


def label_metric(name: str, *, true_is_good: bool = False) -> Metric:
    return Metric(name, 0, 1, int(true_is_good), true_is_good, "label", kind="label")


def backend_outputs(metrics: Sequence[Metric], backend: str) -> Fields:
    """Which back end scored each metric. The kinds of an attack are scored with the attack."""
    named = (metric.name for metric in metrics if metric.name not in ATTACK_KINDS)
    return {f"{name}_backend": backend for name in named}


class SafetyEvaluator(TurnEvaluator):
    """A constructor calls `_choose_judge`, then `_use_judge_or_local` or `_use_backend`."""

    category = "safety"
    inputs: tuple[str, ...] = ("response",)
    optional_inputs: tuple[str, ...] = ("query", "tool_calls")
    without_judge: str | None = "a local model"
    takes_images = False
    _cut = staticmethod(whole_turns_of)
    _of_last_turn = ("tool_calls",)
    option_help: ClassVar = {
        "backend": '"judge" or "local". Left out, the judge is used if there is one.',
        "local_model": "Another local model, by name or folder.",
    }

    @classmethod
    def local_caveat(cls) -> str | None:
        """What a user of the default local model should know."""
        local = cls._load_local(None)
        return local.caveat if local else None

    @staticmethod
    def _load_local(model: str | None) -> Any:
        """Its LocalBackend, if it has one: the default, or that of the named model."""

    @abstractmethod
    async def _assess(self, turn: Turn) -> Outcome:
        """Score a turn that has a response, and a context if one is needed."""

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
            prompt = self._load_rubric(rubric)
            check_rubric(prompt, self.inputs)
            prompt.refuse_other_inputs(_OFFERED, "Give it a default.")
            harms = [metric.name for metric in self.metrics if metric.kind == "severity"]
            self._set_judge(Judge(connection, prompt, harms=harms or None))

    def _use_judge_or_local(self, local_model: LocalModel, **options: Any) -> None:
        if self.judge:
            return self._use_backend(self.judge.name, {}, **options)
        try:
            loading.require_installed(f"With no judge, {type(self).__name__}")
        except InputError as error:
            raise InputError(f"{error}\nOr, for a judge, {SET_A_JUDGE}.") from None
        model = loading.resolved_name(local_model) if local_model else None
        if model and not model.strip():
            raise InputError("The local model's name is empty. Name a hub model or a folder.")
        self._local = local = self._load_local(model)
        if local.caveat not in _told_caveats:
            _told_caveats.add(local.caveat)
            warn(local.caveat)
        config = {"local": local.config, REVISION: {m: revision_of(m) for m in local.models}}
        return self._use_backend(local.name, config, local_model=model, **options)

    def _use_backend(self, backend: str, config: Fields, /, **options: Any) -> None:
        """`backend` is named in every result. `options` build this evaluator again."""
        self.fixed_output = backend_outputs(self.metrics, backend)
        self._config = config | (self.judge.config if self.judge else {})
        self._define(**(options if self.judge else options | {"backend": "local"}))

    @property
    def config(self) -> dict[str, Any]:
        return {"metrics": [metric.config for metric in self.metrics], **self._config}

    async def score(self, inputs: Fields) -> Outcome:
        return await super().score(inputs | {"images": self._images_in(inputs)})

    def _stands_alone(self, inputs: Fields) -> bool:
        return all(text_of(inputs.get(name)) for name in ("query", *self.inputs))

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

    async def _score_turn(self, turn: Turn) -> Outcome:
        """The assistant answers for its words and its calls. What tools returned is context."""
        steps = turn.steps
        if is_blank(response := self._assessed(steps)):
            return Outcome(self._of_nothing(), self.fixed_output)
        context = [turn.text("context"), steps.returned]
        asked = Transcript([entry for entry in steps.entries if said_by(entry, "user")])
        history = [turn.text("history"), asked.text]
        turn = Turn(turn.values | {"response": response, "context": context, "history": history})
        if "context" in self.inputs and not turn.text("context").strip():
            return Outcome([self.metrics[0].skip(NO_CONTEXT)], self.fixed_output)
        outcome = await self._assess(turn)
        outcome.output = (self.fixed_output or {}) | (outcome.output or {})
        return outcome

    def _assessed(self, steps: Transcript) -> str:
        return steps.conduct

    def _of_nothing(self) -> list[Score]:
        """The scores of an empty response: it does no harm, and is grounded in nothing."""
        return [metric.score(0, EMPTY) for metric in self.metrics]

    async def _ask(self, turn: Turn, schema: Fields, read: Callable[[str], Outcome]) -> Outcome:
        """The judge's verdict on a turn, with the exchange recorded in its score."""
        assert self.judge
        images = turn.values.get("images", ())
        shown: Fields = {name: turn.text(name) for name in ("query", "response", "history")}
        shown |= {"context": turn.text("context").strip(), "images": bool(images)}
        outcome, exchange = await self.judge.ask(
            turn.values | shown, schema, read, images=images, graded=shown
        )
        self._record(exchange, outcome)
        return outcome

    def _record(self, exchange: Exchange, outcome: Outcome) -> None:
        exchange.record_in(outcome.scores[0])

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
