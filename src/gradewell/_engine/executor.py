"""Where a run's steps are done. Those that need only a processor go in batches, to every core."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial

from gradewell._core.batching import Batcher
from gradewell._core.processes import Worker, usable_cores
from gradewell._core.scores import Outcome
from gradewell._core.step import USER_CALLS_AT_ONCE, Step
from gradewell._core.values import Fields, json_size
from gradewell._engine.plan import Bound, Plan
from gradewell._engine.pure_batch import PureStep, Reply, Request, score_batch
from gradewell._evaluators.base import PureEvaluator
from gradewell._models.cache import StepCache

BATCH_SIZE = 128
_ROWS_WORTH_A_PROCESS = 400  # starting one takes about as long as scoring this many rows
_LONG_ROW = 50_000  # bytes; C code may hold the interpreter's lock on one for many seconds
_MOST_WORKERS = 6  # one parent cannot store results faster than these make them

FreshCache = Callable[[], StepCache | None]


def pure_steps(plan: Plan) -> dict[str, PureStep]:
    return {
        bound.name: PureStep(bound.step, bound.binding)
        for bound in plan.evaluators
        if isinstance(bound.step, PureEvaluator) and bound.step.is_pure and bound.step.is_built_in
    }


class Executor(ABC):
    """Where steps are done. All its methods but `close` are called on the engine's loop."""

    def __init__(self, plan: Plan, processes: int) -> None:
        self.pure_names = frozenset(pure_steps(plan))
        self.notices: list[str] = []
        # Each process is handed a second batch while it scores the first, so it never waits for us.
        lanes = 2 * processes or 1
        self.pure_capacity = BATCH_SIZE * lanes
        self._batcher = Batcher(self._score_batch, max_size=BATCH_SIZE, lanes=lanes)

    def score_pure(self, request: Request) -> asyncio.Future[Reply]:
        line, output, _ = request
        return self._batcher.submit(request, len(line) + (json_size(output) if output else 0))

    def perform(
        self, bound: Bound[Step], inputs: Fields, fresh_cache: FreshCache
    ) -> Awaitable[Outcome]:
        """Do a step under the present scope, which needs a `fresh_cache` if it starts over."""
        return bound.step.perform(inputs)

    def calls_at_once(self, name: str) -> int:
        """How many calls of the user's code one step may have in flight."""
        return USER_CALLS_AT_ONCE

    async def abandon(self) -> None:
        await self._batcher.abandon()

    @abstractmethod
    async def _score_batch(self, requests: list[Request]) -> list[Reply]: ...

    @abstractmethod
    def close(self) -> None: ...


class LocalExecutor(Executor):
    def __init__(self, plan: Plan) -> None:
        steps = pure_steps(plan)
        worth = plan.spec.size // _ROWS_WORTH_A_PROCESS if steps else 0
        count = min(usable_cores(), _MOST_WORKERS, worth)
        super().__init__(plan, count)
        self._score = partial(score_batch, steps)
        self._workers = [Worker(self._score) for _ in range(count)]
        self._idle = self._workers * 2

    async def _score_batch(self, requests: list[Request]) -> list[Reply]:
        if not self._workers and any(json_size(each) > _LONG_ROW for each in requests):
            self._workers = [Worker(self._score)]
            self._idle = self._workers * 2
        if not self._workers:
            return await asyncio.to_thread(self._score, requests)
        worker = self._idle.pop(0)
        try:
            return await asyncio.wrap_future(worker.submit(requests))
        finally:
            self._idle.append(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
