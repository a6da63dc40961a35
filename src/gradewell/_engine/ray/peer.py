"""Calls in both directions between the coordinator and one actor, each on its engine's loop."""

import asyncio
import contextlib
import contextvars
import itertools
import pickle
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from gradewell._core.errors import GradewellError, RowError, RunStoppedError, describe_error
from gradewell._core.loops import is_cancelling
from gradewell._core.scores import Failure

Function = Callable[..., Coroutine[Any, Any, Any]]
Key = str | int


class LostError(Exception):
    """The other side died before it had answered."""


@dataclass
class _Offer:
    function: Function
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)


class Peer:
    def __init__(self, post: Callable[[bytes], object], **functions: Function) -> None:
        """`post` gets a message to the other side's `receive`, in order."""
        self._post = post
        self._offers: dict[Key, _Offer] = {name: _Offer(each) for name, each in functions.items()}
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self._numbers = itertools.count()
        self.is_lost = False

    async def call(self, key: Key, *arguments: object) -> Any:
        if self.is_lost:
            raise LostError
        number = next(self._numbers)
        self._post(pickle.dumps((number, key, arguments)))
        self._answers[number] = answer = asyncio.get_running_loop().create_future()
        try:
            return await answer
        finally:
            del self._answers[number]

    def tell(self, key: Key, *arguments: object) -> None:
        """A call whose answer nobody waits for."""
        self._post(pickle.dumps((-1, key, arguments)))

    @contextlib.asynccontextmanager
    async def offering(self, function: Function) -> AsyncIterator[Key]:
        """The key by which the other side may call a function, in the present context."""
        key = next(self._numbers)
        offer = self._offers[key] = _Offer(function)
        try:
            yield key
        except LostError:
            await asyncio.gather(*offer.tasks)  # model calls under way are paid for, so they count
            raise
        except asyncio.CancelledError:
            for task in offer.tasks:
                task.cancel()
            raise
        finally:
            del self._offers[key]

    def receive(self, messages: list[bytes]) -> None:
        for number, key, content in map(pickle.loads, messages):
            if key is None:
                self._settle(number, *content)
            elif offer := self._offers.get(key):
                answering = self._answer(number, offer.function, content)
                task = asyncio.create_task(answering, context=offer.context.copy())
                offer.tasks.add(task)
                task.add_done_callback(offer.tasks.discard)
            else:  # from a function that was left behind
                self._reply(number, None, RowError("timeout", "the step has ended"))

    def lose(self) -> None:
        self.is_lost = True
        for number in self._answers:
            self._settle(number, None, LostError())

    def _settle(self, number: int, result: object, error: Exception | None) -> None:
        answer = self._answers.get(number)
        if answer is None or answer.done():
            return
        if error:
            answer.set_exception(error)
        else:
            answer.set_result(result)

    async def _answer(self, number: int, function: Function, arguments: tuple[Any, ...]) -> None:
        try:
            self._reply(number, await function(*arguments), None)
        except Exception as error:
            self._reply(number, None, _portable(error))
        except BaseException as error:
            if is_cancelling():
                raise
            self._reply(
                number, None, RunStoppedError(f"A step ended with {describe_error(error)}.")
            )

    def _reply(self, number: int, result: object, error: Exception | None) -> None:
        if number >= 0 and not self.is_lost:
            self._post(pickle.dumps((number, None, (result, error))))


def _portable(error: Exception) -> Exception:
    """An error that costs the same, and that the other side is sure to be able to read."""
    is_ours = isinstance(error, GradewellError) and type(error).__module__.startswith("gradewell.")
    if is_ours and not isinstance(error, RowError):
        return error
    if isinstance(error, RunStoppedError):
        return RunStoppedError(str(error))
    failure = Failure.of(error)
    return RowError(failure.kind, failure.message, failure.raw)
