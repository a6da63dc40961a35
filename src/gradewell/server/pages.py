"""The pages for people: a run's report, and the API's reference."""

import io

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from gradewell.reports.gate_results import Gating
from gradewell.reports.html import write_run
from gradewell.reports.html.page import write_page
from gradewell.reports.report import Report
from gradewell.server.context import Server

router = APIRouter(include_in_schema=False)


@router.get("/")
async def home() -> Response:
    return RedirectResponse("docs")


@router.get("/docs")
def api_reference(request: Request) -> Response:
    page = io.StringIO()
    operations = [
        {"method": method.upper(), "path": path, "tags": ["other"], **operation}
        for path, methods in request.app.openapi()["paths"].items()
        for method, operation in methods.items()
    ]
    write_page("api.html", page, operations=operations)
    return HTMLResponse(page.getvalue())


@router.get("/runs/{run}")
def run_page(server: Server, run: str) -> Response:
    page = io.StringIO()
    write_run(Report(server.store, server.store.runs.find(run)), Gating([]), page)
    return HTMLResponse(page.getvalue())
