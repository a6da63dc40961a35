"""Scoring the evaluators that need only a processor, in batches and on every core."""

import asyncio
import os
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from gradewell.core.batching import Batcher
from gradewell.core.processes import Worker
from gradewell.core.scores import Failure
from gradewell.core.values import Fields
from gradewell.data.mapping import Binding
from gradewell.evaluators.base import PureEvaluator, failed

BATCH_SIZE = 128
_ROWS_WORTH_A_PROCESS = 400  # starting one takes about as long as scoring this many rows

_encode = msgspec.json.Encoder().encode


class PureStep(NamedTuple):
    evaluator: PureEvaluator
    binding: Binding


Request = tuple[str, Fields | None, Sequence[str]]  # a row as JSON, the target's output, step names
Reply = tuple[list[str], bool]  # each step's outcome as JSON, and whether any failed


def score_batch(steps: dict[str, PureStep], requests: list[Request]) -> list[Reply]:
    replies = []
    for line, output, names in requests:
        fields = msgspec.json.decode(line)
        outcomes = []
        any_failed = False
        for name in names:
            evaluator, binding = steps[name]
            try:
                outcome = evaluator.compute(binding.inputs(fields, output))
            except Exception as error:
                outcome = failed(evaluator.metrics, Failure.of(error))
                any_failed = True
            outcomes.append(_encode(outcome).decode())
        replies.append((outcomes, any_failed))
    return replies


class PureScorer:
    def __init__(self, steps: dict[str, PureStep], rows: int) -> None:
        self.names = frozenset(steps)
        self._score_batch = partial(score_batch, steps)
        count = min(_cores(), rows // _ROWS_WORTH_A_PROCESS) if steps else 0
        self._workers = [Worker(self._score_batch) for _ in range(count)]
        # Each worker is handed a second batch while it scores the first, so it never waits for us.
        self._idle = self._workers * 2
        self.capacity = BATCH_SIZE * max(len(self._idle), 1)
        self._batcher = Batcher(self._handle, max_size=BATCH_SIZE, lanes=len(self._idle) or 1)

    def score(self, request: Request) -> asyncio.Future[Reply]:
        return self._batcher.submit(request)

    async def _handle(self, requests: list[Request]) -> list[Reply]:
        if not self._workers:
            return await asyncio.to_thread(self._score_batch, requests)
        worker = self._idle.pop(0)
        try:
            return await asyncio.wrap_future(worker.submit(requests))
        finally:
            self._idle.append(worker)

    async def abandon(self) -> None:
        await self._batcher.abandon()

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
