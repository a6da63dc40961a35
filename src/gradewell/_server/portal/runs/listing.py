"""The list of runs, which is also the first page, and a metric's trend over them."""

import math
from dataclasses import dataclass
from typing import get_args

from fastapi import APIRouter, Request, Response

from gradewell._api.gating import verdict_on
from gradewell._core.spec import RunStatus
from gradewell._engine.job import is_file_reference
from gradewell._reports.listing import MOST_TO_ADD_UP, ListedRun, listed, measures_in, trend_of
from gradewell._reports.render.charts import trend_chart
from gradewell._reports.run import StoredRun
from gradewell._server.context import Context, Server
from gradewell._server.portal.pages import go, render
from gradewell._store import Store
from gradewell._store.run_search import RunFilter
from gradewell._store.runs import Run

router = APIRouter()

_PAGE_SIZE = 25
_MOST_RUNS = 60  # in a trend
_MOST_TAGS = 200  # in the menu; any other is a link on its runs


@dataclass(frozen=True)
class Filtered:
    """The runs that pass the filters in the address."""

    wanted: RunFilter
    keys: list[int]  # the newest first
    tags: list[str]
    statuses: tuple[str, ...] = get_args(RunStatus)


def filtered(request: Request, server: Context, status: str | None = None) -> Filtered:
    asked = request.query_params
    if status is None:
        status = asked["status"] if asked.get("status") in Filtered.statuses else ""
    wanted = RunFilter(asked.get("q", ""), asked.get("tag", ""), status)
    keys, tags = server.store.run_search.matching(wanted)
    offered = {tag for tag, _ in tags.most_common(_MOST_TAGS)} | {wanted.tag}
    return Filtered(wanted, keys, sorted(offered - {""}, key=str.casefold))


@router.get("/")
def home(request: Request) -> Response:
    return go(request, "/runs")


@router.get("/runs")
def list_runs(request: Request, server: Server, page: str = "") -> Response:
    found = filtered(request, server)
    asked = int(page) if page.isdecimal() and len(page) < 10 else 1
    number = max(1, min(asked, math.ceil(len(found.keys) / _PAGE_SIZE)))
    keys = found.keys[(number - 1) * _PAGE_SIZE : number * _PAGE_SIZE]
    lines = [_line(server.store, run) for run in server.store.run_search.load(keys)]
    return render(request, "runs.html", found=found, lines=lines, page=number, size=_PAGE_SIZE)


def _line(store: Store, run: Run) -> ListedRun:
    """A small run that has only just ended may not have its verdict yet."""
    line = listed(store, run)
    is_due = run.spec.gates and run.status == "completed" and line.gating is None
    if (
        is_due
        and run.spec.size <= MOST_TO_ADD_UP
        and not is_file_reference(run.spec.baseline or "")
    ):
        return line._replace(gating=verdict_on(StoredRun(store, run)))
    return line


@router.get("/trend")
def show_trend(request: Request, server: Server, metric: str = "") -> Response:
    found = filtered(request, server, status="completed")
    store = server.store
    lines = [listed(store, run) for run in store.run_search.load(found.keys[:_MOST_RUNS])]
    measures = measures_in(lines)
    measure = measures.get(metric) or next(iter(measures.values()), None)
    return render(
        request,
        "trend.html",
        found=found,
        considered=len(lines),
        labels={key: each.caption for key, each in measures.items()},
        is_missing=bool(metric) and metric not in measures,
        measure=measure,
        chart=measure and trend_chart(trend_of(lines, measure), measure),
    )
