"""Runs on a server: `run --server`, `push` and `pull`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradewell._cli.console import (
    JsonOption,
    OutputOption,
    RunArgument,
    StoreOption,
    command,
    print_json,
    tell,
)
from gradewell._cli.execution import Ending, Presentation, conclude
from gradewell._cli.exit_codes import Exit

if TYPE_CHECKING:
    from gradewell._api.client import Client
    from gradewell._engine.definition import Definition

_Server = Annotated[
    str, typer.Option(metavar="URL", help="A gradewell server. Its key goes in GRADEWELL_API_KEY.")
]


def run_on_server(
    server: str, definition: "Definition", folder: Path, outputs: list[str], how: Presentation
) -> Exit:
    from gradewell._api.client import Client
    from gradewell._api.gating import pinned_baseline
    from gradewell._api.remote import start_runs
    from gradewell._engine.job import baseline_from, source_in
    from gradewell._reports.browsing.slices import check_slices
    from gradewell._reports.gates.conditions import parse_gates
    from gradewell._reports.render.exports import export_paths

    baseline = definition.baseline
    baseline = baseline and pinned_baseline(baseline_from(baseline, folder), how.store)
    parse_gates(definition.gates, has_baseline=bool(baseline))
    export_paths(outputs, source_in(definition.data, folder), 1)  # before anything is spent
    client = Client(server)
    ids = start_runs(client, definition, definition.data, folder, partial(check_slices, how.by))
    paths = export_paths(outputs, None, len(ids))
    endings = [
        _follow(client, run_id, files, how, definition.gates, baseline)
        for run_id, files in zip(ids, paths, strict=True)
    ]
    if how.as_json:
        print_json([each.numbers for each in endings] if len(ids) > 1 else endings[0].numbers)
    return max(ending.code for ending in endings)


def _follow(
    client: "Client",
    run_id: str,
    files: list[Path],
    how: Presentation,
    gates: list[str],
    baseline: str | None,
) -> Ending:
    from gradewell._api.gating import gate_run, keep_verdict
    from gradewell._api.remote import followed
    from gradewell._engine.runner import Runner

    tell(f"Following {client.run_url(run_id)}. Ctrl-C leaves it running there.")
    with followed(client, run_id, how.store, Runner(), progress=True) as scored:
        gating = gate_run(scored, gates, baseline, scored.store)
        if gating.results:
            keep_verdict(scored, gating)
        return conclude(scored, gating, baseline, files, how)


@command("gradewell push latest --server http://127.0.0.1:7420")
def push(server: _Server, run: RunArgument = "latest", store: StoreOption = None) -> None:
    """Copy a finished run to a server, for the team to see. It stays here too."""
    from gradewell._api import remote

    print(remote.push(run, server, store=store))


@command("gradewell pull 3fa9 --server http://127.0.0.1:7420")
def pull(
    server: _Server,
    run: RunArgument = "latest",
    output: OutputOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> Exit:
    """Wait for a server's run to end, copy it to this store, and show it."""
    from gradewell._api.client import Client
    from gradewell._reports.render.exports import export_path

    files = [export_path(each) for each in output or []]
    ending = _follow(Client(server), run, files, Presentation(store, as_json), [], None)
    if as_json:
        print_json(ending.numbers)
    return ending.code
