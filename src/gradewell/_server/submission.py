"""From a caller's request to queued runs: the one way in for every API and page."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from msgspec import structs

from gradewell._api.running import planned
from gradewell._core.errors import InputError
from gradewell._core.spec import Limits
from gradewell._data.readers import Source
from gradewell._engine.definition import Definition
from gradewell._engine.job import DATASET_PREFIX, earlier_run_in
from gradewell._engine.plan import Plan
from gradewell._engine.resume import continuation_of, spec_to_resume, with_stored_parts
from gradewell._evaluators.entries import parse_entry
from gradewell._server.context import Context
from gradewell._store import Store
from gradewell._store.runs import Run


def submit(context: Context, asked: Definition, rows: Source | None) -> list[Run]:
    """Check it all, then queue a run for each target. It blocks, so call it off the loop.

    `asked.data` is what to call the rows. With no rows, it names a dataset or a run in the store.
    """
    with checked(context, asked, rows) as plans:
        return [enqueue(plan, context.store) for plan in plans]


def checked(
    context: Context, asked: Definition, rows: Source | None
) -> AbstractContextManager[list[Plan]]:
    """The plans that `submit` would queue."""
    if not isinstance(asked.data, str):
        raise InputError("A request cannot name files of the server's. Send the rows themselves.")
    data: dict[str, Any] = {"data": rows, "data_label": asked.data[:200]}
    if rows is None and (earlier := earlier_run_in(asked.data)):
        data = {"earlier_run": earlier}
    elif rows is None:
        data = {"dataset": asked.data.removeprefix(DATASET_PREFIX)}
    jobs = [replace(job, **data) for job in context.policy.jobs(asked, context.store)]
    return planned(jobs, context.store)


def enqueue(plan: Plan, store: Store) -> Run:
    """Queue a plan. A worker builds its steps again from their definitions, as resuming does."""
    if unnamed := [step.name or "the target" for step in plan.spec.steps if not step.definition]:
        raise InputError(
            f"{' and '.join(unnamed)} cannot be queued, since that would store a secret. "
            "Give keys by the names of their variables, as api_key_env does."
        )
    job = plan.job
    # The rows as they are now: the worker may be elsewhere, and the file may change meanwhile.
    spec = structs.replace(plan.spec, data=structs.replace(plan.spec.data, path=None))
    rows = store.datasets.add(plan.dataset)
    return store.runs.create(spec, rows, None, job.name, job.description, job.tags)


def can_be_rebuilt(run: Run) -> bool:
    """Whether a run has its definitions. A pushed run is stored without, so none is built."""
    return bool(run.spec.steps) and all(step.definition is not None for step in run.spec.steps)


def resume(context: Context, run: Run, caps: Limits, *, retry_errors: bool = False) -> Run:
    """Queue the rest of a run. It keeps the caps that are not given anew."""
    _admit(context, run)
    if run.is_active:
        raise InputError(f"Run {run.id} is already {run.status}.")
    if run.status == "completed" and not retry_errors:
        raise InputError(f"Run {run.id} is completed, so there is nothing to resume.")
    store = context.store
    with planned([replace(continuation_of(run, store), limits=caps)], store) as (plan,):
        spec_to_resume(run, plan, store)  # here, since a worker's refusal would fail the run
    return store.runs.requeue(run, plan.spec.limits, retry_errors=retry_errors or run.retry_errors)


def run_again(context: Context, run: Run) -> Run:
    """A new run of the same definition on the same rows, with its code as it is now."""
    _admit(context, run)
    old, store = run.spec, context.store
    job = replace(
        with_stored_parts(continuation_of(run, store), store),
        resume=None,
        retry_errors=False,
        cluster_by=old.cluster_by,
        name=run.name,
        description=run.description,
        tags=run.tags,
    )
    with planned([job], store) as (plan,):
        spec = structs.replace(
            old,
            target=plan.spec.target,
            evaluators=plan.spec.evaluators,
            cap_group=None,
            has_mixed_targets=False,
        )
        return enqueue(replace(plan, spec=spec), store)


def _admit(context: Context, run: Run) -> None:
    if not can_be_rebuilt(run):
        raise InputError(
            f"This server cannot carry out run {run.id}: it was pushed here, or uses code or a key "
            "that only the program which started it has. Call evaluate() there again, with "
            f'resume="{run.id}" to go on with it.'
        )
    for step in run.spec.evaluators:  # it may date from a time when callers could send code
        if parse_entry(step.name, step.definition or {}).kind == "grader":
            context.policy.check_grader(step.definition)
