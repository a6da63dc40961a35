"""The commands that read stored runs."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gradewell._cli.console import (
    ByOption,
    FilterOption,
    JsonOption,
    RunArgument,
    StoreOption,
    command,
    console,
    print_json,
    tell,
)
from gradewell._cli.execution import Presentation, present
from gradewell._core.errors import NoRowsError
from gradewell._core.values import one_line

if TYPE_CHECKING:
    from gradewell._reports.run import StoredRun


@contextmanager
def stored_run(reference: str, location: str | None) -> Iterator["StoredRun"]:
    from gradewell._reports.run import StoredRun
    from gradewell._store import Store

    with Store(location, create=False) as store:
        yield StoredRun.find(store, reference)


def _part(scored: "StoredRun", where: list[str] | None) -> "StoredRun":
    if not where:
        return scored
    from gradewell._reports.browsing.part import RunPart  # NumPy is slow to import

    return RunPart(scored, where)


@command("gradewell runs", "gradewell runs --limit 100 --json")
def runs(
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many to list.")] = 20,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the stored runs, newest first."""
    from gradewell._reports.listing import kept_verdict, recounted
    from gradewell._reports.run import StoredRun
    from gradewell._store import NoStoreError, Store

    try:
        with Store(store, create=False) as opened:
            listed = [
                StoredRun(opened, recounted(opened, run)) for run in opened.runs.recent(limit)
            ]
            verdicts = {each.id: kept_verdict(opened, each.record) for each in listed}
    except NoStoreError:
        listed = []
    if as_json:
        print_json([_listing(scored) for scored in listed])
    elif listed:
        _print_runs(
            listed, {run for run, each in verdicts.items() if each is not None and not each.passed}
        )
    else:
        tell("There are no runs yet. `gradewell run --help` shows how to make one.")


def _started(scored: "StoredRun") -> datetime.datetime:
    return datetime.datetime.fromtimestamp(scored.record.created_at).astimezone()


def _listing(scored: "StoredRun") -> dict[str, object]:
    run = scored.record
    return {
        "run_id": run.id,
        "name": run.name,
        "status": run.status,
        "created_at": _started(scored).isoformat(timespec="seconds"),
        "created_by": run.created_by,
        "data": run.spec.data.label,
        "rows": run.spec.data.rows,
        "tags": run.tags,
        "metrics": scored.metrics() if run.summary else None,
    }


def _print_runs(listed: list["StoredRun"], failed_gates: set[str]) -> None:
    from rich.text import Text

    from gradewell._cli.views.run import STATUS_STYLES, plain_table
    from gradewell._reports.listing import ListedRun

    table = plain_table("run", "name", "started", "status", "rows", "scores", right=("rows",))
    table.columns[0].no_wrap = True
    for scored in listed:
        run = scored.record
        line = ListedRun(run, scored.summary if run.summary else None)  # adding up takes a while
        scores = [f"{m.label} {m.shown(estimate.value)}" for m, estimate in line.headlines]
        is_all = run.status == "completed" and not run.spec.early_stop
        done = "" if is_all else f"{run.rows_done // run.spec.repeats:,}/"
        table.add_row(
            run.id,
            one_line(run.name or Path(run.spec.data.label).name, 40),
            f"{_started(scored):%Y-%m-%d %H:%M}"
            + (f" by {run.created_by}" if run.created_by else ""),
            Text("failed a gate", "red")
            if run.id in failed_gates
            else Text(run.status, STATUS_STYLES.get(run.status, "yellow")),
            f"{done}{run.spec.data.rows:,}",
            one_line(", ".join(scores[:3] + ["..."] * (len(scores) > 3)), 200),
        )
    console().print(table)


@command("gradewell show latest", "gradewell show support-bot --where failed --worst 20")
def show(
    run: RunArgument = "latest",
    worst: Annotated[int, typer.Option(min=0, metavar="N", help="How many rows to show.")] = 5,
    where: FilterOption = None,
    by: ByOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a run's summary, then its worst rows with their reasons."""
    from gradewell._cli.views.run import print_worst

    with stored_run(run, store) as whole:
        try:
            scored = _part(whole, where)
        except NoRowsError as error:
            if as_json:
                nothing: dict[str, object] = {"metrics": {}, "summary": {}, "row_numbers": []}
                print_json({"run_id": whole.id, "status": whole.status, **nothing})
            tell(str(error))
            return
        numbers = present(scored, Presentation(store, as_json, by or ()))
        for warning in scored.spec.warnings:  # a run that is carried out gives these as it goes
            tell(f"Warning: {warning}", "yellow")
        if where:
            numbers["row_numbers"] = list(map(scored.number_of, range(scored.spec.data.rows)))
        if as_json:
            print_json(numbers)
            return
        _print_attack(scored)
        if worst:
            print_worst(console(), scored, worst)


def _print_attack(scored: "StoredRun") -> None:
    from msgspec import structs

    from gradewell._cli.views.breaches import print_breaches
    from gradewell._reports.breaches import breaches_of, is_policy_attack

    if is_policy_attack(scored):  # its worst rows follow, as any run's do
        print_breaches(console(), structs.replace(breaches_of(scored), worst=[]))


@command("gradewell export latest result.json", "gradewell export 3fa9 rows.csv --where failed")
def export(
    run: RunArgument,
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="Its ending picks the format: .json, .jsonl, .csv, .html, .md, .xml.",
        ),
    ],
    where: FilterOption = None,
    store: StoreOption = None,
) -> None:
    """Write a run's result to a file."""
    from gradewell._api.gating import stored_gating
    from gradewell._reports.render import exports

    with stored_run(run, store) as scored:
        path = exports.export_path(file, scored.store.runs.data_file(scored.id))
        part = _part(scored, where)
        exports.export(part, path, stored_gating(scored) if exports.shows_gates(path) else None)
        for warning in part.warnings():
            tell(f"Warning: {warning}", "yellow")
    tell(f"Wrote {path}")


@command("gradewell delete 3fa9 old-prompt")
def delete(
    references: Annotated[list[str], typer.Argument(metavar="RUN", help="The runs to delete.")],
    store: StoreOption = None,
) -> None:
    """Delete runs, with their rows and results. Cached judge replies and labels stay."""
    from gradewell._store import Store

    with Store(store, create=False) as opened:
        doomed = {run.id: run for run in map(opened.runs.find, references)}
        for run in doomed.values():
            opened.runs.delete(run)
            tell(f"Deleted run {run.id}")
        opened.shrink()


@command("gradewell cache", "gradewell cache clear")
def cache(
    action: Annotated[
        Literal["count", "clear"], typer.Argument(metavar="clear", show_default=False)
    ] = "count",
    store: StoreOption = None,
) -> None:
    """Count the cached judge replies, or clear them. Runs keep their results."""
    from gradewell._store import NoStoreError, Store

    count = 0
    with suppress(NoStoreError), Store(store, create=False) as opened:
        if action == "clear":
            count = opened.replies.clear()
            opened.shrink()
        else:
            count = opened.replies.count()
    print(f"{'Deleted replies' if action == 'clear' else 'Cached replies'}: {count:,}")
