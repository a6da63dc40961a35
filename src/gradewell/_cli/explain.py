"""The command that says where a run fails."""

from typing import Annotated

import typer

from gradewell._cli.console import (
    ClusterOption,
    JsonOption,
    StoreOption,
    command,
    console,
    print_json,
)


@command(
    "gradewell explain latest",
    "gradewell explain result.json --metric groundedness --json",
    "gradewell explain old-prompt new-prompt",
)
def explain(
    run: Annotated[
        str, typer.Argument(metavar="RUN", help="A run, or an exported .json file.")
    ] = "latest",
    candidate: Annotated[
        str | None,
        typer.Argument(metavar="[LATER_RUN]", help="Explain the rows that got worse in this one."),
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this one. [default: all metrics]")
    ] = None,
    id_column: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Pair rows by this. [default: id, or else the query]"),
    ] = None,
    cluster_by: ClusterOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say where a run fails, or where it got worse than an earlier one."""
    from gradewell._api.explain import cases_of
    from gradewell._api.result import RunFinder
    from gradewell._cli.views.explanation import print_explanation
    from gradewell._reports.explaining.explanation import explanation_of

    with RunFinder(store) as finder:
        runs = [finder.find(each) for each in ([run] if candidate is None else [run, candidate])]
        cases = cases_of(runs, metric, id_column, cluster_by)
        explanation = explanation_of(cases)
    if as_json:
        print_json(explanation)
    else:
        print_explanation(console(), explanation)
