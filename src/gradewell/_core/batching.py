"""Turning many small requests into few large ones, without ever waiting for a batch to fill."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Items that arrive while all lanes are busy go together into the next batch.

    So a lone item is handled at once, and a flood is handled in bulk.
    """

    def __init__(
        self,
        handle: Callable[[list[Item]], Awaitable[Sequence[Result]]],
        *,
        max_size: int,
        lanes: int = 1,
        drops_cancelled: bool = False,
    ) -> None:
        self._handle = handle
        self._max_size = max_size
        self._lanes = lanes
        self._drops_cancelled = drops_cancelled
        self._waiting: deque[tuple[Item, asyncio.Future[Result]]] = deque()
        self._tasks: set[asyncio.Task[Any]] = set()

    def submit(self, item: Item) -> asyncio.Future[Result]:
        """The item is handled even if its future is cancelled, unless `drops_cancelled`."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((item, future))
        if len(self._tasks) < self._lanes:
            task = loop.create_task(self._run_lane())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)  # if cancelled before it starts
        return future

    async def drain(self) -> None:
        """Wait until everything submitted has been handled."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def abandon(self) -> None:
        """Drop what is waiting, and cancel what is being handled."""
        while self._waiting:
            self._waiting.popleft()[1].cancel()
        for task in self._tasks:
            task.cancel()
        await self.drain()

    async def _run_lane(self) -> None:
        try:
            while self._waiting:
                size = min(len(self._waiting), self._max_size)
                await self._run_batch([self._waiting.popleft() for _ in range(size)])
        finally:
            self._tasks.discard(asyncio.current_task())  # at once, or an item could be stranded

    async def _run_batch(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        if self._drops_cancelled:
            batch = [(item, future) for item, future in batch if not future.cancelled()]
        try:
            results = await self._handle([item for item, _ in batch])
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)
        except Exception as error:
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
        except asyncio.CancelledError:
            for _, future in batch:
                future.cancel()
            raise
