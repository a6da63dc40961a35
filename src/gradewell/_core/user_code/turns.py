"""Awaiting the user's coroutines, which take turns on one loop and may block it.

A call's clock stands still while another call has the loop, so each is timed for itself alone.
"""

import asyncio
import contextlib
import contextvars
import math
import threading
import time
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, InvalidStateError
from typing import Any

from gradewell._core.errors import RowError
from gradewell._core.loops import (
    blocked_loop,
    callers_loop,
    daemon_threads,
    forget_loop,
    loop_named,
)

Start = Callable[[], Coroutine[Any, Any, Any]]

_LOOP_NAME = "gradewell-user-code"
_LOOKS = 25  # at who has the loop, in the course of one timeout
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 1.0  # seconds between two looks
_SECONDS_UNTIL_STUCK = 2.0  # for which a call that has timed out may go on blocking the loop

_present: contextvars.ContextVar["_Call | None"] = contextvars.ContextVar("call", default=None)
_owners: weakref.WeakKeyDictionary[asyncio.Task[Any], "_Call"] = weakref.WeakKeyDictionary()


class _Call:
    """One try at running a coroutine on one loop."""

    def __init__(self) -> None:
        self.begun = threading.Lock()  # taken by the loop, or by us to withdraw the call
        self.is_over = False
        # Set by the task itself. The loop would pass a result on only later, if nothing blocks it.
        self.result: Future[Any] = Future()

    async def run(self, start: Start) -> None:
        if not self.begun.acquire(blocking=False):
            return
        _present.set(self)
        if task := asyncio.current_task():
            _owners[task] = self
        with contextlib.suppress(InvalidStateError):  # nobody waits for it any more
            try:
                self.result.set_result(await start())
            except asyncio.CancelledError:
                self.result.cancel()
                raise
            except Exception as error:
                self.result.set_exception(error)


async def await_in_turn(start: Start, timeout: float | None) -> Any:
    """Run a coroutine on the users' loop. Raises TimeoutError when its own time is up.

    If a call that has timed out goes on blocking our loop, those that have not begun get a new one.
    """
    while True:
        name = _LOOP_NAME
        loop = callers_loop.get() or loop_named(name, _prepare)
        if loop is blocked_loop.get():  # an async evaluator waits there for an async judge
            name = f"{_LOOP_NAME}-{id(loop)}"
            loop = loop_named(name, _prepare)
        call = _Call()
        running = asyncio.run_coroutine_threadsafe(call.run(start), loop)
        result = asyncio.wrap_future(call.result)
        try:
            if await _is_answered(call, result, loop, math.inf if timeout is None else timeout):
                return result.result()
        finally:
            call.is_over = True
            if result.cancel():
                running.cancel()
        forget_loop(name, loop)


async def _is_answered(
    call: _Call, result: asyncio.Future[Any], loop: asyncio.AbstractEventLoop, timeout: float
) -> bool:
    """Keep a call's clock until it ends. False if it is withdrawn from a stuck loop."""
    pause = min(max(timeout / _LOOKS, _SHORTEST_PAUSE), _LONGEST_PAUSE)
    spent = stuck = 0.0
    while True:
        before = time.monotonic()
        await asyncio.wait([result], timeout=pause)
        if result.done():
            return True
        waited = time.monotonic() - before
        task = asyncio.current_task(loop)
        other = _owners.get(task) if task and _owners.get(task) is not call else None
        stuck = stuck + waited if other and other.is_over else 0.0
        if not other:
            if (spent := spent + waited) >= timeout:
                raise TimeoutError
        elif stuck >= _SECONDS_UNTIL_STUCK:
            if loop is not callers_loop.get() and call.begun.acquire(blocking=False):
                return False
            if stuck >= timeout:
                raise RowError("timeout", "another call, which timed out, blocks the event loop")


def _prepare(loop: asyncio.AbstractEventLoop) -> None:
    loop.set_default_executor(daemon_threads)
    loop.set_task_factory(_owned_task)


def _owned_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **more: Any) -> asyncio.Task[Any]:
    """A task that a call starts, as asyncio.gather does, is on that call's clock."""
    task = asyncio.Task(coroutine, loop=loop, **more)
    if call := _present.get():
        _owners[task] = call
    return task
