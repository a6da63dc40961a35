"""Threads for work that may never end."""

import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_IDLE_SECONDS = 5


class _DaemonThreads(ThreadPoolExecutor):
    """A hung thread here neither uses up the pool nor blocks exit.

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
