"""Going on with a stored run: whether that is sound, and building its job again."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from gradewell._core.errors import InputError
from gradewell._core.spec import TARGET, TURN_RULE, VERSION, Limits, RunSpec, StepSpec
from gradewell._data.readers import Source
from gradewell._engine.job import Job
from gradewell._engine.plan import Plan
from gradewell._evaluators.entries import as_evaluator
from gradewell._models.connection import resolve_connection
from gradewell._store import Store
from gradewell._store.runs import Run
from gradewell._targets.catalog import as_target

_CURE = "Undo the change to resume it, or start a new run: cached judge calls are not paid again."
_TARGET_CURE = (
    "Its new answers would be mixed with the old ones. Undo the change, or start a new run. If you "
    "only mended a crash, resume with --allow-changed-target, or allow_changed_target=True."
)


def spec_to_resume(run: Run, plan: Plan, store: Store) -> RunSpec:
    """The run's spec from now on. A set-up whose results would be mixed with others is refused."""
    new = plan.spec
    now = {step.name: step for step in new.evaluators}
    steps = [_by_present_rules(run, s, now.get(s.name, s), store) for s in run.spec.evaluators]
    old = structs.replace(run.spec, evaluators=steps)
    if name := _fed_otherwise(old, new):
        raise InputError(
            f"Run {run.id} cannot be resumed: this version of gradewell gives {name} other inputs "
            "than the version that started it, so old and new results would be mixed.\n"
            "Finish it with that version, or start anew: cached judge calls are not paid again."
        )
    if difference := _difference(old, new):
        raise InputError(f"Run {run.id} cannot be resumed: {difference}.\n{_CURE}")
    spec = structs.replace(old, cap_group=new.cap_group)
    if spec.early_stop or run.rows_done == spec.size:  # for the rest, or to retry its errors
        spec = structs.replace(spec, stop_early=False, early_stop=None)
    change = old.target and new.target and _change_in("the target", old.target, new.target)
    if not change:
        return spec
    is_mixed = _has_answers(run, store)
    if is_mixed and not plan.job.allow_changed_target:
        raise InputError(f"Run {run.id} cannot be resumed: {change}.\n{_TARGET_CURE}")
    return structs.replace(spec, target=new.target, has_mixed_targets=is_mixed)


def _by_present_rules(run: Run, old: StepSpec, new: StepSpec, store: Store) -> StepSpec:
    """An evaluator may take on a corrected metric or rule, unless it has scored by the old one."""
    changes = old.differences(new, has_turns=True)
    if not changes or not {VERSION, TURN_RULE}.issuperset(changes):
        return old
    outcomes = (each.get(old.name) for row in store.results.rows(run) for each in row.outcomes)
    scores = (s for each in outcomes if each for s in each.scores if s.value is not None)
    if any(VERSION in changes or len(score.turns or ()) > 1 for score in scores):
        raise InputError(
            f"Run {run.id} cannot be resumed: the {' and the '.join(changes)} of {old.name} has "
            "changed, and new scores would be mixed with those that it has.\n"
            "Start a new run: cached judge calls are not paid again."
        )
    return structs.replace(new, wiring=old.wiring)


def _has_answers(run: Run, store: Store) -> bool:
    """Whether the target gave any reply that was scored, or yet may be."""
    for outcomes in (each for row in store.results.rows(run) for each in row.outcomes):
        if (reply := outcomes.pop(TARGET, None)) and not reply.reported_failure:
            failures = [each.first_failure for each in outcomes.values()]
            if not failures or not all(f and f.kind == "missing_output" for f in failures):
                return True
    return False


def _fed_otherwise(old: RunSpec, new: RunSpec) -> str | None:
    """A step whose inputs come from elsewhere, though the user has changed nothing."""
    then, now = ({step.name: step.fingerprint for step in spec.steps} for spec in (old, new))
    if (then, old.data.version, old.mappings) != (now, new.data.version, new.mappings):
        return None
    wirings = {step.name: step.wiring for step in old.steps}
    names = (step.name or "the target" for step in new.steps if step.wiring != wirings[step.name])
    return next(names, None)


def _difference(old: RunSpec, new: RunSpec) -> str | None:
    if old.data.version != new.data.version:
        counts = f" ({old.data.rows:,} rows then, {new.data.rows:,} now)"
        return f"the data has changed{counts if old.data.rows != new.data.rows else ''}"
    before = {step.name: step for step in old.evaluators}
    after = {step.name: step for step in new.evaluators}
    if before.keys() != after.keys():
        return f"the evaluators have changed; it has {', '.join(before) or 'none'}"
    if bool(old.target) != bool(new.target):
        return f"it has {'a' if old.target else 'no'} target, and that has changed"
    if (old.simulator and old.simulator.fingerprint) != (
        new.simulator and new.simulator.fingerprint
    ):
        return "the simulated user, or its max_turns, has changed"
    if old.repeats != new.repeats:
        return f"repeats has changed; it has {old.repeats}"
    changes = (_change_in(f"the evaluator {name}", before[name], after[name]) for name in before)
    return next(filter(None, changes), None)


def _change_in(label: str, old: StepSpec, new: StepSpec) -> str | None:
    if old.fingerprint != new.fingerprint:
        return f"{label} has changed ({_changed_parts(old, new)})"
    return f"the mapping of {old.name or label} has changed" if old.wiring != new.wiring else None


def _changed_parts(old: StepSpec, new: StepSpec) -> str:
    if arguments := [k for k, then in old.arguments.items() if new.arguments.get(k, then) != then]:
        return f"its argument{'s' * (len(arguments) > 1)} {', '.join(arguments)}"
    keys = {**old.config, **new.config}
    return "its " + ", ".join(key for key in keys if old.config.get(key) != new.config.get(key))


def _resumed_limits(run: Run, given: Limits) -> Limits:
    """A run keeps the limits that are not given anew, so that no cap is lifted by omission."""
    return structs.replace(run.spec.limits, **msgspec.to_builtins(given))


def continuation_of(run: Run, store: Store) -> Job:
    """The job that goes on with a run. Its rows are the stored ones, whatever its file holds."""
    rows = store.datasets.rows(run.dataset_key)
    return Job(data=rows, evaluators={}, resume=run.id, retry_errors=run.retry_errors)


def with_stored_parts(job: Job, store: Store) -> Job:
    """A job that resumes a run, with the data, limits and steps that it left to the store."""
    run = store.runs.find(job.resume or "")
    job = replace(job, resume=run.id, cap_group=run.spec.cap_group)
    has_steps = job.evaluators or job.target
    if has_steps and job.data is not None:
        return job  # a whole call, whose limits stand as they are given
    given = {"data": job.data, "limit": job.limit, "sample": job.sample}
    given |= {"where": job.where, "skip_bad_rows": job.skip_bad_rows}
    return replace(
        job if has_steps else _stored_job(store, run),
        **(_stored_data(store, run) if job.data is None else given),
        resume=run.id,
        limits=_resumed_limits(run, job.limits),
        retry_errors=job.retry_errors,
        allow_changed_target=job.allow_changed_target,
        cap_group=job.cap_group,
    )


def _stored_data(store: Store, run: Run) -> dict[str, Any]:
    """A job's data fields: the run's file if it is still there, or else the rows as stored."""
    data = run.spec.data
    if data.path and Path(data.path).is_file():
        cut = {"where": data.where, "limit": data.limit, "sample": data.sample}
        return {"data": data.path, "skip_bad_rows": data.bad_rows > 0, **cut}
    rows: Source = store.datasets.rows(run.dataset_key)
    return {"data": rows, "where": [], "limit": None, "sample": None}


def _stored_job(store: Store, run: Run) -> Job:
    """The job that a run was started with, built from its definitions."""
    spec = run.spec
    steps = [*spec.steps, spec.simulator] if spec.simulator else spec.steps
    if unnamed := [step.name or "the target" for step in steps if step.definition is None]:
        raise InputError(
            f"Run {run.id} can be resumed only by the program that started it, because "
            f"{' and '.join(unnamed)} cannot be built from the store: that is so for a lambda, an "
            "object, a function of a script, and a judge with a literal key.\n"
            f'Call evaluate() again with the same arguments and resume="{run.id}".'
        )
    user = (spec.simulator and spec.simulator.definition) or {}
    return Job(
        **_stored_data(store, run),
        evaluators={
            step.name: as_evaluator(step.name, step.definition) for step in spec.evaluators
        },
        target=as_target(spec.target.definition) if spec.target else None,
        simulate=resolve_connection(user["model"]) if user else False,
        max_turns=user.get("max_turns"),
        mappings=spec.mappings,
        repeats=spec.repeats,
        limits=spec.limits,
        resume=run.id,
    )
