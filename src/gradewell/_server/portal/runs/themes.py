"""Stating what a run's themes would cost, and then finding them with a judge of the server's."""

import secrets
from collections.abc import Mapping
from functools import partial

from fastapi import APIRouter, Request, Response

from gradewell._api.explain import cases_of
from gradewell._api.themes import ThemeFinder
from gradewell._core.errors import InputError
from gradewell._core.spec import Limits
from gradewell._reports.explaining.cases import Cases
from gradewell._reports.run import StoredRun
from gradewell._server.context import Context, Server
from gradewell._server.errors import problem_of
from gradewell._server.portal.forms import Posted
from gradewell._server.portal.pages import go, here, link, render
from gradewell._server.portal.runs.rows import scored_run

router = APIRouter()

_LEAST_BUDGET = 10_000


@router.get("/runs/{run}/themes")
def offer(request: Request, server: Server, run: str) -> Response:
    query, scored = request.query_params, scored_run(request, server, run)
    back = _explanation_page(scored, query)
    errand = server.errands.latest(scored.id)
    page = partial(render, request, "run_themes.html", run=scored.record, back=back)
    if errand and errand.is_running:
        return page(is_running=True)
    error = errand.error if errand and query.get("started") else None
    if query.get("started") and not error:
        return go(request, back)
    judge, statement, budget = _judge(server, query), None, None
    try:
        finder = ThemeFinder(_cases(server, scored, query), server.policy.connect(judge), Limits())
        forecast = finder.forecast()
        statement, budget = (
            finder.statement(forecast),
            max(2 * forecast.total_tokens, _LEAST_BUDGET),
        )
    except InputError as refusal:
        error = refusal
    return page(
        status=200 if statement else 400,
        is_running=False,
        problem=error and problem_of(error, server).message,
        judges=server.policy.models,
        judge=judge,
        statement=statement,
        budget=budget,
        token=secrets.token_hex(8),
    )


@router.post("/runs/{run}/themes")
def start(request: Request, server: Server, run: str, form: Posted) -> Response:
    query, scored = request.query_params, scored_run(request, server, run)
    try:
        limits = Limits(token_budget=int(form.text("token_budget")))
    except ValueError:
        raise InputError("The cap on tokens must be a whole number above 0.") from None
    judge = server.policy.connect(_judge(server, query))
    finder = ThemeFinder(_cases(server, scored, query), judge, limits)
    server.errands.start(scored.id, form.text("token"), partial(finder.find, progress=False))
    return go(request, here(request, started=1))


def _judge(server: Context, query: Mapping[str, str]) -> str | None:
    return query.get("judge") or server.policy.judge or next(iter(server.policy.models), None)


def _cases(server: Context, scored: StoredRun, query: Mapping[str, str]) -> Cases:
    before = [StoredRun.find(server.store, query["baseline"])] if query.get("baseline") else []
    metric, id_column, cluster_by = (
        query.get(n) or None for n in ("metric", "id_column", "cluster_by")
    )
    return cases_of([*before, scored], metric, id_column, cluster_by)


def _explanation_page(scored: StoredRun, query: Mapping[str, str]) -> str:
    if baseline := query.get("baseline"):
        pairing = {name: query.get(name) for name in ("id_column", "cluster_by")}
        return link("compare", baseline=baseline, run=scored.id, **pairing, view="explain")
    chosen = {name: query.get(name) for name in ("metric", "severity")}
    return link("runs", scored.id, "explain", **chosen)
