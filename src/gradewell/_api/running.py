"""From a job to its report: the way that every door takes."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import structs

from gradewell._api.gating import (
    check_baseline,
    check_early_stop,
    check_prices,
    pinned_baseline,
    watch_for,
)
from gradewell._core.errors import GradewellError, InputError, noting_warnings
from gradewell._core.garbage import rarer_collections
from gradewell._core.secrets import watched
from gradewell._data.dataset import Dataset, load_dataset
from gradewell._data.readers.files import paths_of
from gradewell._data.readers.reading import SkippableError
from gradewell._engine.dry_run import Forecast, dry_run
from gradewell._engine.execution import Progress
from gradewell._engine.job import DATASET, RUN, TRACES, Job, Stored
from gradewell._engine.plan import Plan, has_inputs, make_plan
from gradewell._engine.resume import with_stored_parts
from gradewell._engine.runner import Runner
from gradewell._engine.stored_data import check_outputs, with_stored_data, with_stored_rows
from gradewell._engine.traces import NO_TRACES
from gradewell._reports.checkpoint import CheckpointKeeper
from gradewell._reports.gates.conditions import check_gates, parse_gates
from gradewell._reports.render.exports import export, shows_gates
from gradewell._reports.run import StoredRun
from gradewell._store import Location, NoStoreError, Store, opened
from gradewell._targets.flow import refuse_alike


@contextmanager
def planned(jobs: Sequence[Job], location: Location | Store) -> Iterator[list[Plan]]:
    """Check jobs that differ only in their targets: all of them, before any is run."""
    first = jobs[0]
    if first.resume and len(jobs) > 1:
        raise InputError("Each target has a run of its own. Resume them one at a time.")
    with ExitStack() as stack, ExitStack() as planning:
        noted = planning.enter_context(noting_warnings(first.warnings))
        stack.enter_context(rarer_collections())
        store = None
        if first.stored or first.resume:
            store = stack.enter_context(_store_with(first.stored, location))
            jobs = [_completed(job, store) for job in jobs]
            first = jobs[0]
        stack.enter_context(watched(first.secrets))
        gates = parse_gates(first.gates, has_baseline=first.baseline is not None)
        if first.baseline:
            baseline = pinned_baseline(first.baseline, location)
            jobs = [replace(job, baseline=baseline) for job in jobs]
        dataset = stack.enter_context(_dataset_of(first))
        dataset.mask()
        plans = [_plan_of(job, dataset) for job in jobs]
        check_gates(gates, plans[0].spec, dataset.rows)
        if first.stop_early and not first.resume:
            check_early_stop(gates, plans[0].spec)
        for plan in plans:
            check_prices(gates, plan)
        if first.baseline and any(gate.subject == "regression" for gate in gates):
            check_baseline(plans[0], baseline, location)
        if store:
            check_outputs(plans[0], store)
        refuse_alike([job.target for job in jobs])
        planning.close()
        yield sharing_caps([_warned(plan, noted) for plan in plans])


def _plan_of(job: Job, dataset: Dataset) -> Plan:
    """With the warnings that are its own, and not those of the other targets."""
    with noting_warnings() as noted:
        return _warned(make_plan(job, dataset), noted)


def _warned(plan: Plan, warnings: list[str]) -> Plan:
    together = list(dict.fromkeys([*warnings, *plan.spec.warnings]))
    return replace(plan, spec=structs.replace(plan.spec, warnings=together))


def rows_of(job: Job, location: Location) -> Dataset:
    """The rows that a job would run on. Its steps are not looked at."""
    if not job.stored:
        return _dataset_of(job)
    with _store_with(job.stored, location) as store:
        return _dataset_of(with_stored_rows(job, store))


def _dataset_of(job: Job) -> Dataset:
    if job.data is None:
        raise InputError("There is no data. Give a file's path, a list of dicts or a DataFrame.")
    try:
        return load_dataset(
            job.data,
            label=job.data_label,
            where=job.where,
            limit=job.limit,
            sample=job.sample,
            skip_bad_rows=job.skip_bad_rows,
            suffices=partial(has_inputs, job),
        )
    except SkippableError as error:
        if not paths_of(job.data):
            raise
        cure = "Or count such rows as unscored, with --skip-bad-rows or skip_bad_rows=True."
        raise InputError(f"{error}\n{cure}") from None


def sharing_caps(plans: Sequence[Plan]) -> list[Plan]:
    """The runs of one command, such that a cap holds for all of them together."""
    limits = plans[0].spec.limits
    if len(plans) == 1 or not (limits.max_cost or limits.token_budget):
        return list(plans)
    group = plans[0].spec.cap_group or secrets.token_hex(8)
    return [replace(plan, spec=structs.replace(plan.spec, cap_group=group)) for plan in plans]


def _store_with(stored: Stored | None, location: Location | Store) -> AbstractContextManager[Store]:
    try:
        return opened(location, create=False)
    except NoStoreError:
        if stored and stored.kind == DATASET:
            problem = f'There is no file "{stored.name}", and no dataset of that name.'
            raise InputError(problem) from None
        if stored and stored.kind == TRACES:
            raise InputError(f"{NO_TRACES} To score a server's, add --server URL.") from None
        raise


def _completed(job: Job, store: Store) -> Job:
    job = with_stored_data(job, store)
    return with_stored_parts(job, store) if job.resume else job


@contextmanager
def run_plan(
    plan: Plan, location: Location, runner: Runner, *, progress: bool, files: Sequence[Path] = ()
) -> Iterator[StoredRun]:
    """Run a plan, and lend the run for as long as the store is open.

    If it is cut short, those of the files that CI reads are written to say so.
    """
    with Store(location) as store:
        runner.progress.run_id = None
        try:
            with showing_if(progress, runner.progress):
                run = runner.run(plan, store, CheckpointKeeper, partial(watch_for, store))
        except BaseException:
            with suppress(GradewellError):  # the store may be the very thing that failed
                for file in filter(shows_gates, files if runner.progress.run_id else ()):
                    export(StoredRun.find(store, runner.progress.run_id or ""), file)
            raise
        yield StoredRun(store, run)


def data_file(job: Job, location: Location) -> object:
    """The job's data, or the file behind the stored run that stands for it."""
    earlier = job.stored.name if job.stored and job.stored.kind == RUN else None
    if not (reference := earlier or (job.data is None and job.resume)):
        return job.data
    with opened(location, create=False) as store:
        return store.runs.data_file(reference)


def forecast_of(plan: Plan, location: Location) -> Forecast:
    """What a plan would spend. Nothing is called, and nothing is stored."""
    try:
        with Store(location, create=False) as store:
            return dry_run(plan, store)
    except NoStoreError:
        return dry_run(plan, None)


def showing_if(wanted: bool, progress: Progress) -> AbstractContextManager[None]:
    if not wanted:
        return nullcontext()
    from gradewell._api.progress import showing  # Rich is slow to import

    return showing(progress)
