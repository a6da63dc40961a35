"""A run's life: it is created, executed, and left in the store with how it ended."""

import asyncio
import importlib.util
import threading
from collections.abc import Callable
from concurrent import futures
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import structs

from gradewell._core.errors import (
    InputError,
    RowError,
    RunStoppedError,
    missing_extra,
    noting_warnings,
    warn,
)
from gradewell._core.loops import engine_loop, in_background, run_blocking, submit
from gradewell._core.scores import Usage
from gradewell._core.secrets import keys_in, remember
from gradewell._core.spec import EarlyStop, RunStatus
from gradewell._core.user_code.calling import call_user_code
from gradewell._core.values import to_json_value
from gradewell._engine.execution import Execution, Progress, Watch
from gradewell._engine.executor import Executor, LocalExecutor
from gradewell._engine.plan import Bound, Plan
from gradewell._engine.resume import spec_to_resume
from gradewell._engine.settling import MakeFollower
from gradewell._engine.stored_data import copy_outputs
from gradewell._evaluators.base import Evaluator
from gradewell._models.limits.budget import BudgetReachedError
from gradewell._models.scope import DEFAULT_TIMEOUT
from gradewell._store import Store
from gradewell._store.database import StoreError
from gradewell._store.runs import HEARTBEAT_SECONDS, Owner, Run, born_as_scratch


class Runner:
    """Runs a plan, and blocks meanwhile. Other threads may read `progress`, or `interrupt` it."""

    def __init__(self, taken_by: Owner | None = None) -> None:
        """`taken_by` is given for a run from the queue, which is that owner's already."""
        self._taken_by = taken_by
        self.progress = Progress()
        self._interrupted = threading.Event()

    def interrupt(self) -> None:
        """Stop as Ctrl-C does."""
        self._interrupted.set()

    def pause(self, seconds: float) -> None:
        """Sleep, unless interrupted."""
        if self._interrupted.wait(seconds):
            raise asyncio.CancelledError

    def run(
        self,
        plan: Plan,
        store: Store,
        follower: MakeFollower | None = None,
        watch_for: Callable[[Run], Watch | None] = lambda _: None,
    ) -> Run:
        """The run, completed or paused. If it ends otherwise, this raises and it can be resumed."""
        remember(*keys_in([plan.job.mappings, *(bound.step.config for bound in plan.steps)]))
        # A worker ends its own lease, once it has recorded why the run failed.
        lease = nullcontext(self._taken_by) if self._taken_by else closing(Owner.new())
        with lease as owner, closing(_executor(plan)) as executor, ExitStack() as stack:
            run = _begin(plan, store, owner, is_taken=self._taken_by is not None)
            noted = stack.enter_context(noting_warnings(run.spec.warnings))
            self.progress.begin(run.id, plan.spec.size)
            watch = watch_for(run)
            execution = Execution(plan, executor, store, run, owner, self.progress, watch, noted)

            def leave(status: RunStatus, stop: EarlyStop | None = None, **changes: Any) -> None:
                spec = structs.replace(run.spec, early_stop=stop, warnings=noted)
                usage = execution.journal.usage
                store.runs.release(run, owner, status, spec=spec, usage=usage, **changes)

            def abort(error: Exception) -> None:
                engine_loop().call_soon_threadsafe(execution.abort, error)

            try:
                with beating(store, run, owner, abort):
                    copy_outputs(plan, store, run, owner)
                    follow = follower(store, run, owner) if follower else lambda _: False
                    with in_background(partial(execution.settling.tell, follow), "follower"):
                        self._execute(execution)
                    aggregating = (each for each in plan.evaluators if each.step.aggregate())
                    aggregates = {each.name: _aggregate(each, store, run) for each in aggregating}
                if watch and self.progress.done < run.spec.size:
                    stop = _early_stop(run, self.progress.done, execution.journal.usage, watch)
                    leave("completed", stop, aggregates=aggregates, stop_reason=str(stop))
                else:
                    leave("completed", aggregates=aggregates)
            except BudgetReachedError as reached:
                leave("paused", stop_reason=str(reached))
            except BaseException as error:
                if isinstance(error, RunStoppedError):
                    error.run_id = run.id
                error.add_note(f'What was stored is kept. Go on with resume="{run.id}".')
                if self._taken_by and isinstance(error, StoreError):
                    raise  # its lease lapses, and the queue has it tried again
                status: RunStatus = "failed" if isinstance(error, Exception) else "interrupted"
                if self._taken_by and status == "interrupted":
                    status = "queued"  # for another worker
                with suppress(StoreError):  # the store may be the very thing that failed
                    leave(status, stop_reason=str(error) or None)
                raise
            finally:
                for bound in plan.steps:
                    functions = filter(None, (each.function for each in bound.step.connections))
                    for step in (bound.step, *functions):
                        step.run_ended()
        run = store.runs.find(run.id)
        has_own_replies = plan.player or not run.spec.limits.cache
        if run.status == "completed" and has_own_replies and not self.progress.failed:
            store.replies.clear(run.key)  # no step is left that could use them
        return run

    def _execute(self, execution: Execution) -> None:
        async def start() -> asyncio.Task[None]:
            return asyncio.create_task(execution.run())

        task = run_blocking(start())
        ended = submit(asyncio.wait([task]))
        try:
            # Waiting in short spells keeps Ctrl-C working on every platform.
            while not futures.wait([ended], timeout=0.1).done:
                if self._interrupted.is_set():
                    raise asyncio.CancelledError
        except BaseException:
            engine_loop().call_soon_threadsafe(task.cancel)
            ended.result()  # results that have arrived are being stored
            raise
        task.result()
        for notice in execution.notices:
            warn(notice)


def _begin(plan: Plan, store: Store, owner: Owner, *, is_taken: bool) -> Run:
    job = plan.job
    if job.resume:
        run = store.runs.find(job.resume)
        if not is_taken:
            run = replace(run, spec=spec_to_resume(run, plan, store))
            return store.runs.claim(run, owner, job.limits, retry_errors=job.retry_errors)
        if store.results.reach(run):
            spec = spec_to_resume(run, plan, store)
        else:  # it starts only now, with the code as it now is
            spec = structs.replace(
                run.spec, target=plan.spec.target, evaluators=plan.spec.evaluators
            )
        return run if spec == run.spec else store.runs.respecify(run, owner, spec)
    rows = store.datasets.add(plan.dataset)
    born_as = born_as_scratch(job.scratch_for) if job.scratch_for else None
    return store.runs.create(
        plan.spec, rows, owner, job.name, job.description, job.tags, born_as, job.spent
    )


def _early_stop(run: Run, done: int, usage: dict[str, Usage], watch: Watch) -> EarlyStop:
    spec = run.spec
    saved = round(Usage.total(usage.values()).calls * (spec.size - done) / done)
    return EarlyStop(done // spec.repeats, spec.data.rows, saved, watch.gates)


def beating(
    store: Store,
    run: Run,
    owner: Owner,
    on_failure: Callable[[Exception], object] = lambda _: None,
) -> AbstractContextManager[None]:
    """Renew the lease, or the run would pass for abandoned. That fails once it is canceled."""

    def beat(ended: threading.Event) -> None:
        try:
            while not ended.wait(HEARTBEAT_SECONDS):
                store.runs.beat(run, owner)
        except Exception as error:
            on_failure(error)

    return in_background(beat, "heartbeat")


def _executor(plan: Plan) -> Executor:
    limits = plan.spec.limits
    if limits.actors and not limits.executor:
        raise InputError('actors are for Ray. Set executor to "ray" too, or leave actors out.')
    if limits.executor != "ray":
        return LocalExecutor(plan)
    if not importlib.util.find_spec("ray"):
        raise InputError(missing_extra("Running on Ray", "ray"))
    from gradewell._engine.ray.executor import RayExecutor

    return RayExecutor(plan)


def _aggregate(bound: Bound[Evaluator], store: Store, run: Run) -> dict[str, Any]:
    """What an evaluator's own `__aggregate__` makes of the rows that it scored."""
    outcomes = (each.get(bound.name) for row in store.results.rows(run) for each in row.outcomes)
    scored = [bound.step.to_aggregate(each) for each in outcomes if each and not each.first_failure]
    if not scored:
        return {}
    aggregate = bound.step.aggregate()
    try:
        metrics = run_blocking(call_user_code(lambda: aggregate(scored), DEFAULT_TIMEOUT))
    except RowError as error:
        warn(f"The __aggregate__ of {bound.name} failed, so its metrics are missing: {error}")
        return {}
    metrics = to_json_value(metrics)
    if not isinstance(metrics, dict):
        warn(f"The __aggregate__ of {bound.name} must return a dict; its result is ignored.")
        return {}
    return metrics
