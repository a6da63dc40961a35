"""Processes that do for a request what could stall or kill the server.

That is to import the operator's code, which may hang or exit, and to score, which may hold the
interpreter's lock. A child is kept for the next request of its kind, since starting one is slow.
"""

import contextlib
import faulthandler
import os
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from anyio import from_thread, to_thread

from gradewell._core.errors import GradewellError, InputError
from gradewell._core.processes import Worker, WorkerDiedError
from gradewell._core.secrets import hidden

_MOST_AT_ONCE = 4  # of one kind
_MOST_IDLE = 4
_SECONDS_TO_BE_ENDED = 10  # after which a child that is past its limit takes the server to be dead


class Task(NamedTuple):
    work: Callable[[], Any]  # which is pickled, as its result is
    seconds: float


class Children:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[tuple[str, Worker[Task, Any]]] = []  # the least recently used first
        self._turns = weakref.WeakValueDictionary[str, threading.Semaphore]()

    def do(self, kind: str, *tasks: Task) -> Any:
        """Do tasks in one child, and return the last one's result. It blocks.

        `kind` is the subject of an error's sentence, such as "Loading app". No two share a child.
        """
        with self._lock:
            turns = self._turns.setdefault(kind, threading.Semaphore(_MOST_AT_ONCE))
        with _on_a_spare_thread():
            if not turns.acquire(timeout=tasks[0].seconds):
                raise InputError(f"{kind} is held up by other requests. Try again later.")
            try:
                with self._child(kind) as child:
                    for task in tasks:
                        if isinstance(result := _asked(child, kind, task), Exception):
                            break
            finally:
                turns.release()
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._keep_idle(0)

    @contextlib.contextmanager
    def _child(self, kind: str) -> Iterator[Worker[Task, Any]]:
        with self._lock:
            fit = [each for each in self._idle if each[0] == kind and each[1].is_alive]
            if fit:
                self._idle.remove(fit[-1])
        child = fit[-1][1] if fit else Worker(_do, is_family=True)
        try:
            yield child
        except BaseException:
            child.close()
            raise
        with self._lock:
            self._idle.append((kind, child))
        self._keep_idle(_MOST_IDLE)

    def _keep_idle(self, most: int) -> None:
        with self._lock:
            surplus = [self._idle.pop(0) for _ in self._idle[most:]]
        for _, child in surplus:
            child.close()


def _asked(child: Worker[Task, Any], kind: str, task: Task) -> Any:
    try:
        return child.ask(task, task.seconds)
    except TimeoutError:
        raise InputError(f"{kind} was stopped at the limit of {task.seconds:g} s.") from None
    except WorkerDiedError as error:
        cause = "It exited, crashed or ran out of memory."
        raise InputError(f"{kind} ended its process, with status {error.status}. {cause}") from None


@contextlib.contextmanager
def _on_a_spare_thread() -> Iterator[None]:
    """Let the server start one more thread, or requests for code that hangs would take them all."""

    def add(count: int) -> None:
        to_thread.current_default_thread_limiter().total_tokens += count

    def change(count: int) -> None:
        with contextlib.suppress(RuntimeError):  # this is none of the server's threads
            from_thread.run_sync(partial(add, count))

    change(1)
    try:
        yield
    finally:
        change(-1)


def _do(task: Task) -> Any:
    """In the child: a task's result, or its error less the secrets that only we may know."""
    os.environ.pop("GRADEWELL_API_KEY", None)
    faulthandler.dump_traceback_later(task.seconds + _SECONDS_TO_BE_ENDED, exit=True)
    try:
        return task.work()
    except GradewellError as error:
        error.args = tuple(map(hidden, error.args))
        return error
    except Exception:
        return RuntimeError(hidden(traceback.format_exc()))
    finally:
        faulthandler.cancel_dump_traceback_later()
