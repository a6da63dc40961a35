"""The commands that give a verdict on stored runs: compare and check."""

from functools import partial
from typing import Annotated

import typer

from gradewell._cli.console import (
    BaselineOption,
    ClusterOption,
    GateOption,
    IdColumnOption,
    JsonOption,
    OutputOption,
    RunArgument,
    StoreOption,
    command,
    console,
    print_json,
    tell,
)
from gradewell._cli.execution import Presentation, conclude
from gradewell._cli.exit_codes import Exit
from gradewell._cli.runs import stored_run
from gradewell._core.errors import InputError
from gradewell._core.files import replacing


@command(
    "gradewell compare old-prompt new-prompt",
    "gradewell compare baseline.json latest --output report.html",
    "gradewell compare --rank small medium large --output ranking.html",
)
def compare(
    baseline: Annotated[
        str, typer.Argument(metavar="BASELINE", help="A run, or an exported .json file.")
    ],
    candidates: Annotated[
        list[str], typer.Argument(metavar="RUN", help="Each is compared with the baseline.")
    ],
    rank: Annotated[
        bool, typer.Option("--rank", help="Order all of the runs, with their cost and latency.")
    ] = False,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="Rank by this. [default: all metrics]")
    ] = None,
    id_column: IdColumnOption = None,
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
    from gradewell._cli.views.comparison import (
        print_comparison,
        print_jailbreak,
        print_overall,
        print_ranking,
    )
    from gradewell._reports.comparisons.compared import compare_with
    from gradewell._reports.comparisons.ranking import rank_runs
    from gradewell._reports.render.exports import (
        comparison_path,
        comparisons_json,
        ranking_json,
        write_comparisons,
        write_ranking,
    )

    if metric and not rank:
        raise InputError("--metric says what to rank by. Add --rank, or leave it out.")
    files = [comparison_path(each, [baseline, *candidates]) for each in output or []]
    with RunFinder(store) as finder:
        first, *others = map(finder.find, [baseline, *candidates])
        if rank:
            ranking = rank_runs([first, *others], metric, id_column, cluster_by)
            write, warnings = partial(write_ranking, ranking), ranking.warnings
            if as_json:
                print_json(ranking_json(ranking))
            else:
                print_ranking(console(), ranking)
        else:
            every = compare_with(first, others, id_column, cluster_by)
            write = partial(write_comparisons, every)
            warnings = [text for each in every for text in each.comparison.warnings]
            if as_json:
                print_json(comparisons_json(every))
            for each in () if as_json else every:
                print_comparison(console(), each.comparison, worst)
                if each.jailbreak:
                    console().print()
                    print_jailbreak(console(), each.jailbreak, 0)
            if len(every) > 1 and not as_json:
                print_overall(console(), every)
        for warning in warnings:
            tell(f"Warning: {warning}", "yellow")
        for path in files:
            with replacing(path) as file:
                write(path.suffix.lower().removeprefix("."), file)
            tell(f"Wrote {path}")
    return Exit.DONE


@command(
    "gradewell check latest --gate 'groundedness>=4' --gate 'errors<=2%'",
    "gradewell check new-prompt --baseline baseline.json -o junit.xml -o summary.md",
)
def check(
    run: RunArgument = "latest",
    gate: GateOption = None,
    baseline: BaselineOption = None,
    output: OutputOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> Exit:
    """Check a stored run against gates: these, or else its own. The exit code is 1 if one fails."""
    from gradewell._api.gating import gate_run
    from gradewell._reports.gates.conditions import check_gates, parse_gates
    from gradewell._reports.render.exports import export_path

    with stored_run(run, store) as scored:
        spec = scored.record.spec
        if not gate:
            gate, baseline = ([], baseline) if baseline else (spec.gates, spec.baseline)
        if not gate and not baseline:
            raise InputError("There is nothing to check. Give --gate or --baseline.")
        check_gates(parse_gates(gate, has_baseline=baseline is not None), spec, scored.data)
        files = [export_path(each, scored.store.runs.data_file(scored.id)) for each in output or []]
        gating = gate_run(scored, gate, baseline, store)
        ending = conclude(scored, gating, baseline, files, Presentation(store, as_json))
    if as_json:
        print_json(ending.numbers)
    return ending.code
