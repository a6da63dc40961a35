"""gradewell traces"""

import datetime
from contextlib import suppress
from typing import Annotated

import typer

from gradewell._cli.console import JsonOption, StoreOption, command, console, print_json, tell
from gradewell._cli.library import group
from gradewell._core.values import printable


@command("gradewell traces")
def show(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """List the services that have sent traces."""
    from gradewell._cli.views.run import plain_table
    from gradewell._store import NoStoreError, Store

    services = []
    with suppress(NoStoreError), Store(store, create=False) as opened:
        services = opened.traces.services()
    if as_json:
        return print_json(services)
    if not services:
        return tell("There are no traces yet. `gradewell serve` says where to send them.")
    counts = ("traces", "spans")
    table = plain_table("service", *counts, "first", "last", "last received", right=counts)
    for each in services:
        times = (each.first_started_at, each.last_started_at, each.last_received_at)
        moments = (f"{datetime.datetime.fromtimestamp(at):%Y-%m-%d %H:%M}" for at in times)
        table.add_row(printable(each.name), f"{each.traces:,}", f"{each.spans:,}", *moments)
    return console().print(table)


@command(
    "gradewell traces delete --service shop",
    "gradewell traces delete --older-than-days 7",
    "gradewell traces delete --id 5b8efff798038103d269b633813fc60c",
)
def delete(
    service: Annotated[str | None, typer.Option(metavar="NAME", help="Of this service.")] = None,
    older_than_days: Annotated[
        float | None, typer.Option(metavar="N", help="Received longer ago. 0 means all.")
    ] = None,
    trace_id: Annotated[str | None, typer.Option("--id", metavar="HEX", help="This one.")] = None,
    store: StoreOption = None,
) -> None:
    """Delete the traces that meet every condition given. Runs keep the rows that they scored."""
    from gradewell._reports.wording import counted
    from gradewell._store import Store

    with Store(store, create=False) as opened:
        count = opened.traces.delete(
            service=service, older_than_days=older_than_days, trace_id=trace_id
        )
        tell(f"Deleted {counted(count, 'trace')}")
        opened.shrink()


app = group(
    "traces",
    "List and delete the traces that the server has received.",
    {"show": show, "delete": delete},
    "gradewell traces",
    "gradewell traces delete --service shop",
)
