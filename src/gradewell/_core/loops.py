"""Threads and event loops of our own, so that the caller's loop is never patched or blocked.

The engine and every model call share one loop, which lets one limiter and one connection pool
serve the whole process. Users' coroutines run on another: they may block, or call back into us.
"""

import asyncio
import contextlib
import contextvars
import os
import queue
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from gradewell._core.errors import GradewellError

T = TypeVar("T")

_IDLE_SECONDS = 5  # after which a spare thread ends

# Set by aevaluate, whose caller expects its coroutines to run on its own loop.
callers_loop: contextvars.ContextVar[asyncio.AbstractEventLoop | None] = contextvars.ContextVar(
    "callers_loop", default=None
)

# The loop that stands still until this work ends, since a coroutine on it made a blocking call.
blocked_loop: contextvars.ContextVar[asyncio.AbstractEventLoop | None] = contextvars.ContextVar(
    "blocked_loop", default=None
)

_loops: dict[tuple[int, str], asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


class _DaemonThreads(ThreadPoolExecutor):
    """Threads for work that may never end: a hung one neither uses up the pool nor blocks exit.

    Nothing of the base class is used, but asyncio accepts no other as a loop's default executor.
    """

    def __init__(self) -> None:
        super().__init__()
        self.reset()

    def reset(self) -> None:
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="gradewell-call", daemon=True).start()
        self._work.put(work)
        return future

    def _serve(self) -> None:
        while True:
            try:
                self._work.get(timeout=_IDLE_SECONDS)()
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return
            else:
                self._idle.release()


daemon_threads = _DaemonThreads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=daemon_threads.reset)


def loop_named(
    name: str, prepare: Callable[[asyncio.AbstractEventLoop], None] = lambda _: None
) -> asyncio.AbstractEventLoop:
    """The loop of that name, which is started on a thread of its own when first asked for."""
    key = (os.getpid(), name)  # a forked child inherits the table, but not the threads
    with _starting:
        if key not in _loops:
            _loops[key] = loop = asyncio.new_event_loop()
            prepare(loop)
            threading.Thread(target=_keep_running, args=[loop], name=name, daemon=True).start()
        return _loops[key]


def forget_loop(name: str, stuck: asyncio.AbstractEventLoop) -> None:
    """Leave a loop behind, so that the next to ask for its name gets a new one."""
    with _starting:
        if _loops.get(key := (os.getpid(), name)) is stuck:
            del _loops[key]


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    """A task that calls sys.exit() stops its loop, which every later call would then wait for."""
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


@contextlib.contextmanager
def in_background(
    work: Callable[[threading.Event], None], name: str, patience: float | None = None
) -> Iterator[None]:
    """Run `work` on a thread. On leaving, set its event and wait, `patience` seconds at most."""
    ended = threading.Event()
    thread = threading.Thread(target=work, args=[ended], name=f"gradewell-{name}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(patience)


def is_cancelling() -> bool:
    """Whether this task was told to stop, as opposed to having awaited something that was."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())


def engine_loop() -> asyncio.AbstractEventLoop:
    return loop_named("gradewell-engine")


def submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Start a coroutine on the engine's loop, with the present context variables."""
    return asyncio.run_coroutine_threadsafe(coroutine, engine_loop())


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the engine's loop and wait for it, from any other thread."""
    if asyncio._get_running_loop() is engine_loop():
        coroutine.close()
        raise GradewellError(
            "An evaluator was called inside another's score(). Await its score() instead."
        )
    context = contextvars.copy_context()
    if running := asyncio._get_running_loop():
        context.run(blocked_loop.set, running)
    future = context.run(submit, coroutine)
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C the work must not go on unseen


async def run_on(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> T:
    """Await a coroutine that has to run on a certain loop."""
    if loop is asyncio.get_running_loop():
        return await coroutine
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))


async def gather_all(awaitables: Sequence[Awaitable[T]]) -> list[T]:
    """Like asyncio.gather, but an error waits for the others: their calls are already paid for."""
    if len(awaitables) == 1:
        return [await awaitables[0]]
    results: list[T] = []
    for result in await asyncio.gather(*awaitables, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results
