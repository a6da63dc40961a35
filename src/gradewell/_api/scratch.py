"""Asking judges about a stored run through the engine, with its limiter, cache and caps."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from msgspec import structs

from gradewell._api.running import showing_if
from gradewell._core.errors import GradewellError, RunStoppedError
from gradewell._core.scores import Usage
from gradewell._core.spec import Limits
from gradewell._core.values import Fields
from gradewell._data.dataset import load_dataset
from gradewell._engine.dry_run import dry_run
from gradewell._engine.job import Job
from gradewell._engine.plan import Plan, make_plan
from gradewell._engine.runner import Runner
from gradewell._evaluators.base import Evaluator
from gradewell._reports.run import StoredRun


class ScratchRuns(ExitStack):
    """Runs that serve another. No list shows them, they share the caps, and they go on exit.

    `go_on` tells the user what to do about an error.
    """

    def __init__(self, served: StoredRun, limits: Limits, go_on: str) -> None:
        super().__init__()
        self._served, self._go_on, self._cap_group = served, go_on, secrets.token_hex(8)
        own = served.spec.limits
        self._limits = structs.replace(
            limits,
            concurrency=limits.concurrency or own.concurrency,
            timeout=limits.timeout or own.timeout,
        )

    def plan(
        self, name: str, evaluator: Evaluator, rows: Sequence[Fields], *, cache: bool = True
    ) -> Plan:
        job = Job(
            data=None,
            evaluators={name: evaluator},
            limits=structs.replace(self._limits, cache=cache),
            cap_group=self._cap_group,
            scratch_for=self._served.id,
        )
        return make_plan(job, self.enter_context(load_dataset(list(rows))))

    def forecast(self, plan: Plan) -> Usage:
        return dry_run(plan, self._served.store).steps[0].usage

    def score(self, plan: Plan, *, progress: bool) -> StoredRun:
        """The run, completed or else paused at a cap."""
        store, runner = self._served.store, Runner()

        @self.callback
        def delete() -> None:
            with suppress(GradewellError):  # it then goes with the run that it serves
                store.runs.delete(store.runs.find(runner.progress.run_id or ""))

        try:
            with showing_if(progress, runner.progress):
                return StoredRun(store, runner.run(plan, store))
        except BaseException as error:
            error.__notes__ = [self._go_on]  # in place of the advice to resume
            if isinstance(error, RunStoppedError):
                error.run_id = None
            raise


def why_paused(scratch: StoredRun) -> str:
    reason = scratch.record.stop_reason or ""
    return reason.replace("With the runs that were started with it, i", "I")
