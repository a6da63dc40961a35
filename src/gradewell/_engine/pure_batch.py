"""What a worker process runs. Each one imports this anew, so it needs no asyncio and no store."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from gradewell._core.scores import Failure
from gradewell._core.values import Fields
from gradewell._data.binding import Binding
from gradewell._evaluators.base import PureEvaluator

_encode = msgspec.json.Encoder().encode


class PureStep(NamedTuple):
    evaluator: PureEvaluator
    binding: Binding


Request = tuple[str, Fields | None, Sequence[str]]  # a row as JSON, the target's output, step names
Reply = tuple[list[str], bool]  # each step's outcome as JSON, and whether any failed


def score_batch(steps: dict[str, PureStep], requests: list[Request]) -> list[Reply]:
    # Steps that are bound alike, as text metrics are, share one reading of a row's inputs.
    readings = {name: repr(step.binding) for name, step in steps.items()}  # to `==`, 1 is True
    replies = []
    for line, output, names in requests:
        fields = msgspec.json.decode(line)
        inputs: dict[str, Fields] = {}
        outcomes = []
        any_failed = False
        for name in names:
            evaluator, binding = steps[name]
            try:
                if (reading := readings[name]) not in inputs:
                    inputs[reading] = binding.inputs(fields, output)
                outcome = evaluator.compute(dict(inputs[reading]))
            except Exception as error:
                outcome = evaluator.failed(Failure.of(error))
                any_failed = True
            outcomes.append(_encode(outcome).decode())
        replies.append((outcomes, any_failed))
    return replies
