"""Evaluators that score one turn at a time, whether it comes alone or in a conversation."""

from abc import abstractmethod
from dataclasses import replace

from gradewell._core.chat import Instructions
from gradewell._core.loops import gather_all
from gradewell._core.scores import Outcome
from gradewell._core.step import Takes
from gradewell._core.values import Fields
from gradewell._data.conversation import Turn, last_turn, text_of, turns_of
from gradewell._evaluators.base import Evaluator, settle
from gradewell._evaluators.judging.judge import Judge

NO_CONTEXT = "there is no context to judge by"


class TurnEvaluator(Evaluator):
    """A subclass scores a turn, and joins the outcomes of a conversation's turns."""

    takes = Takes("turns")
    judge: Judge | None = None

    @abstractmethod
    async def _score_turn(self, turn: Turn) -> Outcome: ...

    @abstractmethod
    def _over_turns(self, turns: list[Outcome]) -> Outcome: ...

    def judge_instructions(self) -> Instructions:
        return self.judge.instructions if self.judge else {}

    async def score(self, inputs: Fields) -> Outcome:
        if not (self.takes.conversation and inputs.get("conversation")) or self._stands_alone(
            inputs
        ):
            return await self._score_turn(Turn(inputs))
        if self._has_response(inputs):  # such as a target's: it is graded, not those on record
            return await self._score_turn(self._last_turn(inputs))
        scoring = [settle(self.metrics, self._score_turn(turn)) for turn in self._turns(inputs)]
        return self._over_turns(await gather_all(scoring))

    def _stands_alone(self, inputs: Fields) -> bool:
        """Whether the row has no use for the conversation beside it."""
        return all(text_of(inputs.get(name)) for name in self.inputs)

    def _has_response(self, inputs: Fields) -> bool:
        return bool(text_of(inputs.get("response")))

    def _last_turn(self, inputs: Fields) -> Turn:
        """The conversation's last turn, with the row's response and its other values."""
        last = last_turn(inputs["conversation"])
        return Turn(last.values | {k: v for k, v in inputs.items() if text_of(v)}, last.given)

    def _turns(self, inputs: Fields) -> list[Turn]:
        """The turns on record. The row's context serves any with none, and its truth the last."""
        turns = [replace(t, values=inputs | t.values) for t in turns_of(inputs["conversation"])]
        for turn in turns:
            turn.values["context"] = turn.values["context"] or inputs.get("context") or ""
        if not turns[-1].values["ground_truth"]:
            truth = inputs.get("ground_truth")
            turns[-1].values["ground_truth"] = truth if text_of(truth) else None
        return turns
