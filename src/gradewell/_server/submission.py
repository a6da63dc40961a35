"""From a caller's request to queued runs: the one way in for every API and page.

Building a step imports its code, so a request that names any is checked in a child process.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from msgspec import json, structs

from gradewell._api.running import planned
from gradewell._api.worker import user_code_in
from gradewell._core.errors import InputError
from gradewell._core.spec import Limits
from gradewell._data.readers import Source
from gradewell._data.where import Where
from gradewell._engine.definition import Definition
from gradewell._engine.job import DATASET, Job, Stored, stored_in
from gradewell._engine.plan import Plan
from gradewell._engine.resume import continuation_of, spec_to_resume, with_stored_parts
from gradewell._evaluators.entries import parse_entry
from gradewell._server.children import Task
from gradewell._server.context import Context
from gradewell._server.uploads import saved_copy
from gradewell._store import Store
from gradewell._store.runs import Run

T = TypeVar("T")

_SECONDS_TO_LOAD = 60
_SECONDS_TO_CHECK = 3600  # which may mean to read 512 MB of rows


def submit(
    context: Context, asked: Definition, rows: Source | None, picked_by: Sequence[str] = ()
) -> list[Run]:
    """Check it all, then queue a run for each target. It blocks, so call it off the loop.

    `asked.data` is what to call the rows. With no rows, it names data in the store.
    The conditions in `picked_by` are only recorded, since the rows sent may all lack their columns.
    """
    Where.parse([*picked_by, *asked.conditions])
    return with_plans(context, asked, rows, partial(_enqueue_all, picked_by))


def with_jobs(context: Context, asked: Definition, use: Callable[[list[Job]], T]) -> T:
    """What `use` makes of a definition's jobs. It and its result must be fit to pickle."""
    return _isolated(context, context.policy.code_in(asked), partial(_using_jobs, asked, use))


def with_plans(
    context: Context, asked: Definition, rows: Source | None, use: Callable[[list[Plan], Store], T]
) -> T:
    """What `use` makes of the plans that `submit` would queue. Both must be fit to pickle."""
    code = context.policy.code_in(asked)
    if code and isinstance(rows, Iterator):  # which cannot be sent to a child
        with saved_copy((json.encode(row) + b"\n" for row in rows), "rows.jsonl") as file:
            return with_plans(context, asked, file, use)
    return _isolated(
        context, code, partial(_using_plans, asked, rows, use), partial(_using_jobs, asked, len)
    )


def _isolated(
    context: Context,
    code: Sequence[str],
    work: Callable[[Context], T],
    load: Callable[[Context], object] | None = None,
) -> T:
    """Do work that builds steps, in a child process if they have any `code`.

    Work on many rows may take long. `load` then imports the code first, under the shorter limit.
    """
    if not code:
        return work(context)
    tasks = [Task(context.bound(load or work), _SECONDS_TO_LOAD)]
    tasks += [Task(context.bound(work), _SECONDS_TO_CHECK)] if load else []
    result: T = context.children.do(f"Loading {' and '.join(code)}", *tasks)
    return result


def _using_jobs(asked: Definition, use: Callable[[list[Job]], T], context: Context) -> T:
    return use(context.policy.jobs(asked, context.store))


def _using_plans(
    asked: Definition, rows: Source | None, use: Callable[[list[Plan], Store], T], context: Context
) -> T:
    if not isinstance(asked.data, str):
        raise InputError("A request cannot name files of the server's. Send the rows themselves.")
    data: dict[str, Any] = {"data": rows, "data_label": asked.data[:200]}
    if rows is None:
        data = {"stored": stored_in(asked.data) or Stored(DATASET, asked.data)}
    jobs = [replace(job, **data) for job in context.policy.jobs(asked, context.store)]
    with planned(jobs, context.store) as plans:
        return use(plans, context.store)


def _enqueue_all(picked_by: Sequence[str], plans: list[Plan], store: Store) -> list[Run]:
    def noted(plan: Plan) -> Plan:
        data = structs.replace(plan.spec.data, where=[*picked_by, *plan.spec.data.where])
        return replace(plan, spec=structs.replace(plan.spec, data=data))

    return [enqueue(noted(plan), store) for plan in plans]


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
    if run.status == "completed" and not (retry_errors or run.spec.early_stop):
        raise InputError(f"Run {run.id} is completed, so there is nothing to resume.")
    limits = _isolated(
        context, user_code_in(run.spec), partial(_check_resume, run, caps), partial(_load, run)
    )
    return context.store.runs.requeue(run, limits, retry_errors=retry_errors or run.retry_errors)


def _load(run: Run, context: Context) -> None:
    with_stored_parts(continuation_of(run, context.store), context.store)


def _check_resume(run: Run, caps: Limits, context: Context) -> Limits:
    store = context.store
    with planned([replace(continuation_of(run, store), limits=caps)], store) as (plan,):
        spec_to_resume(run, plan, store)  # here, since a worker's refusal would fail the run
    return plan.spec.limits


def run_again(context: Context, run: Run) -> Run:
    """A new run of the same definition on the same rows, with its code as it is now."""
    _admit(context, run)
    return _isolated(
        context, user_code_in(run.spec), partial(_enqueue_again, run), partial(_load, run)
    )


def _enqueue_again(run: Run, context: Context) -> Run:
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
            early_stop=None,
            warnings=plan.spec.warnings,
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
