"""The processes of one python grader. All of this lives on the engine's loop."""

import asyncio
import contextlib
import os
import tempfile
import time
import weakref

import psutil

from gradewell._core.cores import usable_cores
from gradewell._core.errors import RowError, RunStoppedError
from gradewell._core.processes import Isolation, Worker, WorkerDiedError
from gradewell._core.values import Fields
from gradewell._evaluators.graders.python_child import Grading, Reply, Request, out_of_memory

_MOST_PROCESSES = 4
_START_SECONDS = 60.0  # which a row's own time does not pay for
_IDLE_SECONDS = 3.0
_WATCH_SECONDS = 0.2

_INHERITED = ("PATH", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH", "PYTHONHOME", "SYSTEMROOT")
_FOLDERS = ("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP")
_SETTINGS = {
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",  # so that every process orders a set alike
    "OMP_NUM_THREADS": "1",  # a thread for each core would use up the memory limit
    "OPENBLAS_NUM_THREADS": "1",
}


class Pool:
    """A process serves many rows. It ends after a timeout, a crash or a few idle seconds."""

    def __init__(self, source: str, memory_mb: int) -> None:
        self._source = source
        self._memory_mb = memory_mb
        self._slots = asyncio.Semaphore(min(max(usable_cores(), 2), _MOST_PROCESSES))
        self._idle: dict[_Child, asyncio.TimerHandle] = {}

    async def grade(self, sample: Fields, item: Fields, timeout: float) -> float:
        async with self._slots:
            child = await self._take()
            try:
                reply = await child.ask((sample, item, timeout), timeout)
            except BaseException:
                child.close()
                raise
            loop = asyncio.get_running_loop()
            self._idle[child] = loop.call_later(_IDLE_SECONDS, self._retire, child)
        if isinstance(reply, tuple):
            raise RowError(*reply)
        return reply

    async def _take(self) -> "_Child":
        if self._idle:
            child, timer = self._idle.popitem()
            timer.cancel()
            return child
        child = _Child(self._source, self._memory_mb)
        try:
            await child.ask(None, _START_SECONDS)
        except BaseException as error:
            child.close()
            if isinstance(error, RowError):  # none of the user's code has run yet
                message = f"A python grader's process could not start: {error.message}"
                raise RunStoppedError(message) from None
            raise
        return child

    def _retire(self, child: "_Child") -> None:
        del self._idle[child]
        child.close()


class _Child:
    def __init__(self, source: str, memory_mb: int) -> None:
        self._memory_mb = memory_mb
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="gradewell-", ignore_cleanup_errors=True)
            )
            environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
            environment |= dict.fromkeys(_FOLDERS, folder) | _SETTINGS
            self._worker = Worker(Grading(source, memory_mb), Isolation(folder, environment, Reply))
            stack.callback(self._worker.close)
            self.close = weakref.finalize(self, stack.pop_all().close)  # at exit, at the latest

    async def ask(self, request: Request, timeout: float) -> Reply:
        """After an error, the process is unfit for further requests."""
        deadline = time.monotonic() + timeout
        reply = asyncio.wrap_future(self._worker.submit(request))
        try:
            while (left := deadline - time.monotonic()) > 0:
                await asyncio.wait([reply], timeout=min(left, _WATCH_SECONDS))
                if reply.done():
                    return reply.result()
                if _memory_of(self._worker.pid) > self._memory_mb * 2**20:
                    raise RowError(*out_of_memory(self._memory_mb))
            raise RowError("timeout", f"no result within {timeout:g} s")
        except WorkerDiedError as error:
            message = f"the grader's process ended with status {error.status}"
            raise RowError("exception", message) from None
        finally:
            reply.cancel()


def _memory_of(pid: int) -> int:
    """In bytes, with that of the processes that it started."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        return sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
    return 0
