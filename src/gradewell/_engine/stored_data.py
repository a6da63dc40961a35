"""Data from the store: a library's dataset, a service's traces, or an earlier run's rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gradewell._core.errors import InputError, RowError, warn
from gradewell._core.scores import Failure, Outcome
from gradewell._core.spec import TARGET
from gradewell._core.values import compact_json
from gradewell._data.dataset import chosen_positions
from gradewell._data.mapping import overlay
from gradewell._data.readers import Source
from gradewell._engine.job import DATASET, DEFAULT_MAPPING, RUN, TRACES, Job, Stored
from gradewell._engine.plan import Plan
from gradewell._engine.target_check import TargetCheck
from gradewell._engine.traces import Selection
from gradewell._store import Store
from gradewell._store.results import StepResult
from gradewell._store.runs import Owner, Run
from gradewell._targets.base import StoredOutputs
from gradewell._targets.outputs import require_answer


def stored_rows(stored: Stored, store: Store) -> tuple[Stored, Source]:
    """The exact name of what a reference means now, and its rows."""
    kind, name = stored
    if kind == DATASET:
        version = store.library.find("dataset", name)
        return Stored(kind, version.reference), store.datasets.rows(version.dataset_key or 0)
    if kind == RUN:
        run = store.runs.find(name)
        return Stored(kind, run.id), store.datasets.rows(run.dataset_key)
    return stored, Selection.parse(name).rows(store)


def with_stored_rows(job: Job, store: Store) -> Job:
    if job.stored is None:
        return job
    exact, rows = stored_rows(job.stored, store)
    label = {DATASET: exact.name, RUN: f"run {exact.name}"}.get(exact.kind, str(exact))
    return replace(job, data=rows, data_label=label, stored=exact)


def with_stored_data(job: Job, store: Store) -> Job:
    """The job with those rows, and with all else that a run takes from their source."""
    if job.stored and job.stored.kind == TRACES and job.resume:
        run = store.runs.find(job.resume)
        then = run.spec.data
        asked = (str(job.stored), job.where, job.limit, job.sample)
        if asked == (then.label, then.where, then.limit, then.sample):  # traces come and go
            rows = store.datasets.rows(run.dataset_key)
            return replace(job, data=rows, stored=None, where=[], limit=None, sample=None)
    job = with_stored_rows(job, store)
    if job.stored and job.stored.kind == RUN:
        return _with_outputs(job, store.runs.find(job.stored.name))
    return job


def _with_outputs(job: Job, run: Run) -> Job:
    """The job with an earlier run's outputs, its default mapping, and how its rows were picked."""
    inherited = run.spec.mappings.get(DEFAULT_MAPPING, {})
    default = overlay(inherited, job.mappings.get(DEFAULT_MAPPING, {}))
    job = replace(
        job,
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
    if run.status != "completed" or run.spec.early_stop:
        state = "stopped early" if run.spec.early_stop else f"is {run.status}"
        warn(f"Run {run.id} {state}. The rows that it has no output for will be errors.")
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
