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
from gradewell._core.files import replacing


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
    from gradewell._api.result import RunFinder
    from gradewell._cli.attack_view import print_jailbreak
    from gradewell._cli.comparison_view import print_comparison
    from gradewell._reports.comparisons.compared import compare_with
    from gradewell._reports.render.exports import (
        comparison_path,
        comparisons_json,
        write_comparisons,
    )

    files = [comparison_path(each, [baseline, *candidates]) for each in output or []]
    with RunFinder(store) as finder:
        first, *others = map(finder.find, [baseline, *candidates])
        every = compare_with(first, others, id_column, cluster_by)
        if as_json:
            print_json(comparisons_json(every))
        for each in every:
            if not as_json:
                print_comparison(console(), each.comparison, worst)
                if each.jailbreak:
                    console().print()
                    print_jailbreak(each.jailbreak, 0)
            for warning in each.comparison.warnings:
                tell(f"Warning: {warning}", "yellow")
        for path in files:
            with replacing(path) as file:
                write_comparisons(every, path.suffix.lower().removeprefix("."), file)
            tell(f"Wrote {path}")
    return Exit.DONE
