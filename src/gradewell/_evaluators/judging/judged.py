"""Evaluators that ask a model to apply a rubric."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from gradewell._core.chat import ChatReply, ChatRequest, Instructions
from gradewell._core.errors import InputError, RowError, warn_of_unknown_options
from gradewell._core.scores import Metric, Outcome
from gradewell._core.values import Fields, to_json_value
from gradewell._data.conversation import context_text, text_of
from gradewell._data.transcripts import said_by, transcript_in
from gradewell._evaluators.base import over_turns
from gradewell._evaluators.judging.judge import (
    Rubric,
    built_in_definition,
    chosen_rubric,
    exchange_details,
    judge_connection,
    rubric_options,
    standing_instructions,
)
from gradewell._evaluators.judging.turns import TurnEvaluator
from gradewell._evaluators.judging.verdicts import (
    SCORE,
    Scale,
    read_verdict,
    reason_for,
    value_on,
    verdict_format,
)
from gradewell._evaluators.judging.weighting import LOGPROBS, Weighting
from gradewell._models.connection import Connection, ModelConfig
from gradewell._models.model import Model
from gradewell._models.replies import json_schema_format
from gradewell._prompts.header import kind_of
from gradewell._prompts.prompty import Prompty

UNFINISHED = "the response ends with a tool call that has no result yet"

_HISTORY = "history"  # supplied by us, from a conversation's earlier turns
_GRADED = ("query", "question", "response", "answer", "context", "ground_truth")


def judged_metric(name: str) -> Metric:
    return Metric(name, low=1, high=5, threshold=3, style="judged")


class JudgedEvaluator(TurnEvaluator):
    """A subclass names its metric, its inputs and its rubric file."""

    metric: Metric
    rubric: str | os.PathLike[str]  # a built-in rubric's file name, or a path
    # The schemas of what the judge lists beside its score, where the rubric's outputs name them.
    findings: ClassVar[Fields] = {}
    _weighting: Weighting | None = None

    def __init__(
        self,
        model_config: ModelConfig = None,
        *,
        threshold: float | None = None,
        rubric: Rubric = None,
        weighted: bool = False,
        credential: Any = None,
        is_reasoning_model: bool = False,
        **unknown: object,
    ) -> None:
        warn_of_unknown_options(unknown, JudgedEvaluator.__init__, type(self).__name__)
        prompt = chosen_rubric(rubric, self.rubric)
        if rubric:  # which may have a scale of its own
            scale = Scale.of(prompt.metadata, f"{prompt.template.origin}: metadata")
            self.metric = Scale(threshold=threshold).over(scale).applied_to(self.metric)
        self._set_threshold(threshold)
        self.metrics = (self.metric,)
        self._use(prompt, judge_connection(model_config, credential, is_reasoning_model))
        whole = kind_of(prompt.outputs.get(SCORE, {})) != "number"
        self._parameters = {"response_format": self._verdict_format(whole=whole)}
        self._weigh(weighted, whole=whole)
        self.definition = built_in_definition(
            self,
            self.model.connection,
            threshold=self.metric.threshold,
            **rubric_options(rubric),
            weighted=weighted or None,
        )

    def _set_threshold(self, threshold: float | None) -> None:
        self.metric = self.metric.with_threshold(threshold)

    def _verdict_format(self, *, whole: bool) -> Fields:
        plain = verdict_format(self.metric, whole=whole)["json_schema"]
        reason, score = plain["schema"]["properties"].values()
        found = {key: kind for key, kind in self.findings.items() if key in self.prompt.outputs}
        return json_schema_format(plain["name"], {"reason": reason, **found, SCORE: score})

    def _weigh(self, weighted: bool, *, whole: bool) -> None:
        if not isinstance(weighted, bool):
            raise InputError(f"weighted must be true or false, not {weighted!r}.")
        if weighted:
            self._weighting = Weighting(self.metric, self.model.connection, whole=whole)

    def _use(self, prompt: Prompty, judge: Connection) -> None:
        """The rubric decides for itself what it needs to see."""
        self.prompt = prompt
        self.model = Model(judge)
        self.connections = (judge,)
        declared, template = prompt.inputs, prompt.template
        # Every other value is shown as text, whatever its shape.
        self._kept_whole = template.taken_apart | {
            name for name, input in declared.items() if input.kind not in ("string", None)
        }
        required = {name for name, input in declared.items() if input.required}
        shown = template.variables - ({_HISTORY} - self._kept_whole - required)
        if not shown:
            raise InputError(
                f"{template.origin} shows the judge nothing to grade. "
                'Add a line such as {{ response | fence("response") }}.'
            )
        if undeclared := sorted(shown - declared.keys()):
            raise InputError(
                f'{template.origin} uses "{undeclared[0]}", but does not list it under inputs. '
                "Add it there."
            )
        order = [name for name in dict.fromkeys([*self.inputs, *declared]) if name in shown]
        # An example that a file gives as its default must not be graded in place of a row.
        needed = required | {name for name in declared.keys() & _GRADED if declared[name].default}
        self.inputs = tuple(name for name in order if name in needed)
        self.optional_inputs = tuple(name for name in order if name not in needed)
        if {"response", "context"} <= set(self.inputs) - self._kept_whole:
            self.takes = replace(self.takes, in_transcript=("context",))
        self._instructions = standing_instructions(prompt)

    @property
    def config(self) -> dict[str, Any]:
        return {
            "metric": self.metric.config,
            "judge": self.model.connection.identity,
            "rubric": self.prompt.fingerprint,
            **({"weighted": True} if self._weighting else {}),
        }

    def judge_instructions(self) -> Instructions:
        return self._instructions

    def _over_turns(self, turns: list[Outcome]) -> Outcome:
        # A Prompty file may declare no metric, and its failed turn then has no score.
        scores = [t.scores[0] if t.failure is None else self.metric.fail(t.failure) for t in turns]
        score = over_turns(self.metric, scores)
        if self._weighting:
            self._weighting.apply_over_turns(score)
        return Outcome([score])

    def _inputs_of_call(self, given: Mapping[str, Any]) -> Fields:
        if self.takes.in_transcript and transcript_in(
            to_json_value(given.get("response")), "response"
        ):
            given = {**dict.fromkeys(self.takes.in_transcript), **given}
        return super()._inputs_of_call(given)

    async def _score_turn(self, inputs: Fields) -> Outcome:
        """Of an agent's messages, its words are graded, and its tools' results are the context."""
        texts = {*self.inputs, *self.optional_inputs} - self._kept_whole
        asked, did, context = (
            transcript_in(inputs.get(name), name) if name in texts else None
            for name in ("query", "response", "context")
        )
        if asked:
            inputs = inputs | {"query": asked.text}
        if context and context.calls:
            inputs = inputs | {"context": context.evidence}
        if did and (did.reply or did.calls or not any(said_by(e, "user") for e in did.entries)):
            if did.is_unfinished:
                return Outcome([self.metric.skip(UNFINISHED)])
            inputs = inputs | {"response": did.reply}
            if self.takes.in_transcript and not context_text(inputs.get("context")).strip():
                inputs["context"] = [asked and asked.evidence, did.evidence]
        return await self._judge(inputs)

    async def _judge(self, inputs: Fields) -> Outcome:
        values = self._shown_values(inputs)
        for name in self.inputs:
            if name not in values and name not in ("context", _HISTORY):
                raise RowError("input", f"{name} is missing or empty")
        if "context" in self.inputs and "context" not in values:
            return Outcome([self.metric.skip("there is no context to judge by")])
        if not values:
            raise RowError("input", f"the row has none of: {', '.join(self.optional_inputs)}")
        if _HISTORY not in self._kept_whole:
            values[_HISTORY] = text_of(inputs.get(_HISTORY))
        request = self.prompt.request(values)
        request.parameters.update(self._parameters)
        outcome, reply = await self._ask(request)
        found = outcome.scores[0].details or {}
        outcome.scores[0].details = found | exchange_details(request, reply, self._instructions)
        if self._weighting:
            self._weighting.apply(outcome.scores[0], reply)
        return outcome

    async def _ask(self, request: ChatRequest) -> tuple[Outcome, ChatReply]:
        if self._weighting:
            with_logprobs = ChatRequest(request.messages, request.parameters | LOGPROBS)
            try:
                return await self.model.ask(with_logprobs, self._read)
            except RowError as error:
                if error.kind != "rejected":  # a server need not say which parameter it minds
                    raise
        return await self.model.ask(request, self._read)

    def _shown_values(self, inputs: Mapping[str, Any]) -> Fields:
        """The values that the rubric reads, without the blank ones."""
        values = {}
        for name in (*self.inputs, *self.optional_inputs):
            value = inputs.get(name)
            if name not in self._kept_whole:
                value = context_text(value) if name == "context" else text_of(value)
            if value.strip() if isinstance(value, str) else value is not None:
                values[name] = value
        return values

    def _read(self, reply: ChatReply) -> Outcome:
        verdict = read_verdict(reply.text, SCORE, required=[SCORE])
        value = value_on(self.metric, verdict[SCORE])
        found = {key: verdict.get(key) for key in self.findings}
        return Outcome([self.metric.score(value, reason_for(SCORE, verdict), found or None)])
