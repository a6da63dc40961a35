"""Handing a run to the queue, for a worker to carry out."""

from msgspec import structs

from gradewell.core.errors import InputError
from gradewell.engine.plan import Plan
from gradewell.store import Store
from gradewell.store.runs import Run


def enqueue(plan: Plan, store: Store) -> Run:
    """A worker builds the steps again from their definitions, as resuming does."""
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
