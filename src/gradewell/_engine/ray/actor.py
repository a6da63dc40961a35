"""What runs in each actor: the steps that it was sent. It stores nothing and calls no provider."""

import asyncio
import queue
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import ray

from gradewell._core.errors import GradewellWarning, InputError, describe_error
from gradewell._core.loops import engine_loop
from gradewell._core.scores import Outcome
from gradewell._core.secrets import remember, watched
from gradewell._core.step import Step
from gradewell._core.values import Fields
from gradewell._engine.pure_batch import PureStep, Reply, Request, score_batch
from gradewell._engine.ray.peer import Key, Peer
from gradewell._engine.ray.relay import Relay
from gradewell._engine.ray.shipping import Parcel
from gradewell._models import scope


class Actor:
    """Messages travel many at a time, since a call through Ray costs more than most rows do.

    It must have no coroutine method: Ray would then run all on one loop, which `collect` blocks.
    """

    def __init__(self) -> None:
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._peer = _Steps(self._outbox.put).peer

    def deliver(self, messages: list[bytes]) -> None:
        engine_loop().call_soon_threadsafe(self._peer.receive, messages)

    def collect(self) -> list[bytes]:
        """Waits until there is something to say."""
        messages = [self._outbox.get()]
        while not self._outbox.empty():
            messages.append(self._outbox.get())
        return messages


class _Steps:
    """What the coordinator may call."""

    def __init__(self, post: Callable[[bytes], object]) -> None:
        self.peer = Peer(post, load=self._load, perform=self._perform, score=self._score)
        self._steps: dict[str, Step] = {}
        self._pure: dict[str, PureStep] = {}
        self._lifetime = ExitStack()
        # For calls from threads that the user's code starts, so that they too share the quota.
        scope.scope_outside_runs = partial(scope.CallScope, relay=Relay(self.peer, "relay"))

    async def _load(
        self, parcels: dict[str, Parcel], pure: dict[str, PureStep], secrets: Sequence[str]
    ) -> None:
        """`secrets` are those that the run looks for, which no judge may be shown."""
        self._pure = pure
        self._lifetime.enter_context(watched(secrets))
        # In Ray's own folder, since an actor is killed and cannot tidy up.
        context = ray.get_runtime_context()
        session = Path(context.get_temp_dir(), context.get_session_name())
        folder = Path(tempfile.mkdtemp(prefix="gradewell-", dir=session))
        warnings.simplefilter("ignore", GradewellWarning)  # the coordinator gave these already
        for name, parcel in parcels.items():
            try:
                self._steps[name] = await asyncio.to_thread(parcel.unpack, name, folder)
            except Exception as error:
                raise InputError(
                    f"{name or 'The target'} could not be loaded on a Ray worker "
                    f"({describe_error(error)}). Give every node the same packages and variables."
                ) from error
        self._forward_warnings()

    def _forward_warnings(self) -> None:
        show_here = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *where: Any) -> None:
            if issubclass(category, GradewellWarning):
                self.peer.tell("warn", str(message))
            else:
                show_here(message, category, *where)

        warnings.simplefilter("default", GradewellWarning)
        warnings.showwarning = show  # type: ignore[assignment]

    async def _perform(
        self,
        key: Key,
        name: str,
        inputs: Fields,
        secrets: list[str],  # only those that the inputs hold anyway
        timeout: float,
        is_target: bool,
    ) -> Outcome:
        remember(*secrets, are_keys=False)
        relay = Relay(self.peer, key)
        cache = None if is_target else relay.reply
        scope.call_scope.set(
            scope.CallScope(timeout, relay=relay, cache=cache, is_target=is_target)
        )
        return await self._steps[name].perform(inputs)

    async def _score(self, requests: list[Request]) -> list[Reply]:
        return await asyncio.to_thread(score_batch, self._pure, requests)
