"""Judging a response against a baseline, in both orders."""

from typing import Any, ClassVar

from gradewell._core.errors import InputError, RowError, warn_of_unknown_options
from gradewell._core.loops import gather_all
from gradewell._core.scores import Metric, Outcome, Score, reason_for
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import Turn
from gradewell._data.images import Image, images_in
from gradewell._data.transcripts import transcript_in
from gradewell._evaluators.base import EMPTY, failed, settle
from gradewell._evaluators.judging.base import JudgingEvaluator, Rubric, judge_connection
from gradewell._evaluators.judging.judge import Judge, check_rubric
from gradewell._evaluators.judging.verdicts import TEXT
from gradewell._models.connection import ModelConfig
from gradewell._models.replies import read_json_object

_WIN_RATE = Metric("win_rate", low=0, high=1, style="standard")
_FLIP_RATE = Metric("flip_rate", low=0, high=1, higher_is_better=False)

_WINNER = "winner"
_SCHEMA = {"reason": TEXT, _WINNER: TEXT | {"enum": ["A", "B", "tie"]}}
_RESULTS = {1.0: "win", 0.5: "tie", 0.0: "loss"}
_PAIR = ("response_a", "response_b")
_SHOWN = ("query", *_PAIR, "context", "ground_truth", "criteria")


class PairwiseEvaluator(JudgingEvaluator):
    """How often the response is better than a baseline, judged in both orders.

    The default criteria are truth, then usefulness, then clarity. Identical responses tie without a
    call, and an empty response loses. If either order fails or the baseline is empty, the row is an
    error. A win in one order and a tie in the other counts as a flip.

    `win_rate_reason` has both reasons, and `win_rate_properties` each order's result under `as_a`
    and `as_b`. Your own rubric shows `response_a` and `response_b`, and asks for a `reason` and a
    `winner`.
    """

    keyword = "pairwise"
    metrics = (_WIN_RATE, _FLIP_RATE)
    inputs = ("query", "response", "baseline")
    optional_inputs = ("context", "ground_truth")
    rubric = "pairwise.prompty"
    text_options = ("criteria",)
    option_help: ClassVar = {"criteria": "What makes one response better, in your words."}
    judge: Judge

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
        prompt = self._load_rubric(rubric)
        if other := min(prompt.template.variables - set(_SHOWN), default=None):
            raise InputError(
                f'{prompt.template.origin} uses "{other}", but a pairwise rubric is given only: '
                f"{', '.join(_SHOWN)}."
            )
        check_rubric(prompt, needed=(*_PAIR, "criteria") if self.criteria else _PAIR)
        connection = judge_connection(model_config, credential, is_reasoning_model)
        self._set_judge(Judge(connection, prompt, criteria=self.criteria))
        self._define(criteria=self.criteria)

    @property
    def config(self) -> dict[str, Any]:
        return self.judge.config | {"criteria": self.criteria}

    async def score(self, inputs: Fields) -> Outcome:
        turn = Turn(inputs)
        values = turn.shown(self.all_inputs)
        for name in self.inputs:
            if inputs.get(name) is None or (name not in values and name != "response"):
                raise RowError("input", f"{name} is missing or empty")
        did = transcript_in(inputs["response"], "response", strict=False)
        if "response" not in values or (did and did.is_answer and not did.conduct):
            return Outcome([_WIN_RATE.score(0, EMPTY), _FLIP_RATE.score(0)])
        response, baseline = values.pop("response"), values.pop("baseline")
        shared = turn.images(values)
        ours, theirs = (_images(inputs[name]) for name in ("response", "baseline"))
        if (response.strip(), ours) == (baseline.strip(), theirs):
            tie = _WIN_RATE.score(0.5, "The two responses are identical.")
            return Outcome([tie, _FLIP_RATE.score(0)])
        orders = [
            self._ask(
                values | {"response_a": response, "response_b": baseline},
                "A",
                [*shared, *_of("A", ours), *_of("B", theirs)],
            ),
            self._ask(
                values | {"response_a": baseline, "response_b": response},
                "B",
                [*shared, *_of("A", theirs), *_of("B", ours)],
            ),
        ]
        # Each is seen to its end, so that a retry of the row pays only for the one that failed.
        first, second = await gather_all([settle([_WIN_RATE], order) for order in orders])
        if failure := first.first_failure or second.first_failure:
            return failed(self.metrics, failure)
        return _of_both_orders(first.scores[0], second.scores[0])

    async def _ask(self, values: Fields, place: str, images: list[Image]) -> Outcome:
        """One order's verdict on the response, which the judge knows only as `place`."""
        (winner, reason), exchange = await self.judge.ask(values, _SCHEMA, _read, images=images)
        value = 0.5 if winner == "TIE" else float(winner == place)
        explained = f"As {place}, a {_RESULTS[value]}" + (f": {reason}" if reason else ".")
        score = _WIN_RATE.score(value, explained, {"result": _RESULTS[value], "reason": reason})
        exchange.record_in(score)
        return Outcome([score])


def _images(response: Any) -> list[str]:
    found = images_in([{"role": "assistant", "content": response}], of_tools=False)
    return [image.url for image in found]


def _of(place: str, urls: list[str]) -> list[Image]:
    return [Image(f"response {place}", url) for url in urls]


def _read(text: str) -> tuple[str, str | None]:
    verdict = read_json_object(text, required=[_WINNER])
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
