"""The list of runs, which is also the first page."""

import math

from fastapi import APIRouter, Request, Response

from gradewell._reports.listing import listed
from gradewell._server.context import Server
from gradewell._server.portal import run_actions, trend
from gradewell._server.portal.pages import go, render
from gradewell._server.portal.run_filter import filtered

router = APIRouter()
router.include_router(run_actions.router)
router.include_router(trend.router)

_PAGE_SIZE = 25


@router.get("/")
def home(request: Request) -> Response:
    return go(request, "/runs")


@router.get("/runs")
def list_runs(request: Request, server: Server, page: str = "") -> Response:
    found = filtered(request, server)
    asked = int(page) if page.isdecimal() and len(page) < 10 else 1
    number = max(1, min(asked, math.ceil(len(found.keys) / _PAGE_SIZE)))
    keys = found.keys[(number - 1) * _PAGE_SIZE : number * _PAGE_SIZE]
    lines = [listed(server.store, run) for run in server.store.run_search.load(keys)]
    return render(request, "runs.html", found=found, lines=lines, page=number, size=_PAGE_SIZE)
