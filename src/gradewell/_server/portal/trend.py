"""A metric over the runs."""

from fastapi import APIRouter, Request, Response

from gradewell._reports.listing import listed, measures_in, trend_of
from gradewell._reports.render.charts import trend_chart
from gradewell._server.context import Server
from gradewell._server.portal.pages import render
from gradewell._server.portal.run_filter import filtered

router = APIRouter()

_MOST_RUNS = 60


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
        labels={key: each.label for key, each in measures.items()},
        is_missing=bool(metric) and metric not in measures,
        measure=measure,
        chart=measure and trend_chart(trend_of(lines, measure), measure),
    )
