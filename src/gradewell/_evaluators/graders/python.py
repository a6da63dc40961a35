"""python: the user's grade(sample, item), run in child processes. This is not a sandbox."""

import ast
import asyncio
import contextlib
import os
import symtable
import tempfile
import time
import weakref
from typing import Annotated

import psutil
from msgspec import Meta

from gradewell._core.errors import InputError, RowError, RunStoppedError, blaming
from gradewell._core.processes import Isolation, Worker, WorkerDiedError, usable_cores
from gradewell._core.scores import Score
from gradewell._core.values import Fields
from gradewell._evaluators.graders.grader import Rule, Spec, grader_metric
from gradewell._evaluators.graders.python_child import (
    FILE_NAME,
    Grading,
    Reply,
    Request,
    out_of_memory,
)
from gradewell._models.connection import Connect
from gradewell._models.scope import current_scope

_MOST_BYTES = 256 * 1024
_CURE = "Write def grade(sample, item), returning a number."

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


class PythonSpec(Spec, kw_only=True):
    source: str
    pass_threshold: float | None = None
    image_tag: str | None = None  # names one of OpenAI's containers, so it has no effect here
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 120.0
    memory_mb: Annotated[int, Meta(ge=64, le=2**24)] = 2048


class Python(Rule):
    spec_type = PythonSpec
    spec: PythonSpec
    paths = ("item", "sample")

    def __init__(self, spec: PythonSpec, connect: Connect) -> None:
        with blaming("source"):
            _check(spec.source)
        self.spec = spec
        self.metric = grader_metric(None, None, spec.pass_threshold)
        self._pool = Pool(spec.source, spec.memory_mb)

    async def score(self, row: Fields) -> Score:
        scope = current_scope()
        if scope.dry_run:
            raise RowError("input", "this is a dry run")
        sample, item = row["sample"], row["item"]
        if sample:  # where code written for Foundry looks for it
            item = {**item, "sample": sample}
        timeout = min(self.spec.timeout, scope.timeout)
        return self.metric.score(await self._pool.grade(sample, item, timeout))


def _check(source: str) -> None:
    """Refuse what can be seen to be wrong without running any of it."""
    if len(source.encode("utf-8", "replace")) > _MOST_BYTES:
        raise InputError(f"it is larger than {_MOST_BYTES // 1024} kB. Import a module instead.")
    try:
        tree = ast.parse(source, FILE_NAME)
        compile(tree, FILE_NAME, "exec", dont_inherit=True)
        symbols = symtable.symtable(source, FILE_NAME, "exec").get_symbols()
    except SyntaxError as error:
        raise InputError(f"line {error.lineno or 1}: {error.msg}.") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"it cannot be compiled ({type(error).__name__}).") from None
    if not any(s.get_name() == "grade" and (s.is_assigned() or s.is_imported()) for s in symbols):
        raise InputError(f"it defines no grade(). {_CURE}")
    for node in tree.body:
        match node:
            case ast.AsyncFunctionDef(name="grade", decorator_list=[]):
                raise InputError(f"grade() is async. {_CURE}")
            case ast.FunctionDef(name="grade", decorator_list=[]) if not _takes_two(node.args):
                raise InputError(f"grade() must take two arguments. {_CURE}")


def _takes_two(arguments: ast.arguments) -> bool:
    count = len(arguments.posonlyargs) + len(arguments.args)
    return count - len(arguments.defaults) <= 2 and (count >= 2 or arguments.vararg is not None)


class Pool:
    """The processes of one grader, kept on the engine's loop.

    A process serves many rows. It ends after a timeout, a crash or a few idle seconds.
    """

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
        answered = self._worker.submit(request)
        reply = asyncio.wrap_future(answered)
        try:
            while True:
                left = deadline - time.monotonic()
                await asyncio.wait([reply], timeout=min(max(left, 0), _WATCH_SECONDS))
                if answered.done():  # even late: the delay may have been this process's own
                    return await reply
                if left <= 0:
                    raise RowError("timeout", f"no result within {timeout:g} s")
                if _memory_of(self._worker.pid) > self._memory_mb * 2**20:
                    raise RowError(*out_of_memory(self._memory_mb))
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
