"""Child processes that each serve one function, and how many of them can run at once.

Unlike multiprocessing, this neither forks nor imports the user's script again, so it is safe
beside threads and needs no `__main__` guard. A child ends when its parent does, however that is.
"""

import contextlib
import io
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import IO, Any, Generic, NamedTuple, TypeVar

import msgspec

from gradewell._core.errors import RunStoppedError
from gradewell._core.garbage import rarer_collections

Request = TypeVar("Request")
Reply = TypeVar("Reply")

# The parent sees to Ctrl-C. The child gets the parent's import path before it imports anything.
_START = """\
import pickle, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = pickle.load(sys.stdin.buffer)
from gradewell._core.processes import serve
serve()
"""
_LONGEST_JSON_REPLY = 2**20
_SECONDS_BETWEEN_LOOKS = 0.25
# The files that hold a container's CPU quota and its period, under cgroup v2 and v1.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


class WorkerDiedError(RunStoppedError):
    """A child process ended before it had answered."""

    status: int | None = None


class Isolation(NamedTuple):
    """For a child that runs the user's code. It is kept apart from us, but not confined.

    It replies in JSON, its prints are dropped, and the processes that it starts end with it.
    """

    folder: str
    environment: dict[str, str]
    reply_type: Any


class Worker(Generic[Request, Reply]):
    """Answers requests one at a time, in order. The function must be importable by name."""

    def __init__(
        self,
        function: Callable[[Request], Reply],
        isolation: Isolation | None = None,
        *,
        is_family: bool = False,
    ) -> None:
        """With `is_family`, as with an isolation, the processes that it starts end with it."""
        self._is_family = is_family or isolation is not None
        self._isolation = isolation
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if isolation else None,
            cwd=isolation.folder if isolation else None,
            env=isolation.environment if isolation else None,
            start_new_session=self._is_family,
        )
        self.pid = self._process.pid
        self._sender = ThreadPoolExecutor(1, "gradewell-send")
        self._receiver = ThreadPoolExecutor(1, "gradewell-receive")
        path = [str(Path(entry).absolute()) for entry in sys.path]
        opening = pickle.dumps(path) + pickle.dumps((function, isolation is not None))
        self._sender.submit(self._send, opening)

    def submit(self, request: Request) -> Future[Reply]:
        """A future that is cancelled leaves the worker unfit for further requests."""
        self._sender.submit(self._send, pickle.dumps(request))
        return self._receiver.submit(self._receive)

    def ask(self, request: Request, seconds: float) -> Reply:
        """Wait for a reply. After a TimeoutError, the worker is unfit for further requests."""
        reply, deadline = self.submit(request), time.monotonic() + seconds
        while not wait([reply], _SECONDS_BETWEEN_LOOKS).done:
            if time.monotonic() > deadline:
                raise TimeoutError
            if not self.is_alive:
                kill_family(self.pid)  # a fork of it would keep the pipe open
        return reply.result()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def _send(self, message: bytes) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):  # the receiver reports the death
            self._process.stdin.write(message)
            self._process.stdin.flush()

    def _receive(self) -> Reply:
        assert self._process.stdout is not None
        try:
            return self._read(self._process.stdout)  # type: ignore[no-any-return]
        except (EOFError, OSError, ValueError, pickle.UnpicklingError, msgspec.DecodeError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout=1)
            self._process.kill()  # it lives on if it only garbled its reply
            status = self._process.wait()
            error = WorkerDiedError(
                f"A worker process ended with status {status}. "
                "The machine may have run out of memory."
            )
            error.status = status
            raise error from None

    def _read(self, replies: IO[bytes]) -> Any:
        if self._isolation is None:
            return pickle.load(replies)
        line = replies.readline(_LONGEST_JSON_REPLY)
        return msgspec.json.decode(line, type=self._isolation.reply_type)

    def close(self) -> None:
        if self._is_family:
            kill_family(self.pid)
        self._process.kill()
        self._sender.shutdown(cancel_futures=True)
        self._receiver.shutdown(cancel_futures=True)
        with contextlib.suppress(OSError), self._process:  # closes the pipes, and waits
            pass


def at_end_of_input(act: Callable[[], None]) -> None:
    """Call `act` on a thread once our parent closes our standard input, as it does by dying."""
    # Others get an empty one. On Windows, whatever touches a pipe that is being read hangs.
    taken = os.dup(sys.stdin.fileno())
    with Path(os.devnull).open("rb") as empty:
        os.dup2(empty.fileno(), sys.stdin.fileno())

    def watch() -> None:
        while os.read(taken, 1024):  # unbuffered, so that it cannot block the exit
            pass
        act()

    threading.Thread(target=watch, daemon=True).start()


def stop_child(child: subprocess.Popen[bytes], patience: float) -> None:
    """Close a child's input, which tells it to stop, and kill it if it has not in some seconds."""
    try:
        child.communicate(timeout=patience)
    except subprocess.TimeoutExpired:
        child.kill()


def kill_family(pid: int) -> None:
    """End an isolated child, and the processes that it started."""
    import psutil

    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)  # also those whose own parent has ended


@rarer_collections()
def serve() -> None:
    requests = sys.stdin.buffer
    sys.stdin = io.StringIO()  # a stray input() must not swallow a request
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not garble a reply
    try:
        function, in_json = pickle.load(requests)
        while True:
            reply = function(pickle.load(requests))
            replies.write(msgspec.json.encode(reply) + b"\n" if in_json else pickle.dumps(reply))
            replies.flush()
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        os._exit(0)  # the parent is gone


def limit_memory(size: int) -> None:
    """Cap this process's memory. Not every system enforces it, so the parent must watch too."""
    if sys.platform != "win32":
        import resource

        with contextlib.suppress(ValueError, OSError):  # a lower limit is in force already
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_DATA, (size, size))


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """A container sees all of its host's cores, however little of their time it may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _quota(cgroup) or cores or 1)


def _quota(cgroup: Path) -> int | None:
    for names in _QUOTA_FILES:
        try:
            text = " ".join((cgroup / name).read_text(encoding="ascii") for name in names)
            quota, period = map(int, text.split())
        except (OSError, ValueError):  # no such file, or "max"
            continue
        if quota > 0 and period > 0:
            return math.ceil(quota / period)
    return None
