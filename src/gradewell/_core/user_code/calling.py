"""Calling the user's functions, which may block, hang, raise or exit."""

import asyncio
import contextvars
import copy
import dataclasses
import inspect
import traceback
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import Any

import msgspec

from gradewell._core.errors import InputError, RowError, RunStoppedError, describe_error
from gradewell._core.loops import daemon_threads, is_cancelling
from gradewell._core.secrets import hidden_in_traceback
from gradewell._core.stopwatch import Stopwatch, timed_call
from gradewell._core.user_code.turns import await_in_turn
from gradewell._core.values import map_leaves


async def call_user_code(function: Callable[[], Any], timeout: float | None) -> Any:
    """Call a sync or async function off the engine's loop. Whatever goes wrong is a RowError."""
    try:
        with timed_call() as watch:
            run = contextvars.copy_context().run
            async with asyncio.timeout(timeout) as limit:
                called = daemon_threads.submit(run, _called, function, watch)
                result = await asyncio.wrap_future(called)
            if inspect.isawaitable(result):
                left = timeout and (limit.when() or 0) - asyncio.get_running_loop().time()
                result = await await_in_turn(partial(_awaited, result, watch), left)
    except TimeoutError:
        raise RowError("timeout", f"no result within {timeout:g} s") from None
    except asyncio.CancelledError:
        if is_cancelling():
            raise
        raise RowError("exception", "CancelledError: the function was cancelled") from None
    if inspect.isgenerator(result) or inspect.isasyncgen(result):  # or its repr would be scored
        raise RowError("unreadable", "the function yields. Collect the pieces and return them")
    return result


def _called(function: Callable[[], Any], watch: Stopwatch) -> Any:
    try:
        with watch.running():
            result = function()
        return _snapshot(result)
    except BaseException as error:
        raise _as_row_error(error) from error


async def _awaited(awaitable: Awaitable[Any], watch: Stopwatch) -> Any:
    try:
        with watch.running():
            result = await awaitable
        return _snapshot(result)
    except asyncio.CancelledError:
        raise
    except BaseException as error:
        raise _as_row_error(error) from error


def _snapshot(value: Any) -> Any:
    """A copy of the data in a result, which the function may fill again on its next call.

    Unlike `deepcopy`, it leaves clients, locks and other objects alone.
    """
    if isinstance(value, str | int | float | type | None):
        return value
    if isinstance(value, dict | list):
        clone: Any = copy.copy(value)
        for key, item in list(clone.items() if isinstance(clone, dict) else enumerate(clone)):
            clone[key] = _snapshot(item)
        return clone
    if isinstance(value, Mapping):
        return _snapshot(dict(value))
    if type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_make")):
        return getattr(value, "_make", tuple)(map(_snapshot, value))
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **_snapshot(msgspec.structs.asdict(value)))
    if dataclasses.is_dataclass(value):
        clone = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(clone, field.name, _snapshot(getattr(value, field.name)))
        return clone
    if hasattr(type(value), "model_copy"):  # Pydantic
        return value.model_copy(update=_snapshot(vars(value)))
    return copy.copy(value) if isinstance(value, set) or hasattr(type(value), "tolist") else value


def _as_row_error(error: BaseException) -> Exception:
    if isinstance(error, RowError | RunStoppedError):
        return error
    frames = list(dropwhile(_is_ours, traceback.extract_tb(error.__traceback__)))
    message, code = hidden_in_traceback(describe_error(error), [f.line or "" for f in frames])
    shown = [
        (f.filename, f.lineno or 0, f.name, line) for f, line in zip(frames, code, strict=True)
    ]
    if frames:
        message += f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
    return RowError("exception", message, raw="".join(traceback.format_list(shown)) or None)


def _is_ours(frame: traceback.FrameSummary) -> bool:
    return Path(frame.filename).is_relative_to(Path(__file__).parents[2])


def require_function(owner: str, given: Any) -> None:
    """Refuse what cannot be called with a row's values. `owner` is such as "The target"."""
    if inspect.isclass(given):
        raise InputError(f"{owner} is a class. Pass an instance: {given.__name__}(...).")
    if not callable(given):
        raise InputError(f"{owner} must be callable, but it is {given!r}.")
    try:
        inspect.signature(given)
    except ValueError:
        raise InputError(
            f"{owner} is {given!r}, whose parameters cannot be read. "
            "Wrap it in a function that names the columns it takes."
        ) from None


class Parameters:
    """What a function asks for, read from its signature."""

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = inspect.signature(function).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self.required = tuple(p.name for p in named if p.default is p.empty)
        self.optional = tuple(p.name for p in named if p.default is not p.empty)
        self.takes_others = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self._positional = [p.name for p in named if p.kind is p.POSITIONAL_ONLY]

    def bind(self, function: Callable[..., Any], inputs: Mapping[str, Any]) -> Callable[[], Any]:
        """The call, ready to make. A cell that the row lacks is passed as None."""
        # Copied, so that a function that changes its arguments cannot change another's.
        keywords = {**dict.fromkeys(self.required), **map_leaves(dict(inputs), lambda same: same)}
        positional = [keywords.pop(name) for name in self._positional if name in keywords]
        return lambda: function(*positional, **keywords)
