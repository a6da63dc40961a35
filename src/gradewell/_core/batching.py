"""Work in batches and work in flight, each bounded by a count and by bytes.

A bound in bytes is passed by one item at most, so an item of any size gets its turn.
"""

import asyncio
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

from gradewell._core.loops import gather_all

Item = TypeVar("Item")
Result = TypeVar("Result")

BATCH_BYTES = 4 * 2**20  # and short transactions let other processes write in between
WINDOW_BYTES = 32 * 2**20


def batches(
    items: Iterable[Item], size_of: Callable[[Item], int], most: int = sys.maxsize
) -> Iterator[list[Item]]:
    """The items in order, in lists that end at `most` items or at BATCH_BYTES."""
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= BATCH_BYTES or len(batch) >= most:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Window:
    """Lets work start, in the order that it asks, while there is room among the work in flight."""

    def __init__(self, most: int = sys.maxsize) -> None:
        self._most = most
        self._count = self._bytes = 0
        self._queue = asyncio.Lock()
        self._eased = asyncio.Event()

    async def enter(self, size: int) -> None:
        async with self._queue:
            await self._enter(size)

    async def _enter(self, size: int) -> None:
        while self._count >= self._most or self._bytes >= WINDOW_BYTES:
            self._eased.clear()
            await self._eased.wait()
        self._count += 1
        self._bytes += size

    def resize(self, old: int, new: int) -> int:
        """For work that turns out larger or smaller than it said. Returns its new size."""
        self._bytes += new - old
        self._eased.set()
        return new

    def leave(self, size: int) -> None:
        self._count -= 1
        self.resize(size, 0)

    async def map(
        self, work: Callable[[Item], Coroutine[Any, Any, Result]], items: Iterable[Item], size: int
    ) -> list[Result]:
        """Work on items of one size, side by side.

        All start before a later caller's do, so that few callers hold half their results at once.
        """
        tasks: list[asyncio.Task[Result]] = []
        try:
            async with self._queue:
                for item in items:
                    await self._enter(size)
                    tasks.append(asyncio.create_task(work(item)))
                    tasks[-1].add_done_callback(lambda _: self.leave(size))
        except asyncio.CancelledError:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            raise
        return await gather_all(tasks)


class _Waiting(NamedTuple, Generic[Item, Result]):
    item: Item
    size: int
    future: asyncio.Future[Result]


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
        self._waiting: deque[_Waiting[Item, Result]] = deque()
        self._tasks: set[asyncio.Task[Any]] = set()

    def submit(self, item: Item, size: int = 0) -> asyncio.Future[Result]:
        """`size` is the item's, in bytes.

        The item is handled even if its future is cancelled, unless `drops_cancelled`.
        """
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append(_Waiting(item, size, future))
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
            self._waiting.popleft().future.cancel()
        for task in self._tasks:
            task.cancel()
        await self.drain()

    async def _run_lane(self) -> None:
        try:
            while self._waiting:
                waiting = (self._waiting.popleft() for _ in range(len(self._waiting)))
                await self._run_batch(next(batches(waiting, attrgetter("size"), self._max_size)))
        finally:
            self._tasks.discard(asyncio.current_task())  # at once, or an item could be stranded

    async def _run_batch(self, batch: list[_Waiting[Item, Result]]) -> None:
        if self._drops_cancelled:
            batch = [each for each in batch if not each.future.cancelled()]
        try:
            results = await self._handle([each.item for each in batch])
            for (_, _, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)
        except Exception as error:
            for _, _, future in batch:
                if not future.done():
                    future.set_exception(error)
        except asyncio.CancelledError:
            for _, _, future in batch:
                future.cancel()
            raise
