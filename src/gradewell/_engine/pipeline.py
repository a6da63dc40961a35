"""One row's way: the target, then every evaluator, each result stored as it arrives."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from gradewell._core.batching import Window
from gradewell._core.errors import RunStoppedError
from gradewell._core.loops import gather_all
from gradewell._core.scores import Failure, Outcome
from gradewell._core.secrets import hidden, masked, without_markers
from gradewell._core.spec import SIMULATOR, TARGET
from gradewell._core.step import Step
from gradewell._core.values import Fields, compact_json, digest, json_size
from gradewell._data.input_names import is_unanswerable
from gradewell._data.traces.losses import TRACE_ERROR, failure_in
from gradewell._engine.executor import Executor, FreshCache
from gradewell._engine.journal import Journal
from gradewell._engine.plan import Bound, Plan
from gradewell._engine.target_check import TargetCheck
from gradewell._engine.totals_rows import TOTALS, TotalsRows
from gradewell._evaluators.base import settle
from gradewell._models.cache import Cache, StepCache
from gradewell._models.limits.budget import Budget, BudgetReachedError
from gradewell._models.scope import DEFAULT_TIMEOUT, CallScope, Halt, call_scope, current_scope
from gradewell._store.results import StepResult, StoredRow

_NO_PASSAGE = "the question is unanswerable, so there is no passage to find"


class StoppingError(Exception):
    """The run is winding down, so this step is left for a resume."""


@dataclass(frozen=True)
class _Host:
    """The run, as one live conversation sees it."""

    ask: Callable[[Fields], Awaitable[Outcome]]
    users_scope: Callable[[], contextlib.AbstractContextManager[CallScope]]
    journal: Journal
    key: str

    async def as_user(self, write: Callable[[], Awaitable[str | None]]) -> str | None:
        with self.users_scope():
            return await write()

    async def keep(self, progress: str) -> None:
        if hidden(progress) == progress:  # no secret is stored, and no history is altered
            await self.journal.keep(self.key, progress)

    async def kept(self) -> str:
        return reply.text if (reply := await self.journal.get(self.key)) else ""


def _inputs_for(bound: Bound[Step], fields: Fields, output: Fields | None) -> Fields:
    inputs = bound.binding.inputs(fields, output)
    if bound.step.takes.all_outputs:
        inputs["outputs"] = output
    # A judge's prompt would quote or cut a secret beyond recognition.
    return masked(inputs) if bound.name != TARGET and bound.step.connections else inputs


class Pipeline:
    def __init__(
        self,
        plan: Plan,
        run_id: str,
        executor: Executor,
        journal: Journal,
        budget: Budget | None,
        rows: int,
    ) -> None:
        """`rows` is how many may be in flight."""
        # Each evaluator works on a copy of a row, but the pure ones share theirs.
        self.copies = max(1, len(plan.evaluators) - max(0, len(executor.pure_names) - 1))
        self._turns = Window(rows * self.copies)
        self._answers = Window()
        self._usual_answer = 0  # in bytes, with its copies
        self.halt = Halt()
        self.target_check = TargetCheck(plan)
        self._plan = plan
        self._totals_rows = TotalsRows(plan)
        self._of_retrieval = {
            bound.name
            for bound in plan.evaluators
            if bound.step.metrics and all(each.about != "answer" for each in bound.step.metrics)
        }
        self._run_id = run_id
        self._executor = executor
        self._journal = journal
        self._cache = Cache(journal)
        self._limits = limits = plan.spec.limits
        self._budget = budget
        self._model_slots = asyncio.Semaphore(limits.concurrency) if limits.concurrency else None
        self._user_slots = {
            bound.name: asyncio.Semaphore(limits.concurrency or executor.calls_at_once(bound.name))
            for bound in plan.steps
            if bound.step.runs_user_code
        }

    async def process(self, row: StoredRow, repeat: int, done: dict[str, Outcome]) -> bool:
        """Take a row through the steps that are not yet done. Returns whether any failed."""
        if failure := self._why_unscorable(row):
            if self._plan.target and TARGET not in done:
                await self._save(row, repeat, [(TARGET, compact_json(Outcome(failure=failure)))])
            pending = (bound.name for bound in self._plan.evaluators if bound.name not in done)
            await self._fail(row, repeat, dict.fromkeys(pending, failure))
            return True
        if not self._plan.target or TARGET in done:
            return await self._evaluate(row, repeat, done, done.get(TARGET))
        async with self._answer(self._plan.target, row, repeat) as answer:
            return await self._evaluate(row, repeat, done, answer)

    def _why_unscorable(self, row: StoredRow) -> Failure | None:
        if TRACE_ERROR in row.line and (  # which spares decoding most rows
            failure := failure_in(row.fields, is_asked_anew=bool(self._plan.target))
        ):
            return failure
        return TOTALS if row in self._totals_rows else None

    @contextlib.asynccontextmanager
    async def _answer(
        self, target: Bound[Step], row: StoredRow, repeat: int
    ) -> AsyncIterator[Outcome]:
        """The target's answer, for which there is room until it has been scored.

        Until it arrives, it is taken to be as large as the recent ones.
        """
        size = 0
        with contextlib.ExitStack() as held:
            async with self._slot(target), self.target_check.turn():
                await self._answers.enter(size)
                held.callback(lambda: self._answers.leave(size))
                size = self._answers.resize(size, self._usual_answer)  # as it is after the wait
                answer = await self._perform(target, row, repeat, None)
                size = self._answers.resize(size, json_size(answer) * self.copies)
                self._usual_answer = max(size, self._usual_answer * 9 // 10)
            yield answer

    def _slot(self, bound: Bound[Step]) -> contextlib.AbstractAsyncContextManager[None]:
        return self._user_slots.get(bound.name) or contextlib.nullcontext()

    async def _evaluate(
        self, row: StoredRow, repeat: int, done: dict[str, Outcome], answer: Outcome | None
    ) -> bool:
        pending = [bound for bound in self._plan.evaluators if bound.name not in done]
        if any(bound.name in self._of_retrieval for bound in pending) and is_unanswerable(
            row.fields
        ):
            await self._skip(row, repeat, (b for b in pending if b.name in self._of_retrieval))
            pending = [bound for bound in pending if bound.name not in self._of_retrieval]
        output, unfit = None, {}
        if answer:
            if answer.failure:
                is_apps = answer.failure.kind != "simulator"
                failure = Failure("target", str(answer.failure)) if is_apps else answer.failure
                await self._fail(row, repeat, {bound.name: failure for bound in pending})
                return True
            output = answer.output or {}
            unfit = await self.fail_unfit(row, repeat, pending, output)
            pending = [bound for bound in pending if bound.name not in unfit]
        pure = [bound.name for bound in pending if bound.name in self._executor.pure_names]
        work = [self._score(b, row, repeat, output) for b in pending if b.name not in pure]
        if pure:
            work.append(self._score_pure(pure, row, repeat, output))
        return any(await gather_all(work)) or bool(unfit)

    async def fail_unfit(
        self, row: StoredRow, repeat: int, evaluators: Iterable[Bound[Step]], output: Fields
    ) -> dict[str, Failure]:
        """Store an error for each of these that cannot score the target's output."""
        found = ((each.name, self.target_check.failure_for(each, output)) for each in evaluators)
        unfit = {name: failure for name, failure in found if failure}
        if unfit:
            await self._fail(row, repeat, unfit)
        return unfit

    async def forget_scores(self, row: StoredRow, repeat: int) -> None:
        """Before the target answers anew, so that no score outlives the reply that it was for."""
        failure = Failure("target", "its reply is being asked for again")
        await self._fail(row, repeat, {bound.name: failure for bound in self._plan.evaluators})

    async def _fail(self, row: StoredRow, repeat: int, failures: dict[str, Failure]) -> None:
        failed = (each for each in self._plan.evaluators if each.name in failures)
        if outcomes := [(b.name, compact_json(b.step.failed(failures[b.name]))) for b in failed]:
            await self._save(row, repeat, outcomes)

    async def _skip(self, row: StoredRow, repeat: int, evaluators: Iterable[Bound[Step]]) -> None:
        skips = {b.name: [each.skip(_NO_PASSAGE) for each in b.step.metrics] for b in evaluators}
        await self._save(row, repeat, [(n, compact_json(Outcome(s))) for n, s in skips.items()])

    async def _score(
        self, bound: Bound[Step], row: StoredRow, repeat: int, output: Fields | None
    ) -> bool:
        async with self._slot(bound):
            return (await self._perform(bound, row, repeat, output)).first_failure is not None

    async def _perform(
        self, bound: Bound[Step], row: StoredRow, repeat: int, output: Fields | None
    ) -> Outcome:
        """Run one step, and store what it gives."""
        is_target, host = bound.name == TARGET, None
        player = self._plan.player if is_target else None
        fields = self._plan.dataset.true_rows.get(row.position) or row.fields
        if player and player.columns.plays(fields):
            host = self._host(bound, row, repeat)
            outcome = await player.play(fields, host)
        elif player:
            outcome = await self._call(bound, row, repeat, lambda: player.single_turn(fields))
        else:
            inputs = partial(_inputs_for, bound, fields, output)
            outcome = await self._call(bound, row, repeat, inputs)
        if is_target and (mistake := self.target_check.see(outcome)):
            self.halt.error = self.halt.error or mistake
        await self._save(row, repeat, [(bound.name, compact_json(outcome))])
        if host and not outcome.failure:
            await host.keep("")  # so that one which is asked for again starts anew
        return outcome

    def _host(self, target: Bound[Step], row: StoredRow, repeat: int) -> "_Host":
        spec = self._plan.spec.target
        return _Host(
            lambda inputs: self._call(target, row, repeat, lambda: inputs),
            partial(self._scope, SIMULATOR, row, repeat),
            self._journal,
            digest([self._run_id, row.position, repeat, spec and spec.fingerprint])[:40],
        )

    @contextlib.contextmanager
    def _scope(self, name: str, row: StoredRow, repeat: int) -> Iterator[CallScope]:
        """The limits and the accounting of one call of a step."""
        if self.halt.error:
            raise StoppingError
        scope = CallScope(
            timeout=self._limits.timeout or DEFAULT_TIMEOUT,
            concurrency=self._limits.concurrency,
            slots=self._model_slots,
            turns=self._turns,
            halt=self.halt,
            budget=self._budget,
            cache=self._step_cache(name, row.position, repeat),
            is_target=name == TARGET,
        )
        call_scope.set(scope)
        try:
            yield scope
        finally:
            self._journal.account(name, scope.usage)
        if scope.stopped:
            raise scope.stopped

    async def _call(
        self, bound: Bound[Step], row: StoredRow, repeat: int, inputs: Callable[[], Fields]
    ) -> Outcome:
        fresh_cache = partial(self._step_cache, bound.name, row.position, repeat)
        with self._scope(bound.name, row, repeat) as scope:
            work = self._work(bound, inputs, fresh_cache)
            outcome = await settle(bound.step.metrics, work, bound.step.fixed_output)
        if scope.usage.calls or scope.usage.cached_calls:
            outcome.usage = scope.usage
        if bound.name == TARGET:
            outcome.output = without_markers(outcome.output)
        return outcome

    async def _work(
        self, bound: Bound[Step], read_inputs: Callable[[], Fields], fresh_cache: FreshCache
    ) -> Outcome:
        """A row whose inputs cannot be read fails as any other does."""
        inputs = read_inputs()
        if bound.name != TARGET or not bound.step.runs_user_code:
            return await self._executor.perform(bound, inputs, fresh_cache)
        budget = self._budget
        try:
            async with budget.room_for_target() if budget else contextlib.nullcontext():
                if self.halt.error:
                    raise RunStoppedError("The run has stopped.")
                outcome = await self._executor.perform(bound, inputs, fresh_cache)
                if outcome.usage:
                    current_scope().charge_reported(outcome.usage)
                if budget:
                    budget.target_reports = budget.target_reports or bool(outcome.usage)
        except BudgetReachedError as error:
            self.halt.error = self.halt.error or error
            raise
        return outcome

    def _step_cache(self, step: str, position: int, repeat: int) -> StepCache | None:
        # With the cache off, replies are still kept for this very step. One that makes several
        # calls and is cut short then does not pay for the finished ones again.
        salt = repeat if self._limits.cache else (self._run_id, position, repeat, step)
        return None if step == TARGET else self._cache.for_step(salt)

    async def _score_pure(
        self, names: list[str], row: StoredRow, repeat: int, output: Fields | None
    ) -> bool:
        outcomes, any_failed = await self._executor.score_pure((row.line, output, names))
        await self._save(row, repeat, zip(names, outcomes, strict=True))
        return any_failed

    def _save(
        self, row: StoredRow, repeat: int, outcomes: Iterable[tuple[str, str]]
    ) -> Awaitable[None]:
        return self._journal.save([StepResult(row.position, repeat, *pair) for pair in outcomes])
