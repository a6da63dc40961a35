"""Evaluators that score one reply at a time, whether it comes alone or in a conversation."""

from abc import abstractmethod
from dataclasses import asdict

from gradewell._core.loops import gather_all
from gradewell._core.scores import Outcome
from gradewell._core.step import Takes
from gradewell._core.values import Fields
from gradewell._data.conversation import last_turn, text_of, turns_of
from gradewell._evaluators.base import Evaluator, settle


class TurnEvaluator(Evaluator):
    takes = Takes("turns")

    @abstractmethod
    async def _score_turn(self, inputs: Fields) -> Outcome: ...

    @abstractmethod
    def _over_turns(self, turns: list[Outcome]) -> Outcome: ...

    def _for_every_turn(self, inputs: Fields) -> Fields:
        """Values that come from the row as a whole."""
        return {}

    def _stands_alone(self, inputs: Fields) -> bool:
        """Whether the row has no use for the conversation beside it."""
        return all(text_of(inputs.get(name)) for name in self.inputs)

    async def score(self, inputs: Fields) -> Outcome:
        conversation = inputs.get("conversation") if self.takes.conversation else None
        shared = self._for_every_turn(inputs)
        if not conversation or self._stands_alone(inputs):
            return await self._score_turn(inputs | shared)
        given = {name: value for name, value in inputs.items() if text_of(value)}
        if "response" in given:  # such as a target's: it is graded, not the replies on record
            return await self._score_turn(asdict(last_turn(conversation)) | given | shared)
        turns = [asdict(turn) for turn in turns_of(conversation)]
        turns[-1]["ground_truth"] = turns[-1]["ground_truth"] or given.get("ground_truth")
        if shared_context := inputs.get("context"):  # a column beside the conversation
            turns = [turn | {"context": turn["context"] or shared_context} for turn in turns]
        scoring = [settle(self.metrics, self._score_turn(inputs | t | shared)) for t in turns]
        return self._over_turns(await gather_all(scoring))
