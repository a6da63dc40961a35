"""The command that says where a run fails."""

from pathlib import Path
from typing import Annotated

import typer

from gradewell._cli.console import (
    ClusterOption,
    ConcurrencyOption,
    IdColumnOption,
    JsonOption,
    JudgeKeyOption,
    JudgeUrlOption,
    StopCostOption,
    StopTokensOption,
    StoreOption,
    TimeoutOption,
    command,
    console,
    print_json,
)
from gradewell._cli.exit_codes import Exit
from gradewell._core.errors import InputError
from gradewell._core.values import printable


@command(
    "gradewell explain latest",
    "gradewell explain result.json --metric groundedness --json",
    "gradewell explain latest --judge gpt-4o-mini --max-cost 0.10",
    "gradewell explain old-prompt new-prompt",
)
def explain(
    run: Annotated[
        str, typer.Argument(metavar="RUN", help="A run, or an exported .json file.")
    ] = "latest",
    candidate: Annotated[
        str | None,
        typer.Argument(metavar="LATER_RUN", help="Explain the rows that got worse in this one."),
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this one. [default: all metrics]")
    ] = None,
    id_column: IdColumnOption = None,
    cluster_by: ClusterOption = None,
    themes: Annotated[
        bool, typer.Option("--themes", help="Have the run's judge sort the bad rows by cause.")
    ] = False,
    judge: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Have this model find the themes.")
    ] = None,
    judge_url: JudgeUrlOption = None,
    judge_key_env: JudgeKeyOption = None,
    max_rows: Annotated[
        int, typer.Option(min=1, metavar="N", help="Sort at most this many rows into themes.")
    ] = 200,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="State what the themes would cost, and stop.")
    ] = False,
    max_cost: StopCostOption = None,
    token_budget: StopTokensOption = None,
    concurrency: ConcurrencyOption = None,
    timeout: TimeoutOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> Exit:
    """Say where a run fails, or where it got worse than an earlier one."""
    from gradewell._api.explain import cases_of
    from gradewell._api.result import RunFinder
    from gradewell._api.themes import ThemeFinder, in_store, judge_for
    from gradewell._cli.views.explanation import print_explanation
    from gradewell._core.spec import Limits
    from gradewell._models.connection import resolve_connection
    from gradewell._models.providers.function import anchored_model
    from gradewell._reports.explaining.explanation import explanation_of

    if (judge_url or judge_key_env) and not judge:
        raise InputError("--judge-url and --judge-key-env need a model: give --judge.")
    model = None
    if judge:
        named = anchored_model(judge, Path.cwd())
        model = resolve_connection(named, base_url=judge_url, api_key_env=judge_key_env)
    wants_themes, is_whole = bool(themes or judge or dry_run), True
    with RunFinder(store) as finder:
        runs = [finder.find(each) for each in ([run] if candidate is None else [run, candidate])]
        runs = in_store(finder, runs) if wants_themes else runs
        cases = cases_of(runs, metric, id_column, cluster_by)
        if wants_themes:
            limits = Limits(concurrency, timeout, max_cost=max_cost, token_budget=token_budget)
            theme_finder = ThemeFinder(cases, judge_for(cases.run, model), limits, max_rows)
            forecast = theme_finder.forecast()
            if dry_run and as_json:
                print_json({"calls": forecast.calls, "usage": forecast})
            else:
                out = console(stderr=not dry_run)
                out.print(printable(theme_finder.statement(forecast)), soft_wrap=True)
            if dry_run:
                return Exit.DONE
            is_whole = theme_finder.find(progress=True)
        explanation = explanation_of(cases)
    if as_json:
        print_json(explanation)
    else:
        print_explanation(console(), explanation)
    return Exit.DONE if is_whole else Exit.INCOMPLETE
