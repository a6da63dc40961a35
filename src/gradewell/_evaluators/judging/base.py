"""The bases of the evaluators that ask a judge: about a row, or about each of its turns."""

import functools
import os
from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from gradewell._core.chat import Instructions
from gradewell._core.scores import Outcome
from gradewell._core.step import Takes
from gradewell._core.values import Fields, json_size
from gradewell._data.conversation import Turn, Turns, last_turn, text_of, turns_of
from gradewell._evaluators.base import Evaluator, settle
from gradewell._evaluators.judging.judge import Judge, shorten_record
from gradewell._models.connection import Connection, ModelConfig, resolve_connection
from gradewell._models.scope import current_scope
from gradewell._prompts.prompty import Prompty, load_prompty

Rubric = str | os.PathLike[str] | Prompty | None  # in place of the class's own

RUBRICS = Path(__file__).parents[1] / "rubrics"
NO_CONTEXT = "there is no context to judge by"
_TRUTH_OF_LAST = "the row's ground_truth is for the last turn"

_TURNS_RECORDED_WHOLE = 20  # each request repeats the earlier turns, which the row holds already

load_once = functools.cache(load_prompty)


def judge_connection(config: ModelConfig, credential: Any, is_reasoning_model: bool) -> Connection:
    connection = resolve_connection(config, credential=credential)
    if not is_reasoning_model:
        return connection
    options = structs.replace(connection.options, is_reasoning_model=True)
    return replace(connection, options=options)


class JudgingEvaluator(Evaluator):
    """A constructor calls `_load_rubric`, `_set_judge` and `_define`."""

    rubric: str | os.PathLike[str]  # a built-in rubric's file name, or a path
    judge: Judge | None = None
    _given_rubric: Rubric = None

    def judge_instructions(self) -> Instructions:
        return self.judge.instructions if self.judge else {}

    def _load_rubric(self, given: Rubric) -> Prompty:
        if given:
            self._given_rubric = given
            return given if isinstance(given, Prompty) else load_prompty(given)
        is_built_in = Path(self.rubric).name == self.rubric and (RUBRICS / self.rubric).is_file()
        return load_once(RUBRICS / self.rubric) if is_built_in else load_prompty(self.rubric)

    def _set_judge(self, judge: Judge) -> None:
        self.judge, self.connections = judge, (judge.connection,)

    def _define(self, **options: Any) -> None:
        """Keep the entry that builds it again, unless that takes a user's class or a secret."""
        if isinstance(rubric := self._given_rubric, Prompty):
            options["prompty"] = rubric.source
        elif rubric:
            options["rubric"] = str(Path(rubric).resolve())
        judge = self.connections[0].definition() if self.connections else None
        if self.is_built_in and (judge is not None or not self.connections):
            entry = {"use": self.keyword, "judge": judge, **options}
            self.definition = {key: value for key, value in entry.items() if value is not None}


class TurnEvaluator(JudgingEvaluator):
    """A subclass scores a turn, and joins the outcomes of a conversation's turns."""

    takes = Takes("turns")
    _cut = staticmethod(turns_of)
    _of_last_turn: tuple[str, ...] = ()  # the row's values that are judged once, with that turn

    @abstractmethod
    async def _score_turn(self, turn: Turn) -> Outcome: ...

    @abstractmethod
    def _over_turns(self, turns: list[Outcome]) -> Outcome: ...

    async def score(self, inputs: Fields) -> Outcome:
        if only := self._only_turn(inputs):
            return await self._score_turn(only)
        turns = self._turns(inputs)
        is_for_last = "ground_truth" in self.inputs and text_of(inputs.get("ground_truth"))

        async def score_at(index: int) -> Outcome:
            turn = turns[index]
            if is_for_last and not text_of(turn.values.get("ground_truth")) and self.metrics:
                return Outcome([metric.skip(_TRUTH_OF_LAST) for metric in self.metrics])
            return await self._score_turn(turn)

        async def recorded(index: int) -> Outcome:
            outcome = await settle(self.metrics, score_at(index))
            for score in outcome.scores if index >= _TURNS_RECORDED_WHOLE else ():
                shorten_record(score)
            return outcome

        size = json_size(inputs)  # a turn holds all of the row at most
        return self._over_turns(await current_scope().turns.map(recorded, range(len(turns)), size))

    def last_graded(self, inputs: Fields) -> Turn:
        """The row's last turn that it scores, whose values can be scored as a row of their own."""
        return self._only_turn(inputs) or self._turns(inputs)[-1]

    def _only_turn(self, inputs: Fields) -> Turn | None:
        """None if each turn of a conversation is to be scored."""
        has_conversation = self.takes.conversation and inputs.get("conversation")
        if not has_conversation or self._stands_alone(inputs):
            return Turn(inputs)
        # A response, such as a target's, is graded in place of those on record.
        return self._last_turn(inputs) if self._has_response(inputs) else None

    def _stands_alone(self, inputs: Fields) -> bool:
        """Whether the row has no use for the conversation beside it."""
        return all(text_of(inputs.get(name)) for name in self.inputs)

    def _has_response(self, inputs: Fields) -> bool:
        return bool(text_of(inputs.get("response")))

    def _last_turn(self, inputs: Fields) -> Turn:
        """The conversation's last turn, with the row's response and its other values."""
        last = last_turn(inputs["conversation"])
        values = last.values | {k: v for k, v in inputs.items() if text_of(v)}
        values["context"] = values["context"] or inputs.get("context")
        return Turn(values, last.given, messages=last.messages[:-1])

    def _turns(self, inputs: Fields) -> Turns:
        """The turns on record. The row's context serves any with none, and its truth the last."""
        turns = self._cut(inputs["conversation"])

        def completed(index: int) -> Turn:
            turn = turns[index]
            values = inputs | turn.values
            values["context"] = values["context"] or inputs.get("context") or None
            if index < len(turns) - 1:
                for name in self._of_last_turn:
                    values.pop(name, None)
            elif not values["ground_truth"]:
                truth = inputs.get("ground_truth")
                values["ground_truth"] = truth if text_of(truth) else None
            return replace(turn, values=values)

        return Turns(len(turns), completed)
