"""gradewell compare"""

from typing import Annotated

import typer

from gradewell._cli.console import (
    ClusterOption,
    Exit,
    JsonOption,
    StoreOption,
    command,
    console,
    print_json,
    tell,
)


@command(
    "gradewell compare old-prompt new-prompt",
    "gradewell compare baseline.json latest --output report.html",
)
def compare(
    baseline: Annotated[
        str, typer.Argument(metavar="BASELINE", help="A run, or an exported .json file.")
    ],
    candidates: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Each is compared with the baseline.")
    ],
    id_column: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Pair rows by this. [default: id, or else the query]"),
    ] = None,
    cluster_by: ClusterOption = None,
    output: Annotated[
        list[str] | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write .html, .md or .json."),
    ] = None,
    worst: Annotated[int, typer.Option(min=0, max=20, metavar="N", help="Rows to show.")] = 3,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> Exit:
    """Tell whether runs are better than a baseline, worse, or not clearly different."""
    from gradewell._api.finding import RunFinder
    from gradewell._cli.attack_view import print_jailbreak
    from gradewell._cli.comparison_view import print_comparison
    from gradewell._reports.comparisons.comparing import compare_runs
    from gradewell._reports.comparisons.exports import (
        comparison_path,
        comparisons_json,
        export_comparisons,
    )
    from gradewell._reports.comparisons.jailbreak import rates_between
    from gradewell._reports.comparisons.paired_runs import PairedRuns

    files = [comparison_path(each, [baseline, *candidates]) for each in output or []]
    with RunFinder(store) as finder:
        first = finder.find(baseline)
        pairs = [PairedRuns(first, finder.find(run), id_column, cluster_by) for run in candidates]
        comparisons = compare_runs(pairs)
        if as_json:
            print_json(comparisons_json(comparisons, pairs))
        for comparison, runs in zip(comparisons, pairs, strict=True):
            if not as_json:
                print_comparison(console(), comparison, worst)
                if rate := rates_between([runs])[0]:
                    console().print()
                    print_jailbreak(rate, 0)
            for warning in comparison.warnings:
                tell(f"Warning: {warning}", "yellow")
        for file in files:
            export_comparisons(comparisons, pairs, file)
            tell(f"Wrote {file}")
    return Exit.DONE
