"""evaluate() and its async twin."""

import asyncio
import contextvars
import inspect
import os
import sys
from collections.abc import Callable, Coroutine, Generator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from msgspec import structs

from gradewell._api.gating import verdict_on
from gradewell._api.result import EvaluationResult
from gradewell._api.running import data_file, planned, run_plan
from gradewell._core.errors import (
    InputError,
    RowsFailedError,
    did_you_mean,
    warn,
    warn_of_unknown_options,
)
from gradewell._core.loops import callers_loop, daemon_threads
from gradewell._core.spec import Limits
from gradewell._core.values import as_text, to_json_value
from gradewell._data.mapping import overlay
from gradewell._data.readers import Source
from gradewell._data.readers.files import source_of
from gradewell._engine.definition import from_library, jobs_of, read_definition
from gradewell._engine.job import Job, dataset_in, earlier_run_in, variant_name
from gradewell._engine.runner import Runner
from gradewell._evaluators.entries import BuildContext, as_evaluator, build_evaluator, parse_entry
from gradewell._reports.render.exports import export, export_paths
from gradewell._reports.run import StoredRun
from gradewell._store import Location
from gradewell._targets.catalog import as_target, variants_of

P = ParamSpec("P")
T = TypeVar("T")

_lent_runner: contextvars.ContextVar[Runner | None] = contextvars.ContextVar("runner", default=None)


def evaluate(
    *,
    data: Source | None = None,
    config: str | os.PathLike[str] | None = None,
    evaluators: Mapping[str, Any] | None = None,
    target: Any = None,
    evaluator_config: Mapping[str, Mapping[str, Any]] | None = None,
    output_path: str | os.PathLike[str] | None = None,
    evaluation_name: str | None = None,
    description: str | None = None,
    tags: Mapping[str, str] | None = None,
    fail_on_evaluator_errors: bool = False,
    store: Location = None,
    limit: int | None = None,
    sample: int | None = None,
    skip_bad_rows: bool = False,
    repeats: int = 1,
    cluster_by: str | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    cache: bool = True,
    max_cost: float | None = None,
    token_budget: int | None = None,
    executor: str | None = None,
    actors: int | None = None,
    resume: str | None = None,
    retry_errors: bool = False,
    allow_changed_target: bool = False,
    server: str | None = None,
    progress: bool | None = None,
    azure_ai_project: object = None,
    credential: object = None,
    **unknown: object,
) -> EvaluationResult | Any:  # a list of them for several targets
    """Score every row of `data` with every evaluator, store the run, and return its result.

    Args:
        data: A path, a pattern, a list of paths, an iterable of dicts, a DataFrame, or an earlier
            result or "run:ID".
        config: An eval.yaml to run. The other arguments replace, or add to, what it says. The run
            keeps its gates, which `gradewell.testing.assert_gates(result)` checks.
        evaluators: Evaluators, graders and your own callables, by the names that results get.
        target: Your application, which is called for each row: a function, a ModelTarget, an
            HttpTarget or a flow. Several give one run each, and a list of results.
        evaluator_config: `{name or "default": {"column_mapping": {input: "${data.column}"}}}`.
        output_path: A .json, .jsonl, .csv, .html, .md or JUnit .xml file to write the result to.
        fail_on_evaluator_errors: Raise at the end if any row failed. The run is stored either way.
        store: A folder or a PostgreSQL URL. The default is GRADEWELL_STORE, or else .gradewell.
        limit: Use only the first rows.
        sample: Use this many rows, drawn at random but the same each time.
        skip_bad_rows: Go on past rows that cannot be read. They count as unscored.
        repeats: How many times each row is run. Its scores are averaged before any mean.
        cluster_by: A column, such as a user or a document, whose rows are not independent.
        concurrency: The most calls in flight, to models and to each of your functions.
        timeout: The seconds that one call may take; 300 by default.
        cache: Whether a judge's reply to an identical earlier request is used again.
        max_cost, token_budget: Pause before spending more, over all targets and earlier attempts.
        executor: "ray" spreads the work over a Ray cluster. The default is "local".
        actors: How many Ray actors to use. The default is one for each CPU, or each GPU.
        resume: The id of a run to finish. Its data, target and evaluators must be what they were.
        retry_errors: With `resume`, also run the steps that failed again.
        allow_changed_target: With `resume`, keep the answers of a target that was since mended.
        server: The URL of a gradewell server to run on. The finished run is copied to `store`.
        progress: Whether to show progress. By default it is shown on a terminal.
        azure_ai_project, credential: Accepted so that existing code runs, and never contacted.

    Raises:
        InputError: The run cannot work, as with a missing column. Nothing has been spent.
        RunStoppedError: No further row could succeed, as with a wrong key.
    """
    if isinstance(unknown.get("name"), str):  # as the Azure SDK's samples have it
        evaluation_name = evaluation_name or str(unknown.pop("name"))
    warn_of_unknown_options(unknown, evaluate)
    runner = _lent_runner.get() or Runner()
    _lent_runner.set(None)  # not for an evaluate() inside one of this run's functions
    job = Job(
        data=None if data is None else source_of(data, Path()),
        earlier_run=earlier_run_in(data),
        dataset=dataset_in(data, Path()),
        evaluators={},
        mappings=_mappings(evaluator_config),
        limit=limit,
        sample=sample,
        skip_bad_rows=bool(skip_bad_rows),
        repeats=repeats,
        cluster_by=cluster_by,
        limits=Limits(concurrency, timeout, bool(cache), max_cost, token_budget, executor, actors),
        resume=None if resume is None else str(getattr(resume, "run_id", resume)),
        retry_errors=retry_errors,
        allow_changed_target=allow_changed_target,
        name=evaluation_name,
        description=description,
        tags={key: as_text(tag) for key, tag in to_json_value(_dict_of("tags", tags)).items()},
    )
    given = _dict_of("evaluators", evaluators)
    variants = [] if target is None else variants_of(target)
    outputs = [] if output_path is None else [output_path]
    if config and server:
        raise InputError(f"To run a config there, use: gradewell run {config} --server {server}")
    jobs = _defined(Path(config), job, has_target=bool(variants), store=store) if config else [job]
    source = data_file(jobs[0], store) if outputs and not server else job.data
    paths = export_paths(outputs, source, len(variants) or len(jobs))
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    if server:
        from gradewell._api.remote import runs_from

        runs = runs_from(server, job, given, target, store, runner, progress=progress)
    else:
        jobs = _jobs(jobs, given, variants, store)
        runs = _scored_runs(jobs, paths, store, runner, progress)
    results = []
    with closing(runs):
        for scored, files in zip(runs, paths, strict=True):
            if azure_ai_project:
                where = server or scored.store.label
                warn(f"azure_ai_project is not contacted. The run is tracked in {where}.")
            results.append(_conclude(scored, files, fail_on_evaluator_errors))
            results[-1]._keep_index(data, scored.spec, job.limit, job.sample)
    return results if len(results) > 1 or isinstance(target, list | tuple) else results[0]


def _defined(file: Path, given: Job, *, has_target: bool, store: Location) -> list[Job]:
    """A definition's jobs, with what was given beside it in place of their own."""
    definition = read_definition(file)
    if has_target:
        definition = structs.replace(definition, target=None)
    changes = _changed(given, Job(data=None, evaluators={}))
    if given.data is not None:
        changes |= {"dataset": given.dataset, "earlier_run": given.earlier_run}
    jobs = []
    for job in jobs_of(definition, file.parent, file, store=store):
        merged: dict[str, Any] = {
            "limits": structs.replace(job.limits, **_changed(given.limits, Limits())),
            "tags": job.tags | given.tags,
            "mappings": job.mappings
            | {k: overlay(job.mappings.get(k, {}), v) for k, v in given.mappings.items()},
        }
        jobs.append(replace(job, **changes | merged))
    return jobs


def _changed(options: Job | Limits, default: Job | Limits) -> dict[str, Any]:
    values = {name: getattr(options, name) for name in type(options).__annotations__}
    return {
        name: value
        for name, value in values.items()
        if value is not None and (name == "data" or value != getattr(default, name))
    }


def _jobs(
    jobs: list[Job],
    evaluators: dict[str, Any],
    variants: list[tuple[str | None, Any]],
    store: Location,
) -> list[Job]:
    built, mappings = {}, {}
    for name, given in evaluators.items():
        if not isinstance(given, str | os.PathLike | Mapping):
            built[name] = as_evaluator(name, given)
            continue
        written = given if isinstance(given, Mapping) else {"use": os.fspath(given)}
        try:
            entry = parse_entry(name, written)
            entry = entry if isinstance(given, os.PathLike) else from_library(entry, store)
            built[name] = build_evaluator(entry, BuildContext())
        except InputError as error:
            if written and written.keys().isdisjoint(("use", "type", "flow", "prompty")):
                error.add_note("If this dict is an evaluator's result, pass the evaluator itself.")
            raise
        if entry.mapping:
            mappings[name] = overlay(entry.mapping, jobs[0].mappings.get(name, {}))
    jobs = [
        replace(j, evaluators=j.evaluators | built, mappings=j.mappings | mappings) for j in jobs
    ]
    return [
        replace(jobs[0], target=as_target(each), name=variant_name(jobs[0].name, label))
        for label, each in variants
    ] or jobs


def _scored_runs(
    jobs: list[Job], paths: list[list[Path]], store: Location, runner: Runner, progress: bool
) -> Generator[StoredRun, None, None]:
    with planned(jobs, store) as plans:
        for plan, files in zip(plans, paths, strict=True):
            with run_plan(plan, store, runner, progress=progress, files=files) as scored:
                yield scored


def _conclude(scored: StoredRun, files: list[Path], fail_on_errors: bool) -> EvaluationResult:
    for warning in scored.warnings():
        warn(warning)
    for gate in verdict_on(scored, may_read_files=True).results:
        if not gate.passed:
            warn(str(gate))
    if fail_on_errors and scored.summary.errors:
        raise RowsFailedError("\n".join(scored.warnings()), scored.record.id)
    try:
        for file in files:
            export(scored, file)
    except InputError as error:
        error.add_note(f"The run is stored. Use: gradewell export {scored.record.id} FILE")
        raise
    return EvaluationResult._of(scored)


def _dict_of(option: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise InputError(f"{option} must be a dict by name, not a {type(value).__name__}.")
    return dict(value or {})


def _mappings(evaluator_config: object) -> dict[str, dict[str, Any]]:
    mappings = {}
    for name, given in _dict_of("evaluator_config", evaluator_config).items():
        where = f'evaluator_config["{name}"]'
        config = _dict_of(where, given)
        mapping = _dict_of(f'{where}["column_mapping"]', config.pop("column_mapping", None))
        for key in config:
            hint = did_you_mean(key, ["column_mapping"]) or ' Put mappings under "column_mapping".'
            warn(f'{where} has no option "{key}", so it is ignored.{hint}')
        mappings[name] = to_json_value(mapping)
    return mappings


def _without_blocking(
    function: Callable[P, T],
) -> Callable[P, Coroutine[Any, Any, T]]:
    async def aevaluate(*args: P.args, **kwargs: P.kwargs) -> T:
        """evaluate() for async code. Your async functions run on the loop that awaits it."""
        runner = Runner()
        loop = asyncio.get_running_loop()
        context = contextvars.copy_context()
        context.run(callers_loop.set, loop)
        context.run(_lent_runner.set, runner)
        work = loop.run_in_executor(daemon_threads, lambda: context.run(function, *args, **kwargs))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            runner.interrupt()
            await asyncio.gather(work, return_exceptions=True)  # until its results are stored
            raise

    aevaluate.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    aevaluate.__qualname__ = aevaluate.__name__
    return aevaluate


aevaluate = _without_blocking(evaluate)
