"""What runs inside a python grader's process."""

import contextlib
import faulthandler
import linecache
import math
import numbers
import os
import reprlib
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable
from typing import Any

import psutil

from gradewell._core.errors import FailureKind, describe_error
from gradewell._core.processes import kill_family, limit_memory
from gradewell._core.values import Fields, whole_text

FILE_NAME = "<grader>"

_GRACE_SECONDS = 5  # the parent's own deadline comes first
_MOST_TEXT = 4000

Request = tuple[Fields, Fields, float] | None  # sample, item and timeout; None starts it up
Fault = tuple[FailureKind, str, str | None]
Reply = float | Fault


class Grading:
    def __init__(self, source: str, memory_mb: int) -> None:
        self._source = source
        self._memory_mb = memory_mb
        self._parent = os.getpid()
        self._grade: Callable[[Fields, Fields], Any] | None = None

    def __call__(self, request: Request) -> Reply:
        if request is None:
            parent = psutil.Process(self._parent)
            threading.Thread(target=_end_with, args=[parent], daemon=True).start()
            limit_memory(self._memory_mb * 2**20)
            return 0.0
        sample, item, timeout = request
        # This timer needs no interpreter lock, so it also ends an orphan that is stuck in C code.
        faulthandler.dump_traceback_later(timeout + _GRACE_SECONDS, exit=True, file=2)
        try:
            self._grade = self._grade or self._load()
            return _checked(self._grade(sample, item))
        except MemoryError:
            return out_of_memory(self._memory_mb)
        except BaseException as error:
            return _fault(error)
        finally:
            faulthandler.cancel_dump_traceback_later()

    def _load(self) -> Callable[[Fields, Fields], Any]:
        module = sys.modules["grader"] = types.ModuleType("grader")  # dataclasses look it up
        linecache.cache[FILE_NAME] = (0, None, self._source.splitlines(keepends=True), FILE_NAME)
        exec(compile(self._source, FILE_NAME, "exec", dont_inherit=True), vars(module))
        grade: Callable[[Fields, Fields], Any] = module.grade
        return grade


def out_of_memory(memory_mb: int) -> Fault:
    return "exception", f"grade() needed more than {memory_mb:,} MB. Raise memory_mb.", None


def _checked(value: object) -> Reply:
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value):
        return float(value)
    cure = " Return float(...) of it." if isinstance(value, bool) else ""
    shown = whole_text(reprlib.repr(value))
    return "unreadable", f"grade() must return a finite number, not {shown}.{cure}", None


def _fault(error: BaseException) -> Fault:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == FILE_NAME]
    place = f" (source, line {frames[-1].lineno})" if frames else ""
    trace = "".join(traceback.format_list(frames))[-_MOST_TEXT:]
    return "exception", whole_text(describe_error(error)[:_MOST_TEXT]) + place, trace or None


def _end_with(parent: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    kill_family(os.getpid())
