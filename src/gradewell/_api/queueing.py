"""Handing a run to the queue, for a worker to carry out."""

from dataclasses import replace

from msgspec import structs

from gradewell._api.running import planned
from gradewell._core.errors import InputError
from gradewell._core.spec import Limits
from gradewell._engine.job import Job
from gradewell._engine.plan import Plan
from gradewell._engine.resume import check_same, with_stored_parts
from gradewell._store import Store
from gradewell._store.runs import Run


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
    return store.runs.create(
        spec, rows, None, name=job.name, description=job.description, tags=job.tags
    )


def continuation_of(run: Run, store: Store) -> Job:
    """The job that goes on with a run. Its rows are the stored ones, whatever its file holds."""
    rows = store.datasets.rows(run.dataset_key)
    return Job(data=rows, evaluators={}, resume=run.id, retry_errors=run.retry_errors)


def enqueue_rest(run: Run, store: Store, limits: Limits, *, retry_errors: bool) -> Run:
    """Queue the rest of a run, checked here: a worker's refusal would mark it as failed."""
    with planned([replace(continuation_of(run, store), limits=limits)], store) as (plan,):
        check_same(run, plan.spec)
    retry_errors |= run.retry_errors
    return store.runs.requeue(run, plan.spec.limits, retry_errors=retry_errors)


def enqueue_again(run: Run, store: Store) -> Run:
    """A new run of the same definition on the same rows, with its code as it is now."""
    old = run.spec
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
        spec = structs.replace(old, target=plan.spec.target, evaluators=plan.spec.evaluators)
        return enqueue(replace(plan, spec=spec), store)
