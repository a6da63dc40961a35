"""Keeping calls apart where the user's code changes what the whole process shares.

Code written for one row at a time may capture `sys.stdout`, change the working folder, seed
`random` or put a row's value in the environment. If its source shows that, it runs while no other
call does. If a library does it unseen, the run warns.
"""

import ast
import asyncio
import contextlib
import functools
import inspect
import io
import os
import site
import sys
import sysconfig
import time
import tokenize
from collections import deque
from collections.abc import AsyncIterator, Iterator, Mapping
from contextvars import ContextVar
from itertools import takewhile
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

from gradewell._core.errors import warn
from gradewell._core.loops import is_cancelling
from gradewell._core.user_code.environment import variables_set

_CHANGERS = {"redirect_stdout", "redirect_stderr", "chdir"}
_STREAMS = ("sys.stdout", "sys.stderr", "sys.stdin")
_SECONDS_BETWEEN_LOOKS = 0.01  # at the folder: each is a system call, and a switch of threads
_MOST_FUNCTIONS = 200  # whose source is read for one callable


class _Turn:
    def __init__(self, is_alone: bool, variables: Mapping[str, str]) -> None:
        self.is_alone = is_alone
        self.variables = variables
        self.granted = asyncio.Event()

    def can_share(self, other: "_Turn") -> bool:
        return not (self.is_alone or other.is_alone) and self.variables == other.variables


_outer: ContextVar[_Turn | None] = ContextVar("outer_turn", default=None)


class ProcessLock:
    """Calls share it, but for those that must run alone. First come, first served.

    Calls that need other environment variables take turns, a group at a time. It lives on the
    engine's loop.
    """

    def __init__(self) -> None:
        self._running: set[_Turn] = set()
        self._waiting: deque[_Turn] = deque()
        self._before: tuple[Any, ...] = ()  # the shared state, when no call was running
        self._saw_change = False
        self._next_look = 0.0
        self._environment = contextlib.ExitStack()  # undoes the running calls' variables

    @contextlib.asynccontextmanager
    async def turn(
        self, is_alone: bool, variables: Mapping[str, str] | None = None
    ) -> AsyncIterator[None]:
        outer = _outer.get()
        inherited = outer.variables if outer else {}
        turn = _Turn(is_alone, {**inherited, **(variables or {})})
        # A call inside another, such as a flow's in a function, must not wait for that one.
        if outer not in self._running:
            self._waiting.append(turn)
        elif outer.is_alone:
            with variables_set(variables or {}):
                yield
            return
        elif is_alone or turn.variables != outer.variables:
            self._leave(outer)
            self._waiting.append(turn)
        else:
            self._waiting.appendleft(turn)
        token = _outer.set(turn)
        try:
            self._admit()
            await turn.granted.wait()
            self._warn_of_change()
            yield
            self._warn_of_change()
        finally:
            _outer.reset(token)
            self._leave(turn)

    def _admit(self) -> None:
        while self._waiting:
            other = next(iter(self._running), None)
            if other is None:
                self._begin_group(self._waiting[0])
            elif not other.can_share(self._waiting[0]):
                return
            self._running.add(turn := self._waiting.popleft())
            turn.granted.set()

    def _begin_group(self, first: _Turn) -> None:
        self._before, self._saw_change = _shared_state(), False
        self._environment.enter_context(variables_set(first.variables))
        if not first.is_alone:  # or two flows whose calls alternate would run one row at a time
            ahead = list(takewhile(lambda each: not each.is_alone, self._waiting))
            for _ in ahead:
                self._waiting.popleft()
            ahead.sort(key=first.can_share, reverse=True)
            self._waiting.extendleft(reversed(ahead))

    def _leave(self, turn: _Turn) -> None:
        if not turn.granted.is_set():
            self._waiting.remove(turn)
        elif (
            self._running == {turn} and (turn.is_alone or self._saw_change) and not is_cancelling()
        ):
            # A capture that failed or timed out would swallow all that is printed from now on.
            for name, before in zip(("stdout", "stderr"), self._before, strict=False):
                if type(getattr(sys, name)) is io.StringIO:
                    setattr(sys, name, before)
        self._running.discard(turn)
        if not self._running:
            self._environment.close()
        self._admit()

    def _warn_of_change(self) -> None:
        if len(self._running) < 2:
            return
        streams, (*were, was) = (sys.stdout, sys.stderr), self._before
        folder = was
        if (now := time.monotonic()) >= self._next_look:
            folder, self._next_look = _shared_state()[-1], now + _SECONDS_BETWEEN_LOOKS
        is_captured = any(type(s) is io.StringIO and s not in were for s in streams)
        if is_captured or folder != was:
            self._saw_change = True
            change = "captures what is printed" if is_captured else "changes the working folder"
            warn(
                f"Your code, or a library that it calls, {change} while other rows run, so rows "
                "may get each other's results. Set concurrency to 1."
            )


def _shared_state() -> tuple[Any, ...]:
    try:
        return sys.stdout, sys.stderr, os.getcwd()  # noqa: PTH109
    except OSError:  # the folder was removed
        return sys.stdout, sys.stderr, None


process_lock = ProcessLock()


def changes_process(code: object) -> bool:
    """Whether such a change shows in a callable, or in any of the user's code that it names."""
    pending: list[object] = [code]
    seen: set[FunctionType] = set()
    while pending and len(seen) < _MOST_FUNCTIONS:
        for function in set(_functions_of(pending.pop())) - seen:
            seen.add(function)
            nodes = _syntax(function)
            names = {getattr(n, "id", None) or getattr(n, "attr", "") for n in nodes}
            used = list(_named_values(function, names))
            aliased = (contextlib.redirect_stdout, contextlib.redirect_stderr, os.chdir)
            if names & _CHANGERS or any(value is each for value in used for each in aliased):
                return True
            if any(_is_change(node, function) for node in nodes):
                return True
            pending += used
    return False


def _is_change(node: ast.AST, function: FunctionType) -> bool:
    match node:
        case ast.Attribute(ctx=ast.Store()):
            return ast.unparse(node) in _STREAMS
        case ast.Call(args=[ast.Constant(value=patched), *_]) if patched in _STREAMS:  # mock.patch
            return True
        case ast.Call(func=ast.Attribute(attr="seed") as called):
            return ast.unparse(called) in ("random.seed", "np.random.seed", "numpy.random.seed")
        case ast.Assign(targets=[ast.Subscript(value=table)], value=value):
            # A setting such as `connection.api_key` is the same for every row, and so is harmless.
            names = (each.id for each in ast.walk(value) if isinstance(each, ast.Name))
            is_local = not set(names).isdisjoint(function.__code__.co_varnames)
            varies = is_local and not isinstance(value, ast.Attribute)
            return varies and ast.unparse(table) in ("os.environ", "environ")
    return False


def _functions_of(value: Any) -> Iterator[FunctionType]:
    """The user's own functions that may run when a value is used. No property of it is run."""
    while type(value) is functools.partial:
        value = value.func
    owner: Any = value.__self__ if type(value) is MethodType else value
    classes = (owner if issubclass(type(owner), type) else type(owner)).__mro__
    members = [each for cls in classes if _is_users(cls) for each in vars(cls).values()]
    for member in (value, *members):
        for _ in range(10):  # through its decorators
            if type(member) is FunctionType and not _is_installed(member.__code__.co_filename):
                yield member
            wrapped = inspect.getattr_static(member, "__wrapped__", None)
            member = member.__func__ if type(member) in (staticmethod, classmethod) else wrapped
            if member is None:
                break


def _named_values(function: FunctionType, names: set[str]) -> Iterator[object]:
    """What the names in a function stand for, also as the members of the user's modules."""
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not assigned yet
            yield cell.cell_contents
    for value in (function.__globals__[name] for name in names & function.__globals__.keys()):
        if type(value) is not ModuleType:
            yield value
        elif not _is_installed(vars(value).get("__file__")):
            yield from (vars(value)[name] for name in names & vars(value).keys())


def _syntax(function: FunctionType) -> list[ast.AST]:
    try:
        source = inspect.getsource(function.__code__)
        # Not dedented, which a text of several lines in a method would prevent.
        return list(ast.walk(ast.parse(f"if 1:\n{source}" if source[0].isspace() else source)))
    except (
        OSError,
        SyntaxError,
        tokenize.TokenError,
    ):  # typed at a prompt, or a lambda amid other code
        return [ast.Name(name) for name in function.__code__.co_names]


def _is_users(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    file = getattr(module, "__file__", None)
    return module is None or cls.__module__ == "__main__" or not _is_installed(file)


def _is_installed(file: str | None) -> bool:
    return file is None or file.startswith(_library_folders())


@functools.cache
def _library_folders() -> tuple[str, ...]:
    ours = str(Path(__file__).parents[2])
    folders = (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        ours,
    )
    return ("<frozen", *(folder + os.sep for folder in folders))
