"""The flows that this server offers. Showing one runs none of its code."""

from dataclasses import dataclass

from fastapi import APIRouter, Request, Response

from gradewell._core.errors import InputError, NotFoundError
from gradewell._flows.outline import Outline, outline_of
from gradewell._reports.listing import flow_file_of
from gradewell._server.context import Context, Server
from gradewell._server.errors import without_paths
from gradewell._server.portal.library.past_runs import past_runs
from gradewell._server.portal.pages import render

router = APIRouter()


@dataclass(frozen=True)
class Shown:
    name: str
    outline: Outline | None
    problem: str | None = None


@router.get("/flows")
def list_flows(request: Request, server: Server) -> Response:
    flows = [_shown(server, name) for name in server.policy.settings.flows]
    return render(request, "flows.html", flows=flows)


@router.get("/flows/{name:path}")
def show_flow(request: Request, server: Server, name: str) -> Response:
    if name not in server.policy.settings.flows:
        raise NotFoundError(f'This server has no flow "{name}".')
    flow = _shown(server, name)
    file = flow.outline and str(flow.outline.file)
    past = file and past_runs(server.store, file, lambda step: flow_file_of(step) == file)
    return render(request, "flow.html", flow=flow, past=past)


def _shown(server: Context, name: str) -> Shown:
    settings = server.policy.settings
    try:
        return Shown(name, outline_of(settings.folder / settings.flows[name]))
    except InputError as error:
        return Shown(name, None, without_paths(str(error), server))
