"""Several evaluators as one."""

from collections.abc import Sequence
from typing import Any

from gradewell._core.chat import Instructions
from gradewell._core.loops import gather_all
from gradewell._core.scores import Outcome
from gradewell._core.values import Fields
from gradewell._evaluators.base import Evaluator, settle


class CompositeEvaluator(Evaluator):
    """Its parts run side by side, and one part's failure costs only that part's scores."""

    def __init__(self, parts: Sequence[Evaluator]) -> None:
        self.parts = tuple(parts)
        self.metrics = tuple(metric for part in parts for metric in part.metrics)
        self.inputs = tuple(dict.fromkeys(key for part in parts for key in part.inputs))
        optional = dict.fromkeys(key for part in parts for key in part.optional_inputs)
        self.optional_inputs = tuple(key for key in optional if key not in self.inputs)
        self.connections = [each for part in parts for each in part.connections]
        self.takes_conversation = all(part.takes_conversation for part in parts)

    @property
    def config(self) -> dict[str, Any]:
        return {"parts": [part.config for part in self.parts]}

    def judge_instructions(self) -> Instructions:
        return {key: said for part in self.parts for key, said in part.judge_instructions().items()}

    async def score(self, inputs: Fields) -> Outcome:
        outcomes = await gather_all([settle(p.metrics, p.score(inputs)) for p in self.parts])
        return Outcome([score for outcome in outcomes for score in outcome.scores])
