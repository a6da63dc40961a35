"""evaluate() and its async twin."""

import asyncio
import contextvars
import inspect
import os
import sys
from collections.abc import Callable, Coroutine, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from msgspec import structs

from gradewell._api.gating import gate_run, keep_verdict, pinned_baseline, verdict_on
from gradewell._api.result import EvaluationResult
from gradewell._api.running import data_file, planned, rows_of, run_plan
from gradewell._core.errors import (
    InputError,
    RowsFailedError,
    did_you_mean,
    warn,
    warn_of_unknown_options,
)
from gradewell._core.loops import callers_loop, daemon_threads
from gradewell._core.values import to_json_value
from gradewell._data.dataset import Dataset
from gradewell._data.mapping import overlay
from gradewell._data.readers import Source
from gradewell._engine.definition import Definition, from_library, jobs_of, read_definition
from gradewell._engine.job import (
    Job,
    baseline_from,
    python_mapping,
    source_in,
    stored_in,
    variant_name,
)
from gradewell._engine.runner import Runner
from gradewell._evaluators.entries import BuildContext, as_evaluator, build_evaluator, parse_entry
from gradewell._models.connection import ModelConfig
from gradewell._reports.gates.conditions import GateResult, parse_gates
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
    simulate: bool | ModelConfig = None,
    max_turns: int | None = None,
    evaluator_config: Mapping[str, Mapping[str, Any]] | None = None,
    output_path: str | os.PathLike[str] | None = None,
    evaluation_name: str | None = None,
    description: str | None = None,
    tags: Mapping[str, str] | None = None,
    fail_on_evaluator_errors: bool = False,
    store: Location = None,
    gates: str | Sequence[str] | None = None,
    baseline: EvaluationResult | str | os.PathLike[str] | None = None,
    stop_early: bool | None = None,
    where: str | Sequence[str] | None = None,
    limit: int | None = None,
    sample: int | None = None,
    skip_bad_rows: bool | None = None,
    repeats: int | None = None,
    cluster_by: str | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    cache: bool | None = None,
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
            result or "run:ID". Received traces are "traces:SERVICE".
        config: An eval.yaml to run. The other arguments replace, or add to, what it says.
        evaluators: Evaluators, graders and your own callables, by the names that results get.
        target: Your application, which is called for each row: a function, a ModelTarget, an
            HttpTarget or a flow. Several give one run each, and a list of results.
        simulate: Have a model play the user from each row's `task`: True for the judge, or a model.
        max_turns: Where a simulated user stops if its task is not done; 8 by default.
        evaluator_config: `{name or "default": {"column_mapping": {input: "${data.column}"}}}`.
        output_path: A .json, .jsonl, .csv, .html, .md or JUnit .xml file to write the result to.
            A folder gets evaluation_results.json.
        evaluation_name, description, tags: Stored with the run, to find it by.
        fail_on_evaluator_errors: Raise RowsFailedError at the end if any row failed. The run is
            stored either way, but `output_path` is then not written.
        store: A folder or a PostgreSQL URL. The default is GRADEWELL_STORE, or else .gradewell.
        gates: What the run must meet, such as "groundedness>=4". `result.gates` says how it fared,
            and each gate that fails gives a warning.
        baseline: A stored run, its result or an exported file. Alone, it implies "no-regression".
        stop_early: Score the rows in a random order, and stop once every gate is settled with 95%
            confidence. `resume` scores the rest.
        where: Use only the rows that meet these conditions, such as "topic=billing".
        limit: Use only the first rows.
        sample: Use this many rows, drawn at random but the same each time.
        skip_bad_rows: Go on past rows that cannot be read. They count as unscored.
        repeats: How many times each row is run; 1 by default. Its scores are averaged first.
        cluster_by: A column, such as a user or a document, whose rows are not independent.
        concurrency: The most calls in flight, to models and to each of your functions. By
            default, 10 for each function.
        timeout: The seconds that one call may take; 300 by default. A sync function that overruns
            is abandoned, not killed. An async one is not timed while another row blocks the loop.
        cache: False asks a judge again, where its reply to an identical request is stored.
        max_cost, token_budget: Pause before spending more, over all targets and earlier attempts.
            The result's `status` is then "paused".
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
    arguments = dict(locals())
    if isinstance(unknown.get("name"), str) and not evaluation_name:  # as in Azure's samples
        arguments["evaluation_name"] = unknown.pop("name")
    warn_of_unknown_options(unknown, evaluate)
    runner = _lent_runner.get() or Runner()
    _lent_runner.set(None)  # not for an evaluate() inside one of this run's functions
    if config and server:
        raise InputError(f"To run a config there, use: gradewell run {config} --server {server}")
    given = _dict_of("evaluators", evaluators)
    variants = [] if target is None else variants_of(target)
    definition = _definition_of(arguments)
    if variants:
        definition = structs.replace(definition, target=None)
    mappings = _mappings(evaluator_config)
    jobs = [
        replace(
            job,
            mappings=job.mappings
            | {name: overlay(job.mappings.get(name, {}), own) for name, own in mappings.items()},
            resume=None if resume is None else str(getattr(resume, "run_id", resume)),
            retry_errors=retry_errors,
            allow_changed_target=allow_changed_target,
        )
        for job in _defined(definition, config, data, store)
    ]
    job = jobs[0]
    outputs = [] if output_path is None else [output_path]
    source = data_file(job, store) if outputs and not server else job.data
    paths = export_paths(outputs, source, len(variants) or len(jobs))
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    # A server's run has no baseline, and a resumed one has the gates that it began with.
    gates_here = bool(server or resume) and bool(job.gates or job.baseline)
    against = pinned_baseline(job.baseline, store) if gates_here and job.baseline else None
    if server:
        from gradewell._api.remote import runs_from

        parse_gates(job.gates, has_baseline=against is not None)
        runs = runs_from(server, definition, job, given, target, store, runner, progress=progress)
    else:
        runs = _scored_runs(_jobs(jobs, given, variants, store), paths, store, runner, progress)
    results = []
    with closing(runs):
        for scored, files in zip(runs, paths, strict=True):
            if azure_ai_project:
                place = server or scored.store.label
                warn(f"azure_ai_project is not contacted. The run is tracked in {place}.")
            if gates_here:
                gating = gate_run(scored, job.gates, against, scored.store)
                if server:
                    keep_verdict(scored, gating)
            else:
                gating = verdict_on(scored, may_read_files=True)
            results.append(result_of(scored, gating.results, files, fail_on_evaluator_errors))
            results[-1]._keep_index(job, scored.spec.repeats)
    return results if len(results) > 1 or isinstance(target, list | tuple) else results[0]


def jobs_for(arguments: Mapping[str, Any]) -> list[Job]:
    """The jobs that evaluate() would run for these of its arguments, which name a target."""
    store, resume = arguments.get("store"), arguments.get("resume")
    resume = None if resume is None else str(getattr(resume, "run_id", resume))
    [job] = _defined(_definition_of(arguments), None, None, store)
    evaluators = _dict_of("evaluators", arguments.get("evaluators"))
    return _jobs([replace(job, resume=resume)], evaluators, variants_of(arguments["target"]), store)


def preview(arguments: Mapping[str, Any]) -> tuple[Job, Dataset]:
    """The job that evaluate() would run, less its evaluators and target, and its rows."""
    definition = _definition_of(arguments)
    config, data, store = map(arguments.get, ("config", "data", "store"))
    bare = structs.replace(definition, evaluators={}, criteria=[], target=None, simulate=False)
    [job] = _defined(bare, config, data, store)
    return job, rows_of(job, store)


def _definition_of(arguments: Mapping[str, Any]) -> Definition:
    """The config, if any, under each argument of evaluate() that has the name of one of its fields.

    Data and steps may be Python's objects, which a definition cannot hold, so they join its jobs.
    """
    names = set(Definition.__struct_fields__) - {"data", "evaluators", "target", "name"}
    options = {name: arguments.get(name) for name in names}
    options["name"] = arguments.get("evaluation_name")
    options["tags"] = to_json_value(_dict_of("tags", options["tags"]))
    options["baseline"] = _reference_to(options["baseline"])
    for switch in ("cache", "skip_bad_rows", "stop_early"):
        options[switch] = None if options[switch] is None else bool(options[switch])
    config = arguments.get("config")
    return (read_definition(Path(config)) if config else Definition("")).overridden(options)


def _reference_to(baseline: object) -> str | None:
    if isinstance(baseline, str | os.PathLike):
        return baseline_from(os.fspath(baseline), Path.cwd())
    run = stored_in(baseline)
    if baseline is not None and run is None:
        raise InputError("baseline must be a result of evaluate(), a run's id or a .json file.")
    return run.name if run else None


def _defined(
    definition: Definition,
    config: str | os.PathLike[str] | None,
    data: Source | None,
    store: Location,
) -> list[Job]:
    """A definition's jobs, on `data` if that is given."""
    file = Path(config) if config else None
    changes: dict[str, Any] = {} if file else {"suggest_mapping": python_mapping}
    if data is not None or not file:
        definition = structs.replace(definition, data="")
        changes["data"] = None if data is None else source_in(data, Path())
        changes["stored"] = stored_in(data, Path())
    jobs = jobs_of(definition, file.parent if file else Path(), file, store=store)
    return [replace(job, **changes) for job in jobs]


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


def result_of(
    scored: StoredRun, gates: list[GateResult], files: list[Path], fail_on_errors: bool = False
) -> EvaluationResult:
    """Warn of what went wrong, and write the files."""
    for warning in scored.warnings():
        warn(warning)
    for gate in gates:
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
    return EvaluationResult._of(scored, gates)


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
