"""gradewell audit"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradewell._cli.console import (
    ConcurrencyOption,
    JsonOption,
    JudgeKeyOption,
    RunArgument,
    StopCostOption,
    StopTokensOption,
    StoreOption,
    TimeoutOption,
    command,
    console,
    print_json,
    tell,
)
from gradewell._cli.exit_codes import Exit
from gradewell._core.errors import InputError

if TYPE_CHECKING:
    from gradewell._models.connection import Connection


@command(
    "gradewell audit latest --dry-run",
    "gradewell audit new-prompt --metric groundedness --sample 60",
    "gradewell audit --judge ollama:smollm3 --judge gpt-4o-mini --token-budget 500000",
)
def audit(
    run: RunArgument = "latest",
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A metric to audit. Repeatable. [default: all]"),
    ] = None,
    judge: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL", help="In place of the run's. Repeat it to compare several."),
    ] = None,
    judge_url: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="The judges' server, or one for each --judge, in order."),
    ] = None,
    judge_key_env: JudgeKeyOption = None,
    sample: Annotated[int, typer.Option(min=1, metavar="N", help="Rows to change.")] = 40,
    seed: Annotated[int, typer.Option(metavar="N", help="For the sample and the changes.")] = 0,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="PROBE", help="Leave a probe out. Repeatable.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="State the calls, and make none.")
    ] = False,
    max_cost: StopCostOption = None,
    token_budget: StopTokensOption = None,
    concurrency: ConcurrencyOption = None,
    timeout: TimeoutOption = None,
    worst: Annotated[int, typer.Option(min=0, max=3, metavar="N", help="Rows for each probe.")] = 1,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> Exit:
    """Test a run's judge with no labels, on its own rows with planted faults. Exits 1 if unfit."""
    from gradewell._api.auditing.audit import Auditor
    from gradewell._api.auditing.subjects import Choice
    from gradewell._api.result import RunFinder
    from gradewell._cli.views.audit import print_audit, print_forecast
    from gradewell._core.scores import Usage
    from gradewell._core.spec import Limits

    choice = Choice(
        metrics=metric or (),
        judges=_judges(judge or [], judge_url or [], judge_key_env),
        skip=skip or (),
        sample=sample,
        seed=seed,
    )
    limits = Limits(concurrency, timeout, max_cost=max_cost, token_budget=token_budget)
    with RunFinder(store) as finder:
        auditor = Auditor(finder, run, choice, limits)
        forecast = auditor.forecast()
        print_forecast(console(stderr=as_json or not dry_run), auditor.run.label, forecast)
        if dry_run:
            if as_json:
                each = [{"metric": m, "judge": j, "usage": u} for (m, j), u in forecast.items()]
                print_json({"calls": Usage.total(forecast.values()).calls, "judges": each})
            return Exit.DONE
        found = auditor.audit(progress=True, tell=tell)
    if as_json:
        print_json(found)
    else:
        print_audit(console(), found, worst)
    return Exit.GATE_FAILED if found.verdict == "unfit" else Exit.DONE


def _judges(models: list[str], urls: list[str], key: str | None) -> list["Connection"]:
    """Beside a server that several judges share, one with an address of its own keeps that."""
    from gradewell._models.connection import is_bare_name, resolve_connection
    from gradewell._models.providers.function import anchored_model

    if (urls or key) and not models:
        raise InputError("--judge-url and --judge-key-env need a model: give --judge.")
    if len(urls) not in (0, 1, len(models)):
        raise InputError("Give one --judge-url for all judges, or one for each --judge.")
    judges = []
    for at, model in enumerate(models):
        url = urls[at % len(urls)] if urls else None
        is_meant = len(models) in (1, len(urls)) or is_bare_name(model, url)
        options = {"base_url": url, "api_key_env": key} if is_meant else {}
        judges.append(resolve_connection(anchored_model(model, Path.cwd()), **options))
    return judges
