"""gradewell calibrate"""

from pathlib import Path
from typing import Annotated, cast

import typer

from gradewell._cli.console import (
    JsonOption,
    RunArgument,
    StoreOption,
    command,
    console,
    print_json,
    tell,
)
from gradewell._core.errors import InputError


@command(
    "gradewell calibrate --metric groundedness --draw 50 --output to-label.csv",
    "gradewell calibrate --labels to-label.csv",
    "gradewell calibrate new-prompt --labels expert_score --json",
    "gradewell calibrate small-judge large-judge",
)
def calibrate(
    run: RunArgument = "latest",
    other: Annotated[
        str | None,
        typer.Argument(
            metavar="OTHER", help="A run of the same rows, whose judge to set beside it."
        ),
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="The metric to check, if there are several.")
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN|FILE",
            help="A column, or a file to store: id,label or a draw. [default: those stored]",
        ),
    ] = None,
    one_means: Annotated[
        str | None,
        typer.Option(metavar="score|pass|fail", help="What a label of 1, yes or true means."),
    ] = None,
    labeller: Annotated[
        str, typer.Option(metavar="NAME", help="Who labels the file. Each person's labels count.")
    ] = "",
    draw: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Write a random sample of rows to label.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="For --draw. [default: to-label.csv]"),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For --draw.")] = 0,
    forget: Annotated[
        bool,
        typer.Option("--forget", help="Remove these rows' labels of the metric, for every run."),
    ] = False,
    worst: Annotated[int, typer.Option(min=0, max=20, metavar="N", help="Rows to show.")] = 3,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a judge against people's labels, and correct the run's numbers for its bias."""
    from gradewell._api.calibrate import Review
    from gradewell._api.result import RunFinder
    from gradewell._cli.views.calibration import print_calibration, print_drawn, print_judges
    from gradewell._reports.calibration.labels import OneMeans
    from gradewell._reports.calibration.result import Calibration
    from gradewell._reports.wording import counted

    if sum([labels is not None, draw is not None, forget]) > 1:
        raise InputError("--draw, --labels and --forget are separate steps. Give one at a time.")
    if output and draw is None:
        raise InputError("--output is where --draw writes. To keep the report, redirect --json.")
    if other and (forget or draw is not None):
        raise InputError("--draw and --forget take one run. Its labels hold for the other too.")
    with RunFinder(store) as finder:
        review = Review(finder, run, metric)
        if forget:
            count = review.forget()
            if as_json:
                print_json({"removed": count})
            tell(f"Removed {counted(count, 'label')}, for every run of these rows.")
            return
        if draw is not None:
            path = (output or Path("to-label.csv")).expanduser()
            measure, count = review.draw(draw, path, seed, labeller)
            if as_json:
                print_json({"metric": measure.name, "rows": count, "path": str(path)})
            print_drawn(console(stderr=as_json), review.run, measure, count, path, labeller)
            return
        given = labels, cast(OneMeans | None, one_means), labeller
        found = review.compare(other, *given) if other else review.check(*given)
    if as_json:
        print_json(found)
    elif isinstance(found, Calibration):
        print_calibration(console(), found, worst)
    else:
        print_judges(console(), found)
    for warning in found.warnings:
        tell(f"Warning: {warning}", "yellow")
