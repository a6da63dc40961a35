"""The commands that carry a run out: run and resume."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from gradewell._cli.console import (
    ActorsOption,
    BaselineOption,
    ByOption,
    ClusterOption,
    ConcurrencyOption,
    EvaluatorOption,
    ExecutorOption,
    GateOption,
    JsonOption,
    JudgeKeyOption,
    JudgeUrlOption,
    MaxCostOption,
    ModelKeyOption,
    NoCacheOption,
    OutputOption,
    RunArgument,
    StoreOption,
    TimeoutOption,
    TokenBudgetOption,
    command,
)
from gradewell._cli.dry_run import forecast
from gradewell._cli.execution import Presentation, carry_out
from gradewell._cli.exit_codes import Exit
from gradewell._cli.remote import run_on_server
from gradewell._core.errors import InputError


@command(
    "gradewell run answers.csv -e f1_score -e rouge --map ground_truth=expected",
    "gradewell run answers.jsonl -e groundedness -e relevance --judge ollama:MODEL",
    'gradewell run answers.csv --criterion "The answer cites a source" --judge ollama:MODEL',
    "gradewell run questions.csv --target app.py:ask -e meteor -e checks.py:length",
    "gradewell run questions.csv --model ollama:A --model ollama:B -e f1_score",
    "gradewell run eval.yaml --system-file old.txt --system-file new.txt",
    "gradewell run run:latest -e friendliness.prompty",
    "gradewell run eval.yaml --limit 10 --output result.json",
)
def run(
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA",
            help="Files, a pattern, - for standard input, an eval.yaml, dataset:NAME, run:RUN or "
            "traces:SERVICE.",
        ),
    ],
    evaluator: EvaluatorOption = None,
    criterion: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT", help="A sentence that the judge finds true or false. Repeatable."
        ),
    ] = None,
    judge: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="NAME, azure:DEPLOYMENT, anthropic:NAME, gemini:NAME, bedrock:ID, ollama:NAME, "
            "or a connection in gradewell.toml.",
        ),
    ] = None,
    judge_url: JudgeUrlOption = None,
    judge_key_env: JudgeKeyOption = None,
    target: Annotated[
        list[str] | None,
        typer.Option(
            metavar="APP",
            help="Called for each row: file.py:name, a URL or a flow's folder. Each gives a run.",
        ),
    ] = None,
    variant: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE.VARIANT", help="Of a flow as the target. Each gives a run."),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="MODEL", help="A model as the target. Each gives a run."),
    ] = None,
    model_url: Annotated[
        str | None, typer.Option(metavar="URL", help="That model's OpenAI-compatible server.")
    ] = None,
    model_key_env: ModelKeyOption = None,
    system: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="That model's system message. Each gives a run."),
    ] = None,
    system_file: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="The same, from a file.")
    ] = None,
    prompt: Annotated[
        list[str] | None,
        typer.Option(metavar="TEMPLATE", help="Its user message, such as 'Answer: {{query}}'."),
    ] = None,
    prompt_file: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="The same, from a file.")
    ] = None,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="The judge plays the user, from each row's task.")
    ] = False,
    simulator: Annotated[
        str | None, typer.Option(metavar="MODEL", help="This model plays the user instead.")
    ] = None,
    max_turns: Annotated[
        int | None, typer.Option(metavar="N", help="Where that user stops; 8 by default.")
    ] = None,
    map_: Annotated[
        list[str] | None,
        typer.Option(
            "--map", metavar="INPUT=COLUMN", help="Where an input comes from. Repeatable."
        ),
    ] = None,
    output: OutputOption = None,
    gate: GateOption = None,
    baseline: BaselineOption = None,
    stop_early: Annotated[
        bool,
        typer.Option("--stop-early", help="Stop once the gates are settled, at 95% confidence."),
    ] = False,
    by: ByOption = None,
    cluster_by: ClusterOption = None,
    name: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A name to find the run by.")
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Repeatable.")] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="Only such rows. Also with !=. Repeatable."),
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Only the first N rows.")] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", help="N random rows, the same each time.")
    ] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Count unreadable rows as unscored, and go on.")
    ] = False,
    repeats: Annotated[int | None, typer.Option(metavar="N", help="Run each row N times.")] = None,
    concurrency: ConcurrencyOption = None,
    timeout: TimeoutOption = None,
    max_cost: MaxCostOption = None,
    token_budget: TokenBudgetOption = None,
    no_cache: NoCacheOption = False,
    executor: ExecutorOption = None,
    actors: ActorsOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the calls, tokens and a prompt; send nothing.")
    ] = False,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Run there, with its models and targets.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> Exit:
    """Score a dataset, store the run, and show the summary.

    Options override those of an eval.yaml. The exit code is 0 when done, 1 if a gate failed, 2 for
    bad input, and 3 if the run was cut short or an evaluator scored no row.
    """
    from gradewell._cli.overrides import app_targets, model_targets, overridden, starting_point
    from gradewell._engine.definition import jobs_of
    from gradewell._engine.job import baseline_from

    definition, file = starting_point(data)
    folder = file.parent if file else Path()
    model_flags = {
        "model": model,
        "base_url": model_url,
        "api_key_env": model_key_env,
        "system": system,
        "system_file": system_file,
        "prompt": prompt,
        "prompt_file": prompt_file,
    }
    targets = app_targets(target or [], variant or [], is_remote=bool(server))
    targets += model_targets(model_flags, definition, folder)
    flags = {
        "criteria": criterion,
        "judge": judge,
        "judge_url": judge_url,
        "judge_key_env": judge_key_env,
        "target": targets or None,
        "simulate": simulator or (simulate and not definition.simulate) or None,
        "max_turns": max_turns,
        "map": map_,
        "tags": tag,
        "name": name,
        "gates": gate,
        "baseline": baseline and baseline_from(baseline, Path.cwd()),
        "stop_early": stop_early or None,
        "cluster_by": cluster_by,
        "where": where,
        "limit": limit,
        "sample": sample,
        "skip_bad_rows": skip_bad_rows or None,
        "repeats": repeats,
        "concurrency": concurrency,
        "timeout": timeout,
        "max_cost": max_cost,
        "token_budget": token_budget,
        "executor": executor,
        "actors": actors,
        "cache": False if no_cache else None,
    }
    definition = overridden(definition, evaluator or [], flags)
    how = Presentation(store, as_json, by or ())
    if server:
        if dry_run:
            raise InputError("A dry run is made here. Leave --server out.")
        return run_on_server(server, definition, folder, output or [], how)
    with contextlib.redirect_stdout(sys.stderr):  # importing the user's code may print
        jobs = jobs_of(definition, folder, file, store=store)
    return forecast(jobs, store, as_json) if dry_run else carry_out(jobs, output or [], how)


@command(
    "gradewell resume latest",
    "gradewell resume 3fa9 --retry-errors",
    "gradewell resume support-bot --max-cost 20",
)
def resume(
    run: RunArgument = "latest",
    retry_errors: Annotated[
        bool, typer.Option("--retry-errors", help="Also run the steps that failed again.")
    ] = False,
    allow_changed_target: Annotated[
        bool,
        typer.Option("--allow-changed-target", help="Keep the answers from before it was mended."),
    ] = False,
    output: OutputOption = None,
    concurrency: ConcurrencyOption = None,
    timeout: TimeoutOption = None,
    max_cost: MaxCostOption = None,
    token_budget: TokenBudgetOption = None,
    no_cache: NoCacheOption = False,
    executor: ExecutorOption = None,
    actors: ActorsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> Exit:
    """Finish a run that stopped. Nothing that it stored is asked for again.

    It keeps its limits unless you give others. A cap counts what the run has spent already, and
    the runs that were started with it.
    """
    from gradewell._core.spec import Limits
    from gradewell._engine.job import Job

    limits = Limits(concurrency, timeout, not no_cache, max_cost, token_budget, executor, actors)
    job = Job(
        data=None,
        evaluators={},
        limits=limits,
        resume=run,
        retry_errors=retry_errors,
        allow_changed_target=allow_changed_target,
    )
    return carry_out([job], output or [], Presentation(store, as_json))
