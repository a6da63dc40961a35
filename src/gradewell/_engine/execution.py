"""Feeding a run's rows through the pipeline, bounded in number and in bytes."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from gradewell._core.batching import Window
from gradewell._core.errors import RunStoppedError, describe_error
from gradewell._core.loops import is_cancelling
from gradewell._core.scores import Outcome, Usage
from gradewell._core.spec import TARGET
from gradewell._core.values import json_size
from gradewell._engine.executor import Executor
from gradewell._engine.journal import Journal
from gradewell._engine.pipeline import Pipeline, StoppingError
from gradewell._engine.plan import Plan
from gradewell._engine.settling import Settling
from gradewell._models.limits.budget import Budget
from gradewell._models.limits.limiter import MAX_IN_FLIGHT
from gradewell._store import Store
from gradewell._store.results import StoredRow
from gradewell._store.runs import Owner, Run
from gradewell._targets.base import StoredOutputs


@dataclass
class Progress:
    """Counters that a door may read at any time, from any thread."""

    run_id: str | None = None
    total: int = 0
    done: int = 0
    found_done: int = 0  # of those, the rows that an earlier attempt did
    failed: int = 0  # rows on which some step failed

    def begin(self, run_id: str, total: int) -> None:
        self.done = self.found_done = self.failed = 0
        self.run_id, self.total = run_id, total


class Watch(Protocol):
    """What lets a run stop before its last row."""

    gates: int

    def rounds(self) -> Iterator[Sequence[int]]:
        """The positions of all rows in the order to take them, a few at a time."""

    def is_settled_by(self, rows: Iterable[StoredRow]) -> bool:
        """Take the next round's finished rows, and say whether the run may stop."""


def _budget(plan: Plan, store: Store, run: Run) -> Budget | None:
    """Runs that share their caps take turns, so the others spend nothing meanwhile."""
    limits = plan.spec.limits
    if not (limits.max_cost or limits.token_budget):
        return None
    own, others = Usage.total(run.usage.values()), store.runs.spent_by_group(run)
    return Budget(limits.max_cost, limits.token_budget, own, others)


class Execution:
    """One attempt at a run. It lives on the engine's loop."""

    def __init__(
        self,
        plan: Plan,
        executor: Executor,
        store: Store,
        run: Run,
        owner: Owner,
        progress: Progress,
        watch: Watch | None = None,
        warnings: Sequence[str] = (),
    ) -> None:
        self._watch = watch
        self._plan = plan
        self._calls_target = bool(plan.target) and not isinstance(plan.job.target, StoredOutputs)
        self._store = store
        self._run = run
        self._progress = progress
        self._executor = executor
        self._steps = {bound.name for bound in plan.steps}
        self._retry_errors, self._is_finding = plan.job.retry_errors, plan.job.is_finding
        self.settling = Settling(store, run)
        self.journal = Journal(store, run, owner, self.abort, warnings)
        all_pure = self._steps == executor.pure_names
        calls = plan.spec.limits.concurrency or max(
            MAX_IN_FLIGHT, *map(executor.calls_at_once, self._steps)
        )
        # More rows than calls, so that no call waits while a row is looked up or stored. That
        # takes longer the more calls there are, since the batches are larger.
        spare = calls // 2 if calls >= MAX_IN_FLIGHT else calls // 8
        window = 2 * executor.pure_capacity if all_pure else calls + spare
        self._window = Window(window)
        budget = _budget(plan, store, run)
        self._pipeline = Pipeline(plan, run.id, executor, self.journal, budget, window)
        self._rows_in_flight: set[asyncio.Task[None]] = set()
        self._halt = self._pipeline.halt

    @property
    def notices(self) -> list[str]:
        return self._executor.notices

    async def run(self) -> None:
        """Return when every row is stored. On an error, work in flight is finished first."""
        try:
            await self.journal.open()
            if self._plan.target and (self._plan.job.resume or not self._calls_target):
                await self._recall_replies()
            await (self._feed_until_settled(self._watch) if self._watch else self._feed())
            if self._rows_in_flight:
                await asyncio.wait(self._rows_in_flight)
            if self._pipeline.target_check.is_mixed:
                await asyncio.to_thread(self.settling.take_back)
                await self._withdraw_mixed()
        finally:
            for task in self._rows_in_flight:
                task.cancel()
            await asyncio.gather(*self._rows_in_flight, return_exceptions=True)
            await self._executor.abandon()
            await self.journal.close()
        if self._halt.error:
            raise self._halt.error

    async def _stored(
        self, positions: Sequence[int] | None = None
    ) -> AsyncGenerator[tuple[StoredRow, int, dict[str, Outcome]]]:
        """Each repeat of each row, with the outcomes that it has so far."""
        pages = self._store.results.pages(self._run, positions)
        while (page := await asyncio.to_thread(next, pages, None)) is not None:
            for row in page:
                for repeat, stored in enumerate(row.outcomes):
                    yield row, repeat, stored

    async def _recall_replies(self) -> None:
        """What the target supplies is decided for the whole run, over all attempts at it."""
        check = self._pipeline.target_check
        async with aclosing(self._stored()) as rows:
            async for _, _, stored in rows:
                if TARGET in stored:
                    check.learn(stored[TARGET])
                if check.is_settled:
                    return

    async def _feed_until_settled(self, watch: Watch) -> None:
        """A round is looked at while the next one runs, so where it stops is not down to timing."""
        earlier: Sequence[int] = ()
        for positions in watch.rounds():
            of_earlier = set(self._rows_in_flight)
            await self._feed(positions)
            if of_earlier:
                await asyncio.wait(of_earlier)
            if self._halt.error:
                return
            rows = self._store.results.rows(self._run, earlier)
            is_settled = bool(earlier) and await asyncio.to_thread(watch.is_settled_by, rows)
            if is_settled and not self._pipeline.target_check.is_mixed:  # or scores are withdrawn
                return
            earlier = positions

    async def _feed(self, positions: Sequence[int] | None = None) -> None:
        async with aclosing(self._stored(positions)) as rows:
            async for row, repeat, stored in rows:
                done = self._still_good(stored)
                if len(done) == len(self._steps):
                    self._progress.found_done += 1
                    self._count(done, any_failed=False)
                    self.settling.mark(row.position, repeat)
                    continue
                size = (len(row.line) + (json_size(done) if done else 0)) * self._pipeline.copies
                await self._window.enter(size)
                if self._halt.error:
                    return
                is_asked_again = TARGET in stored and TARGET not in done
                is_asked_again = is_asked_again and not stored[TARGET].failure
                self.journal.expect(row.position, repeat, self._steps - stored.keys())
                task = asyncio.create_task(self._process(row, repeat, done, is_asked_again))
                self._rows_in_flight.add(task)
                task.add_done_callback(partial(self._row_ended, size))

    async def _withdraw_mixed(self) -> None:
        """Fail the rows that took an input from the data before the target was seen to give it."""
        async for row, repeat, stored in self._stored():
            if (answer := stored.get(TARGET)) and not answer.failure:
                scored = {name for name, each in stored.items() if not each.first_failure}
                evaluators = (each for each in self._plan.evaluators if each.name in scored)
                if await self._pipeline.fail_unfit(row, repeat, evaluators, answer.output or {}):
                    self._progress.failed += len(scored) == len(stored)

    def _still_good(self, stored: dict[str, Outcome]) -> dict[str, Outcome]:
        if self._retry_errors:
            failures = {step: each.reported_failure for step, each in stored.items()}
            lacks_output = any(each and each.kind == "missing_output" for each in failures.values())
            if self._is_finding and failures.get(TARGET) and self._is_finding(stored[TARGET]):
                return stored
            if self._calls_target and (lacks_output or failures.get(TARGET)):
                return {}
            return {step: each for step, each in stored.items() if not each.first_failure}
        if TARGET not in stored or stored[TARGET].failure:
            return stored
        # A retry that was cut short may have mended the target, and not yet scored its output.
        return {
            step: each
            for step, each in stored.items()
            if not (each.first_failure and each.first_failure.is_upstream)
        }

    def _count(self, done: dict[str, Outcome], any_failed: bool) -> None:
        self._progress.done += 1
        self._progress.failed += any_failed or any(each.first_failure for each in done.values())

    def _row_ended(self, size: int, task: asyncio.Task[None]) -> None:
        self._rows_in_flight.discard(task)
        self._window.leave(size)

    async def _process(
        self, row: StoredRow, repeat: int, done: dict[str, Outcome], is_asked_again: bool
    ) -> None:
        try:
            if is_asked_again:
                await self._pipeline.forget_scores(row, repeat)
            self._count(done, await self._pipeline.process(row, repeat, done))
            self.settling.mark(row.position, repeat)
        except StoppingError:
            pass
        except Exception as error:
            self._stop(error)
        except BaseException as error:
            if is_cancelling():
                raise
            # Otherwise the row would be missing from a run that calls itself complete.
            self._stop(RunStoppedError(f"A step ended with {describe_error(error)}."))

    def _stop(self, error: Exception) -> None:
        self._halt.error = self._halt.error or error

    def abort(self, error: Exception) -> None:
        """Nothing more can be stored, so nothing more may be paid for."""
        self._stop(error)
        for task in self._rows_in_flight:
            task.cancel()
