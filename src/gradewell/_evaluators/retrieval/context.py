"""The retrieved passages against the true answer. A judge gives verdicts, and code adds them up."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from gradewell._core.errors import RowError, warn_of_unknown_options
from gradewell._core.scores import Metric, Outcome, Score
from gradewell._core.values import Fields, one_line
from gradewell._data.conversation import Turn, context_text, text_of
from gradewell._data.lists import list_in
from gradewell._evaluators.base import over_turns
from gradewell._evaluators.judging.base import NO_CONTEXT, Rubric, TurnEvaluator, judge_connection
from gradewell._evaluators.judging.judge import Judge, check_rubric
from gradewell._evaluators.judging.judged import numbered, passages_in
from gradewell._evaluators.judging.verdicts import TEXT, TRUTH, truth_of
from gradewell._evaluators.matches.base import listed
from gradewell._evaluators.retrieval.ranking import average_precision, relevant_ranks
from gradewell._models.connection import ModelConfig
from gradewell._models.replies import read_json_object
from gradewell._text.sentences import split_sentences

_MOST_VERDICTS = 100  # that fit in one reply


class Verdict(NamedTuple):
    holds: bool
    reason: str


class ContextEvaluator(TurnEvaluator):
    """A subclass asks for one verdict on each of some numbered texts, all in one call."""

    category = "search"
    inputs = ("context", "ground_truth")
    optional_inputs = ("query",)
    metric: Metric
    judge: Judge
    _question: str  # the key of a verdict's true or false
    _item: str  # what a verdict is about

    def __init__(
        self,
        model_config: ModelConfig = None,
        *,
        threshold: float | None = None,
        rubric: Rubric = None,
        credential: Any = None,
        is_reasoning_model: bool = False,
        **unknown: object,
    ) -> None:
        warn_of_unknown_options(unknown, ContextEvaluator.__init__, type(self).__name__)
        self.metric = self.metric.with_threshold(threshold)
        self.metrics = (self.metric,)
        prompt = self._load_rubric(rubric)
        check_rubric(prompt, needed=self.inputs)
        connection = judge_connection(model_config, credential, is_reasoning_model)
        self._set_judge(Judge(connection, prompt))
        self._define(threshold=self.metric.threshold)

    @property
    def config(self) -> dict[str, Any]:
        return {"metric": self.metric.config, **self.judge.config}

    async def _score_turn(self, turn: Turn) -> Outcome:
        truth, context = turn.values.get("ground_truth"), turn.values.get("context")
        if (truths := list_in(truth)) is None:
            truths = [text] if (text := text_of(truth).strip()) else []
        if not truths:
            return Outcome([self.metric.skip("there is no true answer")])
        if context is None and turn.before_reply:  # what an agent's tools found
            context = turn.before_reply.evidence or None
        if context is None:
            return Outcome([self.metric.skip(NO_CONTEXT)])
        passages = passages_in(context) or [
            text for text in [context_text(context)] if text.strip()
        ]
        if not passages:
            return Outcome([self.metric.score(0, "Nothing was retrieved.")])
        values = {"query": turn.text("query"), "context": numbered(passages)}
        return Outcome([await self._judged(values, passages, truths)])

    async def _judged(self, values: Fields, passages: list[str], truths: list[str]) -> Score:
        raise NotImplementedError

    def _over_turns(self, turns: list[Outcome]) -> Outcome:
        return Outcome([over_turns(self.metric, [each.scores[0] for each in turns])])

    async def _ask(self, values: Fields, count: int) -> tuple[list[Verdict], Fields]:
        """The verdicts in order, and the details of a score that rests on them."""
        if count > _MOST_VERDICTS:
            problem = f"the row has {count:,} {self._item}s, and {_MOST_VERDICTS} can be judged"
            raise RowError("input", f"{problem}. Give fewer")
        # Under numbered keys, since not every server can be held to the length of a list.
        keys = [str(number) for number in range(1, count + 1)]
        verdict = {
            "type": "object",
            "properties": {"reason": TEXT, self._question: TRUTH},
            "required": ["reason", self._question],
            "additionalProperties": False,
        }
        verdicts, exchange = await self.judge.ask(
            values | {"count": count},
            dict.fromkeys(keys, verdict),
            partial(self._read, keys),
            graded=values,
        )
        written = [{self._question: each.holds, "reason": each.reason} for each in verdicts]
        exchange.record_in(record := Score(self.metric.name, details={"verdicts": written}))
        return verdicts, record.details or {}

    def _read(self, keys: Sequence[str], text: str) -> list[Verdict]:
        reply = read_json_object(text, required=keys[:1])
        if {key for key in reply if key.isdigit()} != set(keys):
            problem = f'Give one verdict for each {self._item}, under the keys "1" to "{keys[-1]}".'
            raise RowError("unreadable", problem)
        verdicts = []
        for key in keys:
            said = reply[key] if isinstance(reply[key], dict) else {self._question: reply[key]}
            if (holds := truth_of(said.get(self._question))) is None:
                problem = f'"{self._question}" of {self._item} {key} must be true or false.'
                raise RowError("unreadable", problem)
            verdicts.append(Verdict(holds, text_of(said.get("reason"))))
        return verdicts


class ContextRecallEvaluator(ContextEvaluator):
    """The share of the true answer's statements that the passages support, from 0 to 1."""

    keyword = "context_recall"
    metric = Metric(keyword, 0, 1, 1, style="standard", over_turns="worst", about="recall")
    rubric = "context_recall.prompty"
    _question, _item = "supported", "statement"

    async def _judged(self, values: Fields, passages: list[str], truths: list[str]) -> Score:
        """Of several true answers, the best supported counts."""
        answers = [split_sentences(truth) or [truth] for truth in truths]
        statements = [statement for answer in answers for statement in answer]
        values = values | {"ground_truth": numbered(statements)}
        verdicts, details = await self._ask(values, len(statements))
        for statement, written in zip(statements, details["verdicts"], strict=True):
            written["statement"] = statement
        holds = (each.holds for each in verdicts)
        judged = [list(zip(each, islice(holds, len(each)), strict=True)) for each in answers]
        shares = [sum(is_held for _, is_held in each) / len(each) for each in judged]
        best = judged[shares.index(max(shares))]
        missed = [f'"{one_line(statement, 160)}"' for statement, is_held in best if not is_held]
        reason = f"No passage supports: {listed(missed, ' ')}" if missed else "All is supported."
        return self.metric.score(max(shares), reason, details)


class ContextPrecisionEvaluator(ContextEvaluator):
    """Whether the passages that help to give the true answer come first, from 0 to 1."""

    keyword = "context_precision"
    metric = Metric(keyword, 0, 1, 0.5, style="standard", over_turns="worst", about="ranking")
    rubric = "context_precision.prompty"
    _question, _item = "useful", "passage"

    async def _judged(self, values: Fields, passages: list[str], truths: list[str]) -> Score:
        values = values | {"ground_truth": Turn({"ground_truth": truths}).text("ground_truth")}
        verdicts, details = await self._ask(values, len(passages))
        useful = [each.holds for each in verdicts]
        ranks = ", ".join(map(str, relevant_ranks(useful)))
        reason = f"Useful passages: {ranks} of {len(useful)}." if ranks else "No passage is useful."
        return self.metric.score(average_precision(useful), reason, details)
