"""label_model and score_model: the user's own prompt, put to a judge."""

import re
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from gradewell._core.chat import ChatMessage, ChatRequest, joined
from gradewell._core.errors import InputError, RowError, blaming, did_you_mean
from gradewell._core.scores import Score
from gradewell._core.settings import read_fields
from gradewell._core.values import Fields, as_text, is_blank
from gradewell._data.images import images_in
from gradewell._data.input_names import is_truth
from gradewell._data.paths import MISSING, look_up
from gradewell._evaluators.graders.grader import Answer, Rule, Spec, grader_metric
from gradewell._evaluators.judging.judge import Judge
from gradewell._evaluators.judging.verdicts import TEXT, value_on
from gradewell._models.connection import Connect
from gradewell._models.replies import after_thinking, read_json_object
from gradewell._prompts.item_template import ItemTemplate
from gradewell._prompts.messages import MessageTemplates

_RESULT = "result"  # as prompts written for OpenAI's graders name the verdict
_DEFAULT_CAP = 1024
# What a judge may put round a lone label, as in "**Answer:** (C)."
_LEAD_IN = re.compile(r"^\W*+(?:the |final )?(?:answer|label|result|verdict|choice)(?: is\b|\**+:)")
_AROUND = " \n.!:*`\"'()[]"

_Cap = Annotated[int, Meta(ge=1)]
_Penalty = Annotated[float, Meta(ge=-2, le=2)]
_Bound = Annotated[float, Meta(ge=-1e15, le=1e15)]
Verdict = tuple[float, dict[str, Any]]  # the score, and what the result says besides


class _Sampling(Struct, omit_defaults=True):
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    seed: int | None = None
    reasoning_effort: str | None = None
    frequency_penalty: _Penalty | None = None
    presence_penalty: _Penalty | None = None
    max_completions_tokens: _Cap | None = None  # so spelled in the graders' API
    max_completion_tokens: _Cap | None = None
    max_tokens: _Cap | None = None


class ModelSpec(Spec, kw_only=True):
    input: list[dict[str, Any]]
    model: Any = None
    sampling_params: dict[str, Any] = {}  # noqa: RUF012 (a Struct copies it)


class LabelSpec(ModelSpec, kw_only=True):
    labels: list[str]
    passing_labels: list[str]


class ScoreSpec(ModelSpec, kw_only=True):
    range: tuple[_Bound, _Bound] = (0.0, 1.0)
    pass_threshold: float | None = None


class _ModelRule(Rule, ABC):
    other_key: str  # a second name under which the verdict is accepted

    def __init__(self, spec: ModelSpec, connect: Connect, schema: Fields, wanted: str) -> None:
        self.spec = spec
        self._messages = MessageTemplates(spec.input, "input", ItemTemplate)
        self.paths = self._messages.paths
        self._answer = Answer(self.paths, self.paths)
        self._truths = [
            path
            for path in self.paths
            if path.startswith("item.")
            and (is_truth(path) or path == "item.answer" != self._answer.path)
        ]
        self._instruction = (
            'Reply with one JSON object. First give "reason", a short explanation. '
            f'Then give "{_RESULT}", {wanted}.'
        )
        self._schema = {"reason": TEXT, _RESULT: schema}
        self._parameters = _parameters(spec.sampling_params)
        with blaming("model"):
            spec.model = connect(spec.model)
        if not self.paths:
            raise InputError(
                "Its text reads nothing from the row, so every row would get the same verdict. "
                "Put in {{sample.output_text}} for the response, or {{item.NAME}} for a column."
            )
        self._judge = Judge(spec.model, self._request)
        self.connections = (spec.model,)

    @abstractmethod
    def _judged(self, result: Any) -> Verdict:
        """What a reply's result means, or a RowError that tells the model what is wrong."""

    async def score(self, row: Fields) -> Score:
        if blank := next((path for path in self._truths if is_blank(look_up(row, path))), None):
            raise RowError("input", f"{blank} is null or empty")
        if fault := self._answer.fault(row):
            return self.metric.score(self.metric.low or 0, fault)
        read = {path: value for path in self.paths if (value := look_up(row, path)) is not MISSING}
        images = images_in(
            {"role": "assistant" if path == self._answer.path else "user", "content": value}
            for path, value in read.items()
        )
        ((value, details), reason), exchange = await self._judge.ask(
            row, self._schema, self._read, images=images, graded=read
        )
        return self.metric.score(value, reason, {**details, "sample": exchange.as_sample()})

    def _request(self, row: Fields) -> ChatRequest:
        messages = _with_instruction(self._messages.render(row), self._instruction)
        return ChatRequest(messages, dict(self._parameters))

    def _read(self, text: str) -> tuple[Verdict, str | None]:
        with suppress(RowError):  # a prompt may ask for the verdict alone, and get it
            return self._judged(after_thinking(text).strip()), None
        found = self._object_in(text)
        verdicts = [self._judged(found[key]) for key in (_RESULT, self.other_key) if key in found]
        if verdicts[0] != verdicts[-1]:
            raise RowError("unreadable", f'"{_RESULT}" and "{self.other_key}" disagree.')
        reason = found.get("reason", found.get("steps"))
        return verdicts[0], None if reason is None else as_text(reason)

    def _object_in(self, text: str) -> Fields:
        try:
            return read_json_object(text, required=[_RESULT])
        except RowError:
            with suppress(RowError):
                found = read_json_object(text, required=[self.other_key])
                if _RESULT not in found:
                    return found
            raise


class LabelModel(_ModelRule):
    spec_type = LabelSpec
    other_key = "label"

    def __init__(self, spec: LabelSpec, connect: Connect) -> None:
        self._labels = labels = list(dict.fromkeys(spec.labels))
        self._passing = spec.passing_labels
        for field, values in (("labels", labels), ("passing_labels", self._passing)):
            if not values:
                raise InputError(f"{field} is empty. Give at least one label.")
        for label in self._passing:
            if label not in labels:
                hint = did_you_mean(label, labels)
                raise InputError(f'passing_labels has "{label}", which is not in labels.{hint}')
        self.metric = grader_metric(0, 1, 1)
        schema = TEXT | {"enum": labels}
        super().__init__(spec, connect, schema, f"exactly one of {as_text(labels)}")

    def _judged(self, result: Any) -> Verdict:
        label = as_text(result)
        if label not in self._labels:
            said = label.strip().casefold()
            bare = _LEAD_IN.sub("", said).strip(_AROUND)
            alike = [each for each in self._labels if each.casefold() == said]
            alike = alike or [each for each in self._labels if each.casefold() == bare]
            if len(alike) != 1:
                message = f'The label must be one of {as_text(self._labels)}, not "{label[:80]}".'
                raise RowError("out_of_range", message)
            label = alike[0]
        return float(label in self._passing), {"label": label}


class ScoreModel(_ModelRule):
    spec_type = ScoreSpec
    other_key = "score"

    def __init__(self, spec: ScoreSpec, connect: Connect) -> None:
        low, high = spec.range
        if spec.pass_threshold is None:
            spec.pass_threshold = (low + high) / 2
        self.metric = grader_metric(low, high, spec.pass_threshold)
        super().__init__(spec, connect, {"type": "number"}, f"a number {self.metric.scale}")

    def _judged(self, result: Any) -> Verdict:
        return value_on(self.metric, result), {}


def _parameters(sampling_params: Fields) -> Fields:
    given = msgspec.to_builtins(read_fields(sampling_params, _Sampling, "sampling_params"))
    caps = [given.pop(name) for name in list(given) if name.startswith("max_")]
    return {"temperature": 0, "max_tokens": min(caps, default=_DEFAULT_CAP), **given}


def _with_instruction(messages: list[ChatMessage], instruction: str) -> list[ChatMessage]:
    """Some servers need the user to speak last, and some allow a system message only first."""
    first = messages[0]
    if messages[-1]["role"] != "user":
        return [*messages, {"role": "user", "content": instruction}]
    if first["role"] != "system":
        return [{"role": "system", "content": instruction}, *messages]
    return [{"role": "system", "content": joined(first["content"], instruction)}, *messages[1:]]
