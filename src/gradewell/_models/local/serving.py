"""Rows that wait for a local model at the same time are worked off together."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from gradewell._core.batching import Batcher
from gradewell._core.errors import RunStoppedError
from gradewell._core.loops import daemon_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

# One batch at a time in the process: torch uses every core, and tokenizers are not thread-safe.
_model_at_work = threading.Lock()


class Served(Generic[Item, Result]):
    """A blocking function of many items, awaited for one item at a time."""

    def __init__(
        self, work: Callable[[list[Item]], Sequence[Result]], batch_size: int = 16
    ) -> None:
        self._work = work
        # After Ctrl-C, the queue must not keep the model busy.
        self._batcher = Batcher(self._handle, max_size=batch_size, drops_cancelled=True)

    async def __call__(self, item: Item) -> Result:
        result = await self._batcher.submit(item)
        if isinstance(result, Exception):
            raise result
        return result

    async def _handle(self, items: list[Item]) -> list[Result | Exception]:
        return await asyncio.wrap_future(daemon_threads.submit(self._settle, items))

    def _settle(self, items: list[Item]) -> list[Result | Exception]:
        """One item's fault costs only that item."""
        try:
            with _model_at_work:
                return list(self._work(items)) if items else []
        except RunStoppedError:
            raise
        except Exception as error:
            if len(items) == 1:
                return [error]
        return [result for item in items for result in self._settle([item])]
