"""gradewell run"""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from gradewell._cli.console import (
    ActorsOption,
    BaselineOption,
    ByOption,
    ClusterOption,
    ConcurrencyOption,
    ExecutorOption,
    Exit,
    GateOption,
    JsonOption,
    MaxCostOption,
    NoCacheOption,
    OutputOption,
    StoreOption,
    TimeoutOption,
    TokenBudgetOption,
    command,
)
from gradewell._cli.dry_run import forecast
from gradewell._cli.execution import Presentation, carry_out
from gradewell._cli.remote import run_on_server
from gradewell._core.errors import InputError

if TYPE_CHECKING:
    from gradewell._engine.definition import Definition


@command(
    "gradewell run answers.csv -e f1_score -e rouge --map ground_truth=expected",
    "gradewell run answers.jsonl -e groundedness -e relevance --judge ollama:MODEL",
    "gradewell run questions.csv --target app.py:ask -e meteor -e checks.py:length",
    "gradewell run questions.csv --model ollama:A --model ollama:B -e f1_score",
    "gradewell run run:latest -e friendliness.prompty",
    "gradewell run eval.yaml --limit 10 --output result.json",
)
def run(
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="A data file, - for standard input, an eval.yaml, dataset:NAME or run:RUN.",
        ),
    ],
    evaluator: Annotated[
        list[str] | None,
        typer.Option(
            "--evaluator",
            "-e",
            metavar="[NAME=]USE",
            help="A built-in evaluator, file.py:name, a .prompty file or a flow. Repeatable.",
        ),
    ] = None,
    judge: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="NAME, azure:DEPLOYMENT, ollama:NAME, or a connection in gradewell.toml.",
        ),
    ] = None,
    judge_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The judge's OpenAI-compatible server.")
    ] = None,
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
    system: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="That model's system message. Each gives a run."),
    ] = None,
    prompt: Annotated[
        list[str] | None,
        typer.Option(metavar="TEMPLATE", help="Its user message, such as 'Answer: {{query}}'."),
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
    by: ByOption = None,
    cluster_by: ClusterOption = None,
    name: Annotated[str | None, typer.Option(help="A name to find the run by.")] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Repeatable.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Only the first N rows.")] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", help="N random rows, the same each time.")
    ] = None,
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
    bad input, and 3 if the run stopped early or an evaluator scored no row.
    """
    from gradewell._engine.definition import jobs_of
    from gradewell._engine.job import baseline_from

    if limit is not None and sample is not None:
        raise InputError("Give --limit or --sample, not both.")
    model_options = {"model": model, "base_url": model_url, "system": system, "prompt": prompt}
    flags = {
        "judge": judge,
        "judge_url": judge_url,
        "target": _targets(target or [], variant or [], model_options, bool(server)) or None,
        "name": name,
        "gates": gate,
        "baseline": baseline and baseline_from(baseline, Path.cwd()),
        "cluster_by": cluster_by,
        "limit": limit,
        "sample": sample,
        "repeats": repeats,
        "concurrency": concurrency,
        "timeout": timeout,
        "max_cost": max_cost,
        "token_budget": token_budget,
        "executor": executor,
        "actors": actors,
        "cache": False if no_cache else None,
    }
    pairs = _pairs("--map", map_), _pairs("--tag", tag)
    definition, file = _definition(data, evaluator or [], *pairs, flags)
    folder, how = file.parent if file else Path(), Presentation(store, as_json, by)
    if server:
        if dry_run:
            raise InputError("A dry run is made here. Leave --server out.")
        return run_on_server(server, definition, folder, output or [], how)
    with contextlib.redirect_stdout(sys.stderr):  # importing the user's code may print
        jobs = jobs_of(definition, folder, file, store=store)
    return forecast(jobs, store, as_json) if dry_run else carry_out(jobs, output or [], how)


def _definition(
    data: str, uses: list[str], mapping: dict[str, str], tags: dict[str, str], flags: dict[str, Any]
) -> tuple["Definition", Path | None]:
    """With the file that it was read from, if any."""
    from gradewell._engine.definition import Definition, entries_for, read_definition

    file = Path(data) if data.lower().endswith((".yaml", ".yml")) else None
    definition = read_definition(file) if file else Definition(data)
    entries = definition.entries()
    for name, entry in entries_for(uses).items():
        if name not in entries or entry["use"] != name:  # else the file's options stay
            entries[name] = {"use": _from_here(entry["use"])}
    changes = {key: value for key, value in flags.items() if value is not None}
    if "limit" in changes or "sample" in changes:
        changes = {"limit": None, "sample": None, **changes}
    changes["gates"] = [*definition.gates, *changes.get("gates", [])]  # a flag removes no gate
    if "judge" in changes:
        changes.setdefault("judge_url", None)  # the file's address was for the file's judge
    definition = msgspec.structs.replace(
        definition,
        evaluators=entries,
        map=definition.map | mapping,
        tags=definition.tags | tags,
        **changes,
    )
    if not entries and not definition.target:
        raise InputError("Name at least one evaluator, as in: -e f1_score")
    return definition, file


def _targets(
    apps: list[str], variants: list[str], model_options: dict[str, Any], is_remote: bool
) -> list[dict[str, Any]]:
    from gradewell._targets.catalog import anchored

    targets = [{"use": app} if is_remote else anchored(app, Path.cwd()) for app in apps]
    if variants:
        if not targets or not (is_remote or all("flow" in target for target in targets)):
            raise InputError("--variant needs a flow: give its folder as --target.")
        targets = [target | {"variant": variant} for target in targets for variant in variants]
    if given := {key: value for key, value in model_options.items() if value}:
        if "model" not in given:
            raise InputError("--system, --prompt and --model-url need a model: give --model.")
        targets.append(given)
    return targets


def _from_here(use: str) -> str:
    """Paths in flags are relative to the working folder, even beside an eval.yaml."""
    from gradewell._core.code_names import absolute_reference
    from gradewell._evaluators.catalog import is_keyword

    if not is_keyword(use) and (use.endswith(".prompty") or Path(use).exists()):
        return str(Path(use).resolve())
    return absolute_reference(use, Path.cwd()) if ":" in use else use


def _pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or []:
        key, _, value = text.partition("=")
        if not key.strip() or not value:
            raise InputError(f'{flag} takes two names joined by "=", but got "{text}".')
        pairs[key.strip()] = value
    return pairs
