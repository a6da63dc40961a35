"""Themes and audits: a page states the cost, and then starts one with a judge of the server's."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

from fastapi import APIRouter, Request, Response
from msgspec import structs

from gradewell._api.auditing.audit import Auditor
from gradewell._api.auditing.subjects import Choice, has_judge
from gradewell._api.explain import cases_of
from gradewell._api.result import RunFinder
from gradewell._api.themes import ThemeFinder
from gradewell._api.worker import user_code_in
from gradewell._core.errors import InputError
from gradewell._core.scores import Usage
from gradewell._core.spec import Limits
from gradewell._models.connection import Connection
from gradewell._reports.listing import models_of
from gradewell._reports.run import StoredRun
from gradewell._reports.wording import spending
from gradewell._server.context import Context, Server
from gradewell._server.errors import problem_of
from gradewell._server.portal.forms import Posted
from gradewell._server.portal.pages import go, here, link, render
from gradewell._server.portal.runs.rows import scored_run

router = APIRouter()

Kind = Literal["themes", "audit"]
Query = Mapping[str, str]

_LEAST_BUDGET = 10_000


class Offer(NamedTuple):
    statement: str
    forecast: Usage
    work: Callable[[], object]


@router.get("/runs/{run}/ask/{kind}")
def state_cost(request: Request, server: Server, run: str, kind: Kind) -> Response:
    query, scored = request.query_params, scored_run(request, server, run)
    back, errand = _page_with_result(kind, scored, query), server.errands.latest((kind, scored.id))
    page = partial(render, request, "run_errand.html", run=scored.record, kind=kind, back=back)
    if errand and errand.is_running:
        return page(is_running=True)
    error = errand.error if errand and query.get("started") else None
    if query.get("started") and not error:
        return go(request, back)
    judge, offer = _judge(server, scored, query), None
    try:
        offer = _OFFERS[kind](server, scored, query, server.policy.connect(judge), Limits())
    except InputError as refusal:
        error = refusal
    return page(
        status=200 if offer else 400,
        is_running=False,
        problem=error and problem_of(error, server).message,
        judges=server.policy.models,
        judge=judge,
        offer=offer,
        budget=offer and max(2 * offer.forecast.total_tokens, _LEAST_BUDGET),
    )


@router.post("/runs/{run}/ask/{kind}")
def start(request: Request, server: Server, run: str, kind: Kind, form: Posted) -> Response:
    query, scored = request.query_params, scored_run(request, server, run)
    try:
        limits = Limits(token_budget=int(form.text("token_budget")))
    except ValueError:
        raise InputError("The cap on tokens must be a whole number above 0.") from None
    judge = server.policy.connect(_judge(server, scored, query))
    offer = _OFFERS[kind](server, scored, query, judge, limits)
    server.errands.start((kind, scored.id), offer.work)
    return go(request, here(request, started=1))


def _themes(
    server: Context, run: StoredRun, query: Query, judge: Connection, limits: Limits
) -> Offer:
    before = [StoredRun.find(server.store, query["baseline"])] if query.get("baseline") else []
    options = (query.get(name) or None for name in ("metric", "id_column", "cluster_by"))
    finder = ThemeFinder(cases_of([*before, run], *options), judge, limits)
    forecast = finder.forecast()
    return Offer(finder.statement(forecast), forecast, partial(finder.find, progress=False))


def _audit(server: Context, run: StoredRun, _: Query, judge: Connection, limits: Limits) -> Offer:
    built = [step for step in run.spec.evaluators if has_judge(step) and step.definition]
    if user_code_in(structs.replace(run.spec, target=None, evaluators=built)):
        raise InputError(f"This audit would run code of yours. Use: gradewell audit {run.id}")
    auditor = Auditor(RunFinder(server.store), run.id, Choice(judges=[judge]), limits)
    forecast = Usage.total(auditor.forecast().values())
    statement = f"The audit takes {spending(forecast, judge.model)}."
    return Offer(statement, forecast, partial(auditor.audit, progress=False))


_OFFERS = {"themes": _themes, "audit": _audit}


def _judge(server: Context, run: StoredRun, query: Query) -> str | None:
    """The one that is chosen, or else the run's own if the server offers it."""
    if chosen := query.get("judge"):
        return chosen
    for _, model in (each for step in run.spec.evaluators for each in models_of(step)):
        with suppress(InputError):
            return server.policy.model_named(model)
    return server.policy.judge or next(iter(server.policy.models), None)


def _page_with_result(kind: Kind, run: StoredRun, query: Query) -> str:
    if kind == "audit":
        return link("runs", run.id)
    if baseline := query.get("baseline"):
        pairing = {name: query.get(name) for name in ("id_column", "cluster_by")}
        return link("compare", baseline=baseline, run=run.id, **pairing, view="explain")
    return link("runs", run.id, "explain", **{n: query.get(n) for n in ("metric", "severity")})
