"""Evaluators that ask a model to apply a rubric."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from gradewell.core.chat import ChatReply, ChatRequest
from gradewell.core.errors import InputError, RowError, warn_of_unknown_options
from gradewell.core.loops import gather_all
from gradewell.core.scores import Metric, Outcome
from gradewell.core.values import Fields, as_text, digest
from gradewell.data.conversation import context_text, last_turn, text_of, turns_of
from gradewell.evaluators.base import Evaluator, over_turns, settle
from gradewell.models.connection import Connection, ModelConfig, resolve_connection
from gradewell.models.model import Model
from gradewell.models.replies import json_schema_format, read_json_object, read_number
from gradewell.prompts.prompty import Prompty, load_prompty

RUBRICS = Path(__file__).with_name("rubrics")

_HISTORY = "history"  # supplied by us, from a conversation's earlier turns


def judged_metric(name: str) -> Metric:
    return Metric(name, low=1, high=5, threshold=3, style="judged")


class JudgedEvaluator(Evaluator):
    """A subclass names its metric, its inputs and its rubric file."""

    metric: Metric
    rubric: str | os.PathLike[str]  # a built-in rubric's file name, or a path
    takes_conversation = True

    def __init__(
        self,
        model_config: ModelConfig = None,
        *,
        threshold: float | None = None,
        rubric: str | os.PathLike[str] | None = None,
        credential: Any = None,
        is_reasoning_model: bool = False,
        **unknown: object,
    ) -> None:
        warn_of_unknown_options(unknown, JudgedEvaluator.__init__, type(self).__name__)
        self.metric = self.metric.with_threshold(threshold)
        self.metrics = (self.metric,)
        self.prompt = load_prompty(rubric) if rubric else _load_class_rubric(self.rubric)
        self.model = Model(judge_connection(model_config, credential, is_reasoning_model))
        self.connections = (self.model.connection,)
        self._take_inputs_of_rubric()
        self._parameters = {"response_format": _verdict_format(self.metric)}
        self.definition = built_in_definition(
            self,
            self.model.connection,
            threshold=self.metric.threshold,
            rubric=str(Path(rubric).resolve()) if rubric else None,
        )

    def _take_inputs_of_rubric(self) -> None:
        """A replaced rubric decides for itself what it needs to see."""
        declared = self.prompt.inputs
        shown = self.prompt.template.variables - {_HISTORY}
        if not shown:
            raise InputError(
                f"{self.prompt.template.origin} shows the judge nothing to grade. "
                'Add a line such as {{ response | fence("response") }}.'
            )
        if declared and (undeclared := sorted(shown - declared.keys())):
            raise InputError(
                f'{self.prompt.template.origin} uses "{undeclared[0]}", but does not list it '
                "under inputs. Add it there."
            )
        order = list(dict.fromkeys([*self.inputs, *declared, *sorted(shown)]))
        optional = {name for name, input in declared.items() if not input.required}
        self.inputs = tuple(name for name in order if name in shown - optional)
        self.optional_inputs = tuple(name for name in order if name in shown & optional)

    @property
    def config(self) -> dict[str, Any]:
        prompt = self.prompt
        return {
            "metric": msgspec.to_builtins(self.metric),
            "judge": self.model.connection.identity,
            "rubric": digest([prompt.source, prompt.parameters, prompt.inputs])[:16],
        }

    async def score(self, inputs: Fields) -> Outcome:
        conversation = inputs.get("conversation")
        if not conversation or all(text_of(inputs.get(name)) for name in self.inputs):
            return await self._judge(inputs)
        given = {name: value for name, value in inputs.items() if text_of(value)}
        if "response" in given:  # such as a target's: it is graded, not the replies on record
            return await self._judge(dataclasses.asdict(last_turn(conversation)) | given)
        turns = [dataclasses.asdict(turn) for turn in turns_of(conversation)]
        turns[-1]["ground_truth"] = turns[-1]["ground_truth"] or given.get("ground_truth")
        if shared_context := inputs.get("context"):  # a column beside the conversation
            turns = [turn | {"context": turn["context"] or shared_context} for turn in turns]
        outcomes = await gather_all([settle(self.metrics, self._judge(inputs | t)) for t in turns])
        return Outcome([over_turns(self.metric, [outcome.scores[0] for outcome in outcomes])])

    async def _judge(self, inputs: Mapping[str, Any]) -> Outcome:
        texts = {name: text_of(inputs.get(name)) for name in (*self.inputs, *self.optional_inputs)}
        if "context" in texts:
            texts["context"] = context_text(inputs.get("context"))
        texts = {name: text for name, text in texts.items() if text.strip()}
        for name in self.inputs:
            if name not in texts and name != "context":
                raise RowError("input", f"{name} is missing or empty")
        if "context" in self.inputs and "context" not in texts:
            return Outcome([self.metric.skip("there is no context to judge by")])
        request = self.prompt.request({**texts, _HISTORY: inputs.get(_HISTORY, "")})
        request.parameters.update(self._parameters)
        (value, reason), reply = await self.model.ask(request, self._read_verdict)
        return Outcome([self.metric.score(value, reason, exchange_details(request, reply))])

    def _read_verdict(self, reply: ChatReply) -> tuple[float, str | None]:
        verdict = read_json_object(reply.text, required=["score"])
        value = read_number(verdict["score"])
        if not self.metric.holds(value):
            raise RowError("out_of_range", f"The score runs {self.metric.scale}, not to {value:g}.")
        reason = verdict.get("reason")
        return value, None if reason is None else as_text(reason)


def judge_connection(config: ModelConfig, credential: Any, is_reasoning_model: bool) -> Connection:
    connection = resolve_connection(config, credential=credential)
    if not is_reasoning_model:
        return connection
    options = msgspec.structs.replace(connection.options, is_reasoning_model=True)
    return dataclasses.replace(connection, options=options)


def built_in_definition(
    evaluator: Evaluator, judge: Connection, **options: Any
) -> dict[str, Any] | None:
    """None for a user's subclass, or for a judge that takes a secret to name."""
    connection = judge.definition()
    if connection is None or not evaluator.is_built_in:
        return None
    given = {name: value for name, value in options.items() if value is not None}
    return {"use": evaluator.keyword, "judge": connection, **given}


def exchange_details(request: ChatRequest, reply: ChatReply) -> dict[str, Any]:
    """What was asked and answered. The instructions, the same on every row, are left out."""
    asked = [message for message in request.messages if message["role"] != "system"]
    return {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.completion_tokens,
        "total_tokens": reply.prompt_tokens + reply.completion_tokens,
        "finish_reason": reply.finish_reason,
        "model": reply.model,
        "sample_input": as_text(asked or request.messages),
        "sample_output": as_text([{"role": "assistant", "content": reply.text}]),
    }


def _verdict_format(metric: Metric) -> dict[str, Any]:
    """The reason comes first, so that the score is written in the light of it."""
    score: dict[str, Any] = {"type": "number"}
    if isinstance(metric.low, int) and isinstance(metric.high, int):
        score = {"type": "integer", "enum": list(range(metric.low, metric.high + 1))}
    return json_schema_format("verdict", {"reason": {"type": "string"}, "score": score})


def _load_class_rubric(rubric: str | os.PathLike[str]) -> Prompty:
    is_built_in = Path(rubric).name == rubric and (RUBRICS / rubric).is_file()
    return _load_built_in(str(rubric)) if is_built_in else load_prompty(rubric)


@functools.cache
def _load_built_in(name: str) -> Prompty:
    return load_prompty(RUBRICS / name)
