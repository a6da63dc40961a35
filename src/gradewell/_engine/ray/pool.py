"""A run's actors: started, chosen for work, and replaced when they die."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError

from gradewell._core.batching import Batcher
from gradewell._core.errors import InputError, RunStoppedError
from gradewell._engine.ray.actor import Actor
from gradewell._engine.ray.peer import Function, LostError, Peer

_PATIENCE = 300.0  # seconds without any actor, in which a cluster may add a node
_STRAGGLER_SECONDS = 20.0  # that a run's start waits for the others, once one actor is ready
_MESSAGES_AT_ONCE = 256


class _Link:
    """One actor, for as long as it lives."""

    def __init__(self, handle: Any, functions: dict[str, Function]) -> None:
        self._handle = handle
        self._outbox = Batcher(self._deliver, max_size=_MESSAGES_AT_ONCE)
        bound = {name: partial(self._with_peer, each) for name, each in functions.items()}
        self.peer = Peer(lambda message: self._outbox.submit(message, len(message)), **bound)
        self.calls = 0
        self.is_reserved = False
        self.cause = ""  # of its death
        self.listening = asyncio.create_task(self._listen())

    async def _with_peer(self, function: Function, *arguments: object) -> Any:
        return await function(self.peer, *arguments)

    async def _deliver(self, messages: list[bytes]) -> list[None]:
        try:
            await self._handle.deliver.remote(messages)
        except RayError:
            self.listening.cancel()
        return [None] * len(messages)

    async def _listen(self) -> None:
        try:
            while True:
                self.peer.receive(await self._handle.collect.remote())
        except RayError as error:
            self.cause = str(error).strip().rpartition("\n")[2]
        finally:
            self.peer.lose()

    async def close(self) -> None:
        ray.kill(self._handle)
        self.listening.cancel()
        await self._outbox.abandon()


class Pool:
    def __init__(
        self,
        options: dict[str, Any],
        load: Callable[[Peer], Awaitable[None]],
        **functions: Function,
    ) -> None:
        """Actors may call the `functions`, whose first argument is the caller."""
        # Two threads: one waits in `collect` while the other serves `deliver`.
        options = {"max_concurrency": 2, "scheduling_strategy": "SPREAD", **options}
        self._new_actor = ray.remote(**options)(Actor).remote
        self._load = load
        self._functions = functions
        self._ready: list[_Link] = []
        self._keepers: list[asyncio.Task[None]] = []
        self._changed = asyncio.Event()
        self._error: Exception | None = None
        self._failed_starts = 0  # in a row

    async def start(self, count: int) -> None:
        self._keepers = [asyncio.create_task(self._keep_one()) for _ in range(count)]
        try:
            await self._until(lambda: self._ready)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_STRAGGLER_SECONDS):
                    await self._until(lambda: len(self._ready) == count)
        except RunStoppedError as error:
            raise InputError(str(error)) from None

    async def close(self) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    @contextlib.asynccontextmanager
    async def actor(self, *, alone: bool) -> AsyncIterator[Peer]:
        """The least busy actor. If it dies under work that had it `alone`, that is to blame."""
        link = await (self._reserve() if alone else self._least_busy())
        link.calls += 1
        try:
            yield link.peer
        finally:
            link.calls -= 1
            if alone:
                link.is_reserved = False
            if alone or (link.is_reserved and not link.calls):
                self._announce()

    def _open(self) -> list[_Link]:
        return [link for link in self._ready if not link.is_reserved and not link.peer.is_lost]

    async def _least_busy(self) -> _Link:
        await self._until(self._open)
        link = min(self._open(), key=lambda each: each.calls)
        self._ready.remove(link)
        self._ready.append(link)  # equals take turns
        return link

    async def _reserve(self) -> _Link:
        while True:
            link = await self._least_busy()
            link.is_reserved = True
            while link.calls:
                await self._changed.wait()
            if not link.peer.is_lost:
                return link

    async def _until(self, condition: Callable[[], object]) -> None:
        while not self._error and not condition():
            try:
                async with asyncio.timeout(None if self._ready else _PATIENCE):
                    await self._changed.wait()
            except TimeoutError:
                raise RunStoppedError(
                    f"Ray has had no room for an actor for {_PATIENCE:g} s. See `ray status`."
                ) from None
        if self._error:
            raise RunStoppedError(str(self._error))

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def _keep_one(self) -> None:
        try:
            while True:
                await self._one_life()
        except Exception as error:
            self._error = self._error or error
            self._announce()

    async def _one_life(self) -> None:
        link = _Link(self._new_actor(), self._functions)
        try:
            await self._load(link.peer)
            self._failed_starts = 0
            self._ready.append(link)
            self._announce()
            await asyncio.wait([link.listening])
            self._ready.remove(link)
            self._announce()
        except LostError:
            self._failed_starts += 1
            if self._failed_starts > len(self._keepers) + 2:
                raise RunStoppedError(
                    f"Ray's actors die as they start. {link.cause}\nGive every node the same "
                    "Python, gradewell and packages, and memory enough."
                ) from None
        finally:
            await link.close()
