"""One row's way: the target, then every evaluator, each result stored as it arrives."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence

import msgspec

from gradewell.core.loops import gather_all
from gradewell.core.scores import Failure, Metric, Outcome
from gradewell.core.spec import TARGET
from gradewell.core.step import Step
from gradewell.core.values import Fields
from gradewell.engine.plan import Bound, Plan
from gradewell.engine.pure import PureScorer
from gradewell.engine.target_check import TargetCheck
from gradewell.evaluators.base import Evaluator, failed, settle
from gradewell.models.scope import DEFAULT_TIMEOUT, CallScope, call_scope
from gradewell.store.results import StepResult, StoredRow
from gradewell.targets.base import Target

_USER_CALLS_AT_ONCE = 10  # for each function, unless the run sets its concurrency

Save = Callable[[list[StepResult]], Awaitable[object]]


class StoppingError(Exception):
    """The run is winding down, so this step is left for a resume."""


class Pipeline:
    def __init__(self, plan: Plan, pure: PureScorer, save: Save) -> None:
        self.stopping = False
        self.target_check = TargetCheck(plan)
        self._plan = plan
        self._pure = pure
        self._save = save
        limits = plan.spec.limits
        self._timeout = limits.timeout or DEFAULT_TIMEOUT
        self._model_slots = asyncio.Semaphore(limits.concurrency) if limits.concurrency else None
        self._user_slots = {
            bound.name: asyncio.Semaphore(limits.concurrency or _USER_CALLS_AT_ONCE)
            for bound in (plan.target, *plan.evaluators)
            if bound and bound.step.runs_user_code
        }

    async def process(self, row: StoredRow, repeat: int, done: dict[str, Outcome]) -> bool:
        """Take a row through the steps that are not yet done. Returns whether any failed."""
        pending = [bound for bound in self._plan.evaluators if bound.name not in done]
        output = None
        if target := self._plan.target:
            answer = done.get(TARGET) or await self._ask(target, row, repeat)
            if answer.failure:
                await self._fail(pending, Failure("target", str(answer.failure)), row, repeat)
                return True
            output = answer.output or {}
            self.target_check.see(output)
        pure = [bound.name for bound in pending if bound.name in self._pure.names]
        work = [self._score(b, row, repeat, output) for b in pending if b.name not in pure]
        if pure:
            work.append(self._score_pure(pure, row, repeat, output))
        return any(await gather_all(work))

    async def _ask(self, target: Bound[Target], row: StoredRow, repeat: int) -> Outcome:
        async def answer() -> Outcome:
            started = time.perf_counter()
            output = await target.step.answer(target.binding.inputs(row.fields, None))
            return Outcome(output=output, seconds=time.perf_counter() - started)

        return await self._run(target, (), answer, row, repeat)

    async def _score(
        self, bound: Bound[Evaluator], row: StoredRow, repeat: int, output: Fields | None
    ) -> bool:
        def score() -> Awaitable[Outcome]:
            return bound.step.score(bound.binding.inputs(row.fields, output))

        outcome = await self._run(bound, bound.step.metrics, score, row, repeat)
        return outcome.first_failure is not None

    async def _run(
        self,
        bound: Bound[Step],
        metrics: Sequence[Metric],
        start: Callable[[], Awaitable[Outcome]],
        row: StoredRow,
        repeat: int,
    ) -> Outcome:
        """Run one step with its turn, its scope and its accounting, and store what it gives."""
        async with self._user_slots.get(bound.name) or contextlib.nullcontext():
            if self.stopping:
                raise StoppingError
            scope = CallScope(self._timeout, self._model_slots, repeat)
            call_scope.set(scope)
            outcome = await settle(metrics, start())
            if scope.usage.calls or scope.usage.cached_calls:
                outcome.usage = scope.usage
            await self._save([StepResult(row.position, repeat, bound.name, _json(outcome))])
        return outcome

    async def _score_pure(
        self, names: list[str], row: StoredRow, repeat: int, output: Fields | None
    ) -> bool:
        outcomes, any_failed = await self._pure.score((row.line, output, names))
        pairs = zip(names, outcomes, strict=True)
        await self._save([StepResult(row.position, repeat, *pair) for pair in pairs])
        return any_failed

    async def _fail(
        self, evaluators: list[Bound[Evaluator]], failure: Failure, row: StoredRow, repeat: int
    ) -> None:
        outcomes = {bound.name: _json(failed(bound.step.metrics, failure)) for bound in evaluators}
        if outcomes:
            await self._save([StepResult(row.position, repeat, *pair) for pair in outcomes.items()])


def _json(outcome: Outcome) -> str:
    return msgspec.json.encode(outcome).decode()
