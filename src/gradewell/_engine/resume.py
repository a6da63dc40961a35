"""Going on with a stored run: whether that is sound, and building its job again."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from gradewell._core.errors import InputError, warn
from gradewell._core.spec import Limits, RunSpec, StepSpec
from gradewell._data.readers import Source
from gradewell._engine.job import Job
from gradewell._evaluators.entries import as_evaluator
from gradewell._store import Store
from gradewell._store.runs import Run
from gradewell._targets.catalog import as_target

_CURE = "Undo the change to resume it, or start a new run: cached judge calls are not paid again."


def check_same(run: Run, new: RunSpec) -> None:
    """Refuse to resume with another set-up, whose results would be mixed with the old ones."""
    if difference := _difference(run.spec, new):
        raise InputError(f"Run {run.id} cannot be resumed: {difference}.\n{_CURE}")
    if run.spec.target and new.target and run.spec.target.fingerprint != new.target.fingerprint:
        # Allowed, since mending the app and retrying its errors is what resuming is for.
        warn(f"The target has changed since run {run.id} began. Its earlier outputs are kept.")


def _difference(old: RunSpec, new: RunSpec) -> str | None:
    if old.data.version != new.data.version:
        counts = f" ({old.data.rows:,} rows then, {new.data.rows:,} now)"
        return f"the data has changed{counts if old.data.rows != new.data.rows else ''}"
    before = {step.name: step for step in old.evaluators}
    after = {step.name: step for step in new.evaluators}
    if before.keys() != after.keys():
        return f"the evaluators have changed; it has {', '.join(before) or 'none'}"
    for name, step in before.items():
        if step.fingerprint != after[name].fingerprint:
            return f"the evaluator {name} has changed ({_changed_parts(step, after[name])})"
    if bool(old.target) != bool(new.target):
        return f"it has {'a' if old.target else 'no'} target, and that has changed"
    if old.repeats != new.repeats:
        return f"repeats has changed; it has {old.repeats}"
    wirings = {step.name: step.wiring for step in new.steps}
    for step in old.steps:
        if step.wiring != wirings[step.name]:
            return f"the mapping of {step.name or 'the target'} has changed"
    return None


def _changed_parts(old: StepSpec, new: StepSpec) -> str:
    if arguments := [k for k, then in old.arguments.items() if new.arguments.get(k, then) != then]:
        return f"its argument{'s' * (len(arguments) > 1)} {', '.join(arguments)}"
    keys = {**old.config, **new.config}
    return "its " + ", ".join(key for key in keys if old.config.get(key) != new.config.get(key))


def _resumed_limits(run: Run, given: Limits) -> Limits:
    """A run keeps the limits that are not given anew, so that no cap is lifted by omission."""
    return msgspec.structs.replace(run.spec.limits, **msgspec.to_builtins(given))


def continuation_of(run: Run, store: Store) -> Job:
    """The job that goes on with a run. Its rows are the stored ones, whatever its file holds."""
    rows = store.datasets.rows(run.dataset_key)
    return Job(data=rows, evaluators={}, resume=run.id, retry_errors=run.retry_errors)


def with_stored_parts(job: Job, store: Store) -> Job:
    """A job that resumes a run, with the data, limits and steps that it left to the store."""
    run = store.runs.find(job.resume or "")
    has_steps = job.evaluators or job.target
    if has_steps and job.data is not None:
        return replace(job, resume=run.id)  # a whole call, whose limits stand as they are given
    given = {"data": job.data, "limit": job.limit, "sample": job.sample}
    return replace(
        job if has_steps else _stored_job(store, run),
        **(_stored_data(store, run) if job.data is None else given),
        resume=run.id,
        limits=_resumed_limits(run, job.limits),
        retry_errors=job.retry_errors,
    )


def _stored_data(store: Store, run: Run) -> dict[str, Any]:
    """A job's data fields: the run's file if it is still there, or else the rows as stored."""
    data = run.spec.data
    if data.path and Path(data.path).is_file():
        return {"data": data.path, "limit": data.limit, "sample": data.sample}
    rows: Source = store.datasets.rows(run.dataset_key)
    return {"data": rows, "limit": None, "sample": None}


def _stored_job(store: Store, run: Run) -> Job:
    """The job that a run was started with, built from its definitions."""
    spec = run.spec
    if unnamed := [step.name or "the target" for step in spec.steps if step.definition is None]:
        raise InputError(
            f"Run {run.id} can be resumed only by the program that started it, because "
            f"{' and '.join(unnamed)} cannot be built from the store: that is so for a lambda, an "
            "object, a function of a script, and a judge with a literal key.\n"
            f'Call evaluate() again with the same arguments and resume="{run.id}".'
        )
    return Job(
        **_stored_data(store, run),
        evaluators={
            step.name: as_evaluator(step.name, step.definition) for step in spec.evaluators
        },
        target=as_target(spec.target.definition) if spec.target else None,
        mappings=spec.mappings,
        repeats=spec.repeats,
        limits=spec.limits,
        resume=run.id,
    )
