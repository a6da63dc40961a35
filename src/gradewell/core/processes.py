"""A function served by a child process.

Unlike multiprocessing, this neither forks nor imports the user's script again, so it is safe
beside threads and needs no `__main__` guard. A child ends when its parent does, however that is.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from gradewell.core.errors import RunStoppedError
from gradewell.core.garbage import rarer_collections

Request = TypeVar("Request")
Reply = TypeVar("Reply")

# The parent sees to Ctrl-C. The child gets the parent's import path before it imports anything.
_START = """\
import pickle, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = pickle.load(sys.stdin.buffer)
from gradewell.core.processes import serve
serve()
"""


class WorkerDiedError(RunStoppedError):
    """A child process ended before it had answered."""


class Worker(Generic[Request, Reply]):
    """Answers requests one at a time, in order. The function must be importable by name."""

    def __init__(self, function: Callable[[Request], Reply]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._sender = ThreadPoolExecutor(1, "gradewell-send")
        self._receiver = ThreadPoolExecutor(1, "gradewell-receive")
        self._sender.submit(self._send, pickle.dumps(sys.path) + pickle.dumps(function))

    def submit(self, request: Request) -> Future[Reply]:
        """A future that is cancelled leaves the worker unfit for further requests."""
        self._sender.submit(self._send, pickle.dumps(request))
        return self._receiver.submit(self._receive)

    def _send(self, message: bytes) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):  # the receiver reports the death
            self._process.stdin.write(message)
            self._process.stdin.flush()

    def _receive(self) -> Reply:
        assert self._process.stdout is not None
        try:
            return pickle.load(self._process.stdout)  # type: ignore[no-any-return]
        except (EOFError, OSError, pickle.UnpicklingError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout=1)
            self._process.kill()  # it lives on if it only garbled its reply
            raise WorkerDiedError(
                f"A worker process ended with status {self._process.wait()}. "
                "The machine may have run out of memory."
            ) from None

    def close(self) -> None:
        self._process.kill()
        self._sender.shutdown(cancel_futures=True)
        self._receiver.shutdown(cancel_futures=True)
        with contextlib.suppress(OSError), self._process:  # closes the pipes, and waits
            pass


@rarer_collections()
def serve() -> None:
    requests = sys.stdin.buffer
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not garble a reply
    try:
        function: Callable[[Any], Any] = pickle.load(requests)
        while True:
            replies.write(pickle.dumps(function(pickle.load(requests))))
            replies.flush()
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        os._exit(0)  # the parent is gone
