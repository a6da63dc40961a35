"""Judges' replies, remembered by all that affects them, so that none is paid for twice."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Protocol

import msgspec

from gradewell._core.chat import ChatReply, ChatRequest
from gradewell._models.connection import Connection

Ask = Callable[[], Awaitable[ChatReply]]  # if it raises, nothing is stored
Usable = Callable[[ChatReply], bool]
# The cache as one step of one row sees it. It gives the reply, and whether that was stored already.
StepCache = Callable[[Connection, ChatRequest, Ask, Usable], Awaitable[tuple[ChatReply, bool]]]


class ReplyStore(Protocol):
    def get(self, key: str) -> Awaitable[ChatReply | None]: ...

    def put(self, key: str, reply: ChatReply) -> Awaitable[object]: ...


class Cache:
    """One run's view of the stored replies. Identical requests made together share one call."""

    def __init__(self, store: ReplyStore) -> None:
        self._store = store
        self._under_way: dict[str, asyncio.Event] = {}

    def for_step(self, salt: object) -> StepCache:
        asked: Counter[str] = Counter()
        return lambda connection, request, ask, usable: self._reply(
            sample_key(cache_key(connection, request, salt), asked), ask, usable
        )

    async def _reply(self, key: str, ask: Ask, usable: Usable) -> tuple[ChatReply, bool]:
        while other := self._under_way.get(key):
            await other.wait()
        ended = self._under_way[key] = asyncio.Event()

        def end(_: object = None) -> None:
            del self._under_way[key]
            ended.set()

        try:
            stored = await self._store.get(key)
            if stored is not None and usable(stored):
                end()
                return stored, True
            reply = await ask()
        except BaseException:
            end()
            raise
        # Not awaited, so that the reply and the score made of it share a transaction.
        asyncio.ensure_future(self._store.put(key, reply)).add_done_callback(end)
        return reply, False


def sample_key(key: str, asked: Counter[str]) -> str:
    """A step that asks the same thing again wants another sample, not the same reply."""
    earlier = asked[key]
    asked[key] += 1
    return f"{key}.{earlier}" if earlier else key


def cache_key(connection: Connection, request: ChatRequest, salt: object) -> str:
    """Key order is kept: that of a schema's properties changes what the model writes."""
    affecting = [connection.identity, request.messages, sorted(request.parameters.items()), salt]
    return hashlib.sha256(msgspec.json.encode(affecting)).hexdigest()[:40]
