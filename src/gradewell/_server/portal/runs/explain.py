"""Where a run fails. It has a tab of its own, since it reads every row."""

from functools import partial

from fastapi import APIRouter, Request, Response

from gradewell._core.errors import InputError
from gradewell._reports.explaining.cases import failures_of
from gradewell._reports.explaining.explanation import explanation_of
from gradewell._server.context import Server
from gradewell._server.portal.pages import link, render
from gradewell._server.portal.runs.rows import scored_run
from gradewell._server.portal.wording import plain

router = APIRouter()


@router.get("/runs/{run}/explain")
def explain(request: Request, server: Server, run: str, metric: str = "") -> Response:
    scored = scored_run(request, server, run)
    explanation, problem = None, None
    try:
        if not scored.record.is_active:
            explanation = explanation_of(failures_of(scored, metric or None))
    except InputError as error:
        problem = plain(str(error), server)
    severity = request.query_params.get("severity")
    return render(
        request,
        "run_explain.html",
        status=400 if problem else 200,
        run=scored.record,
        explanation=explanation,
        problem=problem,
        titles=scored.titles,
        metrics={each.name: each.measure.title for each in scored.table.main},
        rows=partial(link, "runs", scored.id, "rows", metric=metric or None, severity=severity),
        row=partial(link, "runs", scored.id, "rows", severity=severity),
    )
