"""Scoring the evaluators that need only a processor, in batches and on every core."""

import asyncio
from functools import partial

from gradewell.core.batching import Batcher
from gradewell.core.cores import usable_cores
from gradewell.core.processes import Worker
from gradewell.engine.pure_batch import PureStep, Reply, Request, score_batch

BATCH_SIZE = 128
_ROWS_WORTH_A_PROCESS = 400  # starting one takes about as long as scoring this many rows
_MOST_WORKERS = 6  # one parent cannot store results faster than these make them


class PureScorer:
    def __init__(self, steps: dict[str, PureStep], rows: int) -> None:
        self.names = frozenset(steps)
        self._score_batch = partial(score_batch, steps)
        count = min(usable_cores(), _MOST_WORKERS, rows // _ROWS_WORTH_A_PROCESS) if steps else 0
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
