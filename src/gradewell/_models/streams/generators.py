"""Calling the user's code that may stream, and reading its streams to their ends."""

import asyncio
import codecs
import contextvars
import copy
import dataclasses
import inspect
import io
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from typing import Any

from gradewell._core.errors import RowError
from gradewell._core.loops import daemon_threads
from gradewell._core.secrets import is_watching
from gradewell._core.stopwatch import own_time, timed_call
from gradewell._core.user_code.calling import call_user_code
from gradewell._core.user_code.process_state import ProcessLock, process_lock
from gradewell._core.values import to_json_value, whole_text
from gradewell._data.input_names import RETRIEVED
from gradewell._models.scope import call_scope, current_scope
from gradewell._models.streams.chunks import StreamedReply, leaks_in, names_text

_LARGEST = 32 * 2**20  # characters, as for an HTTP reply
_LEAST_SIZE = 64  # at which a piece is counted, so that empty ones have a limit too
# The items of these are no pieces of a text.
_LISTS = ("context", "tool_calls", "sources", "citations", "retrieved_ids", *RETRIEVED)
_CURE = "Yield text, or the chunks of a model's client"

# A call from a thread that a step has started must not wait for that step to end.
_lock_outside_runs = ProcessLock()


class _Pieces(list[Any]):
    """What a stream yielded, and when."""

    times: list[float]
    size = 0


async def call_streaming(
    call: Callable[[], Any],
    *,
    is_alone: bool = False,
    is_node: bool = False,
    variables: Mapping[str, str] | None = None,
) -> Any:
    """The call's result, with the whole text in place of each stream, within one timeout.

    A node's result may be meant for the next node to iterate, so only a generator is read.
    A call that `is_alone` waits until no other is running. It has `variables` in its environment.
    """
    reading = _Reading(is_node)
    try:
        lock = process_lock if call_scope.get() else _lock_outside_runs
        with timed_call():
            async with lock.turn(is_alone, variables):
                return await call_user_code(lambda: reading.of(call()), current_scope().timeout)
    except RowError as error:
        if is_watching() and current_scope().is_target and (note := leaks_in(reading.chunks())):
            raise RowError(error.kind, error.message + note, error.raw) from None
        raise
    finally:
        reading.is_abandoned = True


async def with_streams_read(value: Any) -> Any:
    return await call_streaming(lambda: value) if list(_streams_in(value)) else value


class _Reading:
    def __init__(self, is_node: bool) -> None:
        self.is_abandoned = False  # after the timeout, when a thread cannot be stopped from outside
        self._is_node = is_node
        self._read: dict[int, _Pieces] = {}  # by the id of their stream

    def of(self, result: Any) -> Any:
        """The final result, or a coroutine that gives it."""
        if inspect.isawaitable(result):
            return self._awaited(result)
        streams = self._streams(result)
        if any(isinstance(stream, AsyncIterator) for stream in streams):
            return self._read_async(result, streams)
        for stream in streams:
            self._drain(stream)
        return self._settled(result)

    def chunks(self) -> Iterator[Any]:
        """What has been read so far. An abandoned thread may still be adding to it."""
        for piece in [each for pieces in list(self._read.values()) for each in pieces[:]]:
            is_bytes = isinstance(piece, bytes)
            yield piece.decode(errors="replace") if is_bytes else to_json_value(piece, lambda _: "")

    async def _awaited(self, awaitable: Awaitable[Any]) -> Any:
        result = await awaitable
        return await self._read_async(result, self._streams(result))

    async def _read_async(self, result: Any, streams: list[Any]) -> Any:
        for stream in streams:
            if isinstance(stream, AsyncIterator):
                await self._drain_async(stream)
            else:  # on a thread, or it would hold up the other rows' coroutines
                run = contextvars.copy_context().run
                await asyncio.wrap_future(daemon_threads.submit(run, self._drain, stream))
        return self._settled(result)

    def _streams(self, result: Any) -> list[Any]:
        if self._is_node:
            return [result] if inspect.isgenerator(result) or inspect.isasyncgen(result) else []
        return list({id(stream): stream for stream in _streams_in(result)}.values())

    def _drain(self, stream: Any) -> None:
        if isinstance(stream, _Pieces):
            self._read[id(stream)] = stream
            return
        pieces = self._start(stream)
        try:
            for piece in stream:
                self._keep(pieces, piece)
        finally:
            if hasattr(stream, "close"):
                stream.close()

    async def _drain_async(self, stream: Any) -> None:
        pieces = self._start(stream)
        try:
            async for piece in stream:
                self._keep(pieces, piece)
        finally:
            close = getattr(stream, "aclose", None) or getattr(stream, "close", None)
            if close and inspect.isawaitable(closing := close()):
                await closing

    def _start(self, stream: Any) -> _Pieces:
        pieces = self._read[id(stream)] = _Pieces()
        pieces.times = []
        return pieces

    def _keep(self, pieces: _Pieces, piece: Any) -> None:
        pieces.size += max(len(piece) if isinstance(piece, str | bytes) else 0, _LEAST_SIZE)
        if self.is_abandoned or pieces.size > _LARGEST:
            raise RowError("unreadable", f"the stream went on for over {_LARGEST // 2**20} MB")
        pieces.append(piece.copy() if type(piece) is dict else piece)  # it may be filled again
        pieces.times.append(own_time())

    def _settled(self, result: Any) -> Any:
        if not self._read:
            return result
        if (pieces := self._read.get(id(result))) is None:
            return self._replaced(result, "")
        if self._is_node:
            return _reply(pieces)[0] if all(isinstance(p, str) for p in pieces) else pieces
        if not current_scope().is_target and not _is_text(pieces):
            return list(pieces)
        text, notes = _reply(pieces)
        return {"response": text, **notes} if notes else text

    def _replaced(self, value: Any, key: str, beside: dict[str, Any] | None = None) -> Any:
        """A copy with the text of each stream. What came with that text is put `beside` it."""
        if (pieces := self._read.get(id(value))) is not None:
            if key in _LISTS or not (names_text(key) or _is_text(pieces)):
                return list(pieces)
            text, notes = _reply(pieces)
            if beside is not None:
                beside |= notes
            return text
        parts, notes = _parts(value), {}
        changed = {k: self._replaced(part, str(k), notes) for k, part in parts.items()}
        if all(changed[k] is part for k, part in parts.items()):
            return value
        if isinstance(value, list | tuple) and not hasattr(value, "_asdict"):
            return list(changed.values())
        if not dataclasses.is_dataclass(value):
            return changed | {k: note for k, note in notes.items() if k not in changed}
        clone = copy.copy(value)
        for name, part in changed.items():
            object.__setattr__(clone, name, part)
        return clone


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return value._asdict() if hasattr(value, "_asdict") else dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {}


def _streams_in(value: Any) -> Iterator[Any]:
    if isinstance(value, str | int | float | io.IOBase):  # an open file is an iterator too
        return
    if isinstance(value, Iterator | AsyncIterator | _Pieces):
        yield value
    else:
        for part in _parts(value).values():
            yield from _streams_in(part)


def _is_text(pieces: _Pieces) -> bool:
    """Whether they are text or a model's chunks, as opposed to the items of a list."""
    if all(isinstance(piece, str | bytes | None) for piece in pieces):
        return True
    return StreamedReply.knows(to_json_value(pieces[0]))


def _reply(pieces: _Pieces) -> tuple[str, dict[str, Any]]:
    """The whole text and what came with it. The scope notes when it began, and any cut."""
    reply, decoder = StreamedReply(), codecs.getincrementaldecoder("utf-8")("replace")
    for piece, at in zip(pieces, pieces.times, strict=True):
        chunk = decoder.decode(piece) if isinstance(piece, bytes) else piece
        chunk = chunk if isinstance(chunk, str) else to_json_value(chunk, lambda _: "")
        if isinstance(chunk, dict) or isinstance(piece, str | bytes):
            reply.add(chunk, at)
        elif piece is not None:
            kind = type(piece).__name__
            raise RowError("unreadable", f"the stream has a piece of type {kind}. {_CURE}")
    reply.require_end()
    notes, scope = reply.notes(), current_scope()
    scope.note_streamed(reply.usage)
    scope.cut_off |= notes.pop("finish_reason", None) == "length"
    if (whole := reply.text(_CURE)) is None:
        return "", notes
    text = whole_text(whole.text)
    scope.first_text_at[text] = whole.at
    return text, notes
