"""The three things to do with a finished draft."""

from fastapi import Request, Response
from msgspec import json, structs

from gradewell._engine.definition import Definition
from gradewell._engine.library import DATASET_PREFIX
from gradewell._prompts.yaml_text import yaml_of
from gradewell._server.portal.compare import MOST_RUNS
from gradewell._server.portal.new.page import show
from gradewell._server.portal.new.rows import saved
from gradewell._server.portal.new.setup import Setup
from gradewell._server.portal.new.trial import try_out
from gradewell._server.portal.pages import go, link
from gradewell._server.submission import checked, submit

_HEADING = "# Run it in the server's folder, which has the dataset: gradewell run eval.yaml\n"


def start(request: Request, setup: Setup) -> Response:
    runs = submit(setup.server, _with_saved_data(setup), None)
    if len(runs) == 1:
        return go(request, link("runs", runs[0].id))
    notice = f"Started {len(runs)} runs, one for each variant."
    if not setup.picks or len(runs) > MOST_RUNS + 1:
        return go(request, link("runs"), notice)
    return go(request, link("compare", baseline=runs[0].id, run=[r.id for r in runs[1:]]), notice)


def download(request: Request, setup: Setup) -> Response:
    headers = {"content-disposition": 'attachment; filename="eval.yaml"'}
    text = yaml_of(json.decode(json.encode(_with_saved_data(setup))))
    return Response(_HEADING + text, 200, headers, "application/yaml")


def try_first_rows(request: Request, setup: Setup) -> Response:
    with checked(setup.server, setup.definition(), setup.data.first_rows()) as plans:
        trials = try_out(plans)
    return show(request, setup, trials=trials)


def _with_saved_data(setup: Setup) -> Definition:
    definition, data = setup.definition(), setup.data
    with checked(setup.server, definition, data.first_rows()):  # so a refusal saves nothing
        version = saved(data, setup.draft, setup.server.store)
    return structs.replace(definition, data=DATASET_PREFIX + version.reference)


FINISHES = {"submit": start, "download": download, "try": try_first_rows}
