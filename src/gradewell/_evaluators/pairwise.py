"""Judging a response against a baseline, in both orders."""

from typing import Any, ClassVar

from gradewell._core.chat import ChatReply, Instructions
from gradewell._core.errors import InputError, RowError, warn_of_unknown_options
from gradewell._core.loops import gather_all
from gradewell._core.scores import Metric, Outcome, Score
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import context_text, text_of
from gradewell._evaluators.base import Evaluator, failed, settle
from gradewell._evaluators.judging.judge import (
    Rubric,
    built_in_definition,
    chosen_rubric,
    exchange_details,
    judge_connection,
    rubric_options,
    standing_instructions,
)
from gradewell._evaluators.judging.verdicts import reason_for
from gradewell._models.connection import ModelConfig
from gradewell._models.model import Model
from gradewell._models.replies import json_schema_format, read_json_object
from gradewell._prompts.prompty import Prompty

_WIN_RATE = Metric("win_rate", low=0, high=1, style="standard")
_FLIP_RATE = Metric("flip_rate", low=0, high=1, higher_is_better=False)

_WINNER = "winner"
_FORMAT = json_schema_format(
    "verdict",
    {"reason": {"type": "string"}, _WINNER: {"type": "string", "enum": ["A", "B", "tie"]}},
)
_RESULTS = {1.0: "win", 0.5: "tie", 0.0: "loss"}
_PAIR = ("response_a", "response_b")
_SHOWN = ("query", *_PAIR, "context", "ground_truth", "criteria")


class PairwiseEvaluator(Evaluator):
    """How often the response is better than a baseline, judged in both orders."""

    keyword = "pairwise"
    metrics = (_WIN_RATE, _FLIP_RATE)
    inputs = ("query", "response", "baseline")
    optional_inputs = ("context", "ground_truth")
    rubric = "pairwise.prompty"
    text_options = ("criteria",)
    option_help: ClassVar = {"criteria": "What makes one response better, in your words."}

    def __init__(
        self,
        model_config: ModelConfig = None,
        *,
        criteria: str | None = None,
        rubric: Rubric = None,
        credential: Any = None,
        is_reasoning_model: bool = False,
        **unknown: object,
    ) -> None:
        warn_of_unknown_options(unknown, PairwiseEvaluator)
        if not isinstance(criteria, str | None):
            raise InputError(f"criteria must be text on what is better, not {criteria!r}.")
        self.criteria = (criteria or "").strip() or None
        self.prompt = chosen_rubric(rubric, self.rubric)
        _check_rubric(self.prompt, needed=(*_PAIR, "criteria") if self.criteria else _PAIR)
        self._instructions = standing_instructions(self.prompt, criteria=self.criteria)
        self.model = Model(judge_connection(model_config, credential, is_reasoning_model))
        self.connections = (self.model.connection,)
        self.definition = built_in_definition(
            self,
            self.model.connection,
            criteria=self.criteria,
            **rubric_options(rubric),
        )

    @property
    def config(self) -> dict[str, Any]:
        return {
            "judge": self.model.connection.identity,
            "rubric": self.prompt.fingerprint,
            "criteria": self.criteria,
        }

    def judge_instructions(self) -> Instructions:
        return self._instructions

    async def score(self, inputs: Fields) -> Outcome:
        texts = {name: text_of(inputs.get(name)) for name in (*self.inputs, "ground_truth")}
        texts |= {"context": context_text(inputs.get("context")), "criteria": self.criteria or ""}
        values = {name: text for name, text in texts.items() if text and text.strip()}
        for name in self.inputs:
            if name not in values:
                raise RowError("input", f"{name} is missing or empty")
        response, baseline = values.pop("response"), values.pop("baseline")
        if response.strip() == baseline.strip():
            tie = _WIN_RATE.score(0.5, "The two responses are identical.")
            return Outcome([tie, _FLIP_RATE.score(0)])
        orders = [
            self._judge(values | {"response_a": response, "response_b": baseline}, "A"),
            self._judge(values | {"response_a": baseline, "response_b": response}, "B"),
        ]
        # Each is seen to its end, so that a retry of the row pays only for the one that failed.
        first, second = await gather_all([settle([_WIN_RATE], order) for order in orders])
        if failure := first.first_failure or second.first_failure:
            return failed(self.metrics, failure)
        return _of_both_orders(first.scores[0], second.scores[0])

    async def _judge(self, values: Fields, place: str) -> Outcome:
        """One order's verdict on the response, which the judge knows only as `place`."""
        request = self.prompt.request(values)
        request.parameters["response_format"] = _FORMAT
        (winner, reason), reply = await self.model.ask(request, _read)
        value = 0.5 if winner == "TIE" else float(winner == place)
        exchange = exchange_details(request, reply, self._instructions)
        details = {"result": _RESULTS[value], "reason": reason, **exchange}
        explained = f"As {place}, a {_RESULTS[value]}" + (f": {reason}" if reason else ".")
        return Outcome([_WIN_RATE.score(value, explained, details)])


def _read(reply: ChatReply) -> tuple[str, str | None]:
    verdict = read_json_object(reply.text, required=[_WINNER])
    written = as_text(verdict[_WINNER])
    winner = written.upper().strip().removeprefix("RESPONSE").strip(" _")
    if winner not in ("A", "B", "TIE"):
        raise RowError("out_of_range", f'The winner is "A", "B" or "tie", not "{written[:80]}".')
    return winner, reason_for(_WINNER, verdict)


def _of_both_orders(as_a: Score, as_b: Score) -> Outcome:
    mean = sum(order.value or 0.0 for order in (as_a, as_b)) / 2
    details = {"as_a": as_a.details, "as_b": as_b.details}
    win = _WIN_RATE.score(mean, f"{as_a.reason}\n{as_b.reason}", details)
    return Outcome([win, _FLIP_RATE.score(as_a.value != as_b.value)])


def _check_rubric(prompt: Prompty, needed: tuple[str, ...]) -> None:
    origin, variables = prompt.template.origin, prompt.template.variables
    if unknown := sorted(variables - set(_SHOWN)):
        raise InputError(
            f'{origin} uses "{unknown[0]}", but a pairwise rubric is given only: '
            f"{', '.join(_SHOWN)}."
        )
    if missing := sorted((variables | set(needed)) - (variables & prompt.inputs.keys())):
        raise InputError(f'{origin} must show "{missing[0]}", and list it under inputs.')
