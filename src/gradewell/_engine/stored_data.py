"""Data from the store: a library's dataset, or an earlier run's rows and outputs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gradewell._core.errors import InputError, RowError, warn
from gradewell._core.scores import Failure, Outcome
from gradewell._core.spec import TARGET
from gradewell._core.values import compact_json
from gradewell._data.dataset import chosen_positions
from gradewell._data.mapping import overlay
from gradewell._engine.job import DEFAULT_MAPPING, Job
from gradewell._engine.plan import Plan
from gradewell._engine.target_check import TargetCheck
from gradewell._store import Store
from gradewell._store.results import StepResult
from gradewell._store.runs import Owner, Run
from gradewell._targets.base import StoredOutputs
from gradewell._targets.outputs import require_answer


def with_dataset(job: Job, store: Store) -> Job:
    version = store.library.find("dataset", job.dataset or "")
    rows = store.datasets.rows(version.dataset_key or 0)
    return replace(job, data=rows, dataset=version.reference, data_label=version.reference)


def with_earlier_run(job: Job, store: Store) -> Job:
    """The job with that run's rows, its target's outputs, and its default mapping."""
    run = store.runs.find(job.earlier_run or "")
    inherited = run.spec.mappings.get(DEFAULT_MAPPING, {})
    default = overlay(inherited, job.mappings.get(DEFAULT_MAPPING, {}))
    job = replace(
        job,
        data=store.datasets.rows(run.dataset_key),
        earlier_run=run.id,
        data_label=f"run {run.id}",
        bad_rows=run.spec.data.bad_rows,
        picked_by=run.spec.data.where,
        limit=job.limit or (run.spec.data.rows if run.spec.data.is_cut else None),  # for gates
    )
    if job.target or not run.spec.target:  # the same rows, for another app or for none
        return job
    if not job.evaluators:
        raise InputError(f"Name an evaluator to score the outputs of run {run.id} with.")
    if job.repeats not in (1, run.spec.repeats):
        raise InputError(f"Run {run.id} has {run.spec.repeats} outputs a row. Leave repeats out.")
    if run.status != "completed":
        warn(f"Run {run.id} is {run.status}. The rows that it has no output for will be errors.")
    return replace(
        job,
        target=StoredOutputs(run.id, job.limit, job.sample, job.where),
        repeats=run.spec.repeats,
        mappings=job.mappings | {DEFAULT_MAPPING: default},
    )


def check_outputs(plan: Plan, store: Store) -> None:
    """Check an earlier run's outputs against the mappings, before any call is made."""
    if plan.target and isinstance(plan.target.step, StoredOutputs):
        check = TargetCheck(plan)
        outcomes = (outcome for _, _, outcome in _outputs(plan.target.step, store))
        replies: list[Outcome] = []
        for outcome in (each for each in outcomes if not each.failure):
            check.learn(outcome)
            if check.is_proven:
                return
            replies = replies or [outcome]
        if replies:
            raise check.mistake(replies)


def copy_outputs(plan: Plan, store: Store, run: Run, owner: Owner) -> None:
    """Copy an earlier run's outputs to the new run, which may outlive it. Safe to do again."""
    if not plan.target or not isinstance(plan.target.step, StoredOutputs):
        return
    copies = (
        StepResult(position, repeat, TARGET, compact_json(outcome))
        for position, repeat, outcome in _outputs(plan.target.step, store)
    )
    store.results.save_all(run, owner, copies, compact_json(run.usage))


def _outputs(target: StoredOutputs, store: Store) -> Iterator[tuple[int, int, Outcome]]:
    """Each earlier output, with its position in the new run and its repeat."""
    try:
        earlier = store.runs.find(target.run_id)
    except InputError:
        return  # deleted since the new run began
    data = partial(store.datasets.rows, earlier.dataset_key)
    chosen = chosen_positions(
        earlier.spec.data.rows, data, target.where, target.limit, target.sample
    )
    rows = store.results.rows(earlier)
    for position, wanted in enumerate(chosen):
        row = next(row for row in rows if row.position == wanted)
        for repeat, outcomes in enumerate(row.outcomes):
            if TARGET in outcomes:
                yield position, repeat, _as_copied(outcomes[TARGET])


def _as_copied(outcome: Outcome) -> Outcome:
    """It keeps its time and usage, which are the app's, though the new run spends nothing on it.

    Release 0.1 stored replies that hold no answer as answers.
    """
    try:
        if not outcome.failure:
            require_answer(outcome.output or {})
    except RowError as error:
        return Outcome(failure=Failure.of(error), usage=outcome.usage)
    return outcome
