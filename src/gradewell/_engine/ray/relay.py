"""A model call that begins in an actor is made by the coordinator, under its step's scope."""

import dataclasses
from collections.abc import Awaitable
from typing import Any

from ray import cloudpickle

from gradewell._core.chat import ChatReply, ChatRequest
from gradewell._engine.ray.peer import Key, Peer
from gradewell._engine.ray.shipping import KeptCredential
from gradewell._models.cache import Ask, Usable, cache_key
from gradewell._models.connection import Connection
from gradewell._models.model import Model
from gradewell._models.scope import current_scope


class Relay:
    """The actor's side: a scope's `relay`, and its `cache`."""

    def __init__(self, peer: Peer, key: Key) -> None:
        self._peer = peer
        self._key = key

    def __call__(self, connection: Connection, request: ChatRequest) -> Awaitable[ChatReply]:
        return self._peer.call(self._key, _packed(connection), request)

    async def reply(
        self, connection: Connection, request: ChatRequest, ask: Ask, usable: Usable
    ) -> tuple[ChatReply, bool]:
        async def choose(stored: ChatReply | None) -> ChatReply | None:
            return None if stored is not None and usable(stored) else await ask()

        async with self._peer.offering(choose) as key:
            reply, was_cached = await self._peer.call(self._key, _packed(connection), request, key)
        return reply, was_cached


def _packed(connection: Connection) -> bytes:
    packed: bytes = cloudpickle.dumps(dataclasses.replace(connection))  # less its cached properties
    return packed


class _StoredWillDoError(Exception):
    """Leaves the cache without storing the reply again."""


class Paid:
    """One step's replies that no cache has yet. If its actor dies, they serve the next attempt."""

    def __init__(self) -> None:
        self._used: list[tuple[str, ChatReply]] = []
        self._spare: list[tuple[str, ChatReply]] = []

    def start_over(self) -> None:
        self._used, self._spare = [], self._used + self._spare

    async def complete(self, connection: Connection, request: ChatRequest) -> ChatReply:
        key = cache_key(connection, request, None)
        if entry := next((each for each in self._spare if each[0] == key), None):
            self._spare.remove(entry)
        else:
            entry = key, await Model(connection).complete(request)
        self._used.append(entry)
        return entry[1]

    def forget(self, cached: ChatReply) -> None:
        if entry := next((each for each in self._used if each[1] == cached), None):
            self._used.remove(entry)


class Switchboard:
    """The coordinator's side."""

    def __init__(self, credentials: list[Any]) -> None:
        self._credentials = credentials
        self._connections: dict[bytes, Connection] = {}

    async def serve(
        self,
        peer: Peer,
        packed: bytes,
        request: ChatRequest,
        choose: Key | None = None,
        *,
        paid: Paid | None = None,
    ) -> ChatReply | tuple[ChatReply, bool]:
        connection, paid = self._connection(packed), paid or Paid()
        if choose is None:
            return await paid.complete(connection, request)
        scope = current_scope()
        assert scope.cache is not None
        found: list[ChatReply] = []

        def note(stored: ChatReply) -> bool:
            found.append(stored)
            return False  # only the actor can read it

        async def ask() -> ChatReply:
            fresh: ChatReply | None = await peer.call(choose, found[0] if found else None)
            if fresh is None:
                raise _StoredWillDoError
            paid.forget(fresh)
            return fresh

        try:
            return await scope.cache(connection, request, ask, note)
        except _StoredWillDoError:
            scope.usage.cached_calls += 1
            return found[0], True

    def _connection(self, packed: bytes) -> Connection:
        """The same object each time, so that its calls share a token and a pool of sockets."""
        if packed not in self._connections:
            connection = cloudpickle.loads(packed)
            if isinstance(kept := connection.credential, KeptCredential):
                credential = self._credentials[kept.place]
                connection = dataclasses.replace(connection, credential=credential)
            self._connections[packed] = connection
        return self._connections[packed]
