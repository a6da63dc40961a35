"""Which steps go to actors, and what happens to work whose actor dies."""

import contextlib
import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import ray

from gradewell._core.errors import RowError
from gradewell._core.loops import gather_all, run_blocking
from gradewell._core.scores import Failure, Outcome
from gradewell._core.secrets import secrets_in_json
from gradewell._core.step import USER_CALLS_AT_ONCE, Step
from gradewell._core.values import Fields, compact_json
from gradewell._engine.executor import Executor, FreshCache, pure_steps
from gradewell._engine.plan import Bound, Plan
from gradewell._engine.pure_batch import Reply, Request
from gradewell._engine.ray.cluster import joined
from gradewell._engine.ray.peer import LostError, Peer
from gradewell._engine.ray.pool import Pool
from gradewell._engine.ray.relay import Paid, Switchboard
from gradewell._engine.ray.shipping import Packer
from gradewell._models.scope import current_scope
from gradewell._targets.http import HttpTarget

T = TypeVar("T")

_TRIES_ALONE = 2
_KILLER = "its Ray actor died each time that it ran this row. It may crash, or run out of memory"


class RayExecutor(Executor):
    def __init__(self, plan: Plan) -> None:
        self._pure = pure_steps(plan)
        self._watched = plan.job.secrets
        packer = Packer()
        sent = [b for b in plan.steps if b.name not in self._pure and _needs_processor(b.step)]
        self._parcels = {bound.name: packer.pack(bound.name, bound.step) for bound in sent}
        self._switchboard = Switchboard(packer.credentials)
        has_model = packer.saw_local_model or any(_names_local_model(b.step.config) for b in sent)
        with contextlib.ExitStack() as stack:
            stack.enter_context(joined())
            self._count, options = placement(
                ray.cluster_resources(), plan.spec.limits.actors, plan.spec.size, has_model
            )
            super().__init__(plan, self._count)
            self._pool = Pool(options, self._load, warn=self._note, relay=self._switchboard.serve)
            stack.callback(lambda: run_blocking(self._pool.close()))
            if sent or self._pure:
                run_blocking(self._pool.start(self._count))
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def calls_at_once(self, name: str) -> int:
        return USER_CALLS_AT_ONCE * (self._count if name in self._parcels else 1)

    async def perform(self, bound: Bound[Step], inputs: Fields, fresh_cache: FreshCache) -> Outcome:
        if bound.name not in self._parcels:
            return await bound.step.perform(inputs)
        scope, paid = current_scope(), Paid()
        # A rubric may cut a secret into words, and we could then no longer find it to hide it.
        secrets = secrets_in_json(compact_json(inputs))

        async def attempt(peer: Peer) -> Outcome:
            scope.cache = fresh_cache()
            paid.start_over()
            async with peer.offering(partial(self._switchboard.serve, peer, paid=paid)) as key:
                outcome: Outcome = await peer.call(
                    "perform", key, bound.name, inputs, secrets, scope.timeout, scope.is_target
                )
            return outcome

        try:
            return await self._persist(attempt, _TRIES_ALONE)
        except LostError:
            raise RowError("exception", _KILLER) from None

    async def _score_batch(self, requests: list[Request]) -> list[Reply]:
        """A batch that keeps killing actors is halved, until the row to blame is found."""
        half = len(requests) // 2

        def attempt(peer: Peer) -> Awaitable[list[Reply]]:
            return peer.call("score", requests)

        try:
            return await self._persist(attempt, 1 if half else _TRIES_ALONE)
        except LostError:
            if not half:
                return [self._killer_reply(requests[0])]
        halves = [self._score_batch(requests[:half]), self._score_batch(requests[half:])]
        first, second = await gather_all(halves)
        return first + second

    def _killer_reply(self, request: Request) -> Reply:
        steps = (self._pure[name].evaluator for name in request[2])
        return [compact_json(step.failed(Failure("exception", _KILLER))) for step in steps], True

    async def _persist(self, work: Callable[[Peer], Awaitable[T]], tries_alone: int) -> T:
        """Work that loses its actor is sent again, to one that does nothing else meanwhile."""
        for attempt in range(1 + tries_alone):
            with contextlib.suppress(LostError):
                async with self._pool.actor(alone=attempt > 0) as peer:
                    return await work(peer)
        raise LostError

    async def _load(self, peer: Peer) -> None:
        await peer.call("load", self._parcels, self._pure, self._watched)

    async def _note(self, _: Peer, warning: str) -> None:
        if warning not in self.notices:
            self.notices.append(warning)


def placement(
    resources: dict[str, float], asked: int | None, rows: int, has_model: bool
) -> tuple[int, dict[str, float]]:
    """How many actors to start, and what each reserves. More than fit whole take shares."""
    cpus, gpus = int(resources.get("CPU", 0)) or 1, int(resources.get("GPU", 0)) * has_model
    count = asked or max(min(gpus or cpus, rows), 1)

    def share(units: int) -> float:
        return math.floor(10_000 / math.ceil(count / units)) / 10_000  # Ray counts no finer

    return count, {"num_cpus": share(cpus), "num_gpus": share(gpus) if gpus else 0}


def _needs_processor(step: Step) -> bool:
    if isinstance(step, HttpTarget):
        return False  # it only waits, and its server's quota is kept here
    is_users = not type(step).__module__.startswith("gradewell.")
    return step.runs_user_code or is_users or _names_local_model(step.config)


def _names_local_model(config: Any) -> bool:
    if isinstance(config, dict):
        is_local = "local" in config or str(config.get("embedding_model")).startswith("local:")
        return is_local or any(map(_names_local_model, config.values()))
    return isinstance(config, list) and any(map(_names_local_model, config))
