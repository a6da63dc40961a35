"""Feeding a run's rows through the pipeline, a bounded number at a time."""

import asyncio
from dataclasses import dataclass

from gradewell._core.errors import RunStoppedError, describe_error
from gradewell._core.loops import is_cancelling
from gradewell._core.scores import Outcome
from gradewell._core.spec import TARGET
from gradewell._engine.executor import Executor
from gradewell._engine.journal import Journal
from gradewell._engine.pipeline import Pipeline, StoppingError
from gradewell._engine.plan import Plan
from gradewell._models.limits.limiter import MAX_IN_FLIGHT
from gradewell._store import Store
from gradewell._store.results import StoredRow
from gradewell._store.runs import Owner, Run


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
    ) -> None:
        self._store = store
        self._run = run
        self._progress = progress
        self._executor = executor
        self._steps = {bound.name for bound in plan.steps}
        self._retry_errors = plan.job.retry_errors
        self.journal = Journal(store, run, owner, on_failure=self.abort)
        self._pipeline = Pipeline(plan, run.id, executor, self.journal)
        all_pure = self._steps == executor.pure_names
        calls = plan.spec.limits.concurrency or max(
            MAX_IN_FLIGHT, *map(executor.calls_at_once, self._steps)
        )
        # A few more rows than calls, so that no call waits while a row is looked up or stored.
        window = 2 * executor.pure_capacity if all_pure else calls + calls // 8
        self._window = asyncio.Semaphore(window)
        self._rows_in_flight: set[asyncio.Task[None]] = set()
        self._halt = self._pipeline.halt

    @property
    def notices(self) -> list[str]:
        return list(filter(None, [self._pipeline.target_check.notice, *self._executor.notices]))

    async def run(self) -> None:
        """Return when every row is stored. On an error, work in flight is finished first."""
        try:
            await self._feed()
            if self._rows_in_flight:
                await asyncio.wait(self._rows_in_flight)
        finally:
            for task in self._rows_in_flight:
                task.cancel()
            await asyncio.gather(*self._rows_in_flight, return_exceptions=True)
            await self._executor.abandon()
            await self.journal.close()
        if self._halt.error:
            raise self._halt.error

    async def _feed(self) -> None:
        start = 0
        while page := await asyncio.to_thread(self._store.results.page, self._run, start):
            start += len(page)
            for row in page:
                for repeat, stored in enumerate(row.outcomes):
                    done = self._still_good(stored)
                    if len(done) == len(self._steps):
                        self._progress.found_done += 1
                        self._count(done, any_failed=False)
                        continue
                    await self._window.acquire()
                    if self._halt.error:
                        return
                    task = asyncio.create_task(self._process(row, repeat, done))
                    self._rows_in_flight.add(task)
                    task.add_done_callback(self._row_ended)

    def _still_good(self, stored: dict[str, Outcome]) -> dict[str, Outcome]:
        if self._retry_errors:
            return {step: each for step, each in stored.items() if not each.first_failure}
        if TARGET not in stored or stored[TARGET].failure:
            return stored
        # A retry that was cut short may have mended the target, and not yet scored its output.
        return {
            step: each
            for step, each in stored.items()
            if not (each.first_failure and each.first_failure.kind == "target")
        }

    def _count(self, done: dict[str, Outcome], any_failed: bool) -> None:
        self._progress.done += 1
        self._progress.failed += any_failed or any(each.first_failure for each in done.values())

    def _row_ended(self, task: asyncio.Task[None]) -> None:
        self._rows_in_flight.discard(task)
        self._window.release()

    async def _process(self, row: StoredRow, repeat: int, done: dict[str, Outcome]) -> None:
        try:
            self._count(done, await self._pipeline.process(row, repeat, done))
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
