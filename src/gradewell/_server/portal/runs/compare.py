"""Runs against a baseline. All of a comparison is in its address."""

import io
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from fastapi import APIRouter, Request, Response

from gradewell._core.errors import InputError, NotFoundError
from gradewell._core.values import whole_text
from gradewell._reports.browsing.choosing import RowFilter, filtered_rows
from gradewell._reports.comparisons.compared import Compared, compare_stored
from gradewell._reports.comparisons.comparison import Ranking
from gradewell._reports.comparisons.overview import overview
from gradewell._reports.comparisons.paired_runs import Rows
from gradewell._reports.comparisons.ranking import rank_runs
from gradewell._reports.explaining.cases import regressions_of
from gradewell._reports.explaining.explanation import explanation_of
from gradewell._reports.listing import listed
from gradewell._reports.measures import main_measures
from gradewell._reports.render.charts import trade_offs
from gradewell._reports.render.exports import COMPARISON_TYPES, write_comparisons, write_ranking
from gradewell._reports.render.html import findings_of
from gradewell._reports.render.side_by_side import side_by_side
from gradewell._reports.run import StoredRun
from gradewell._server.context import Context, Server
from gradewell._server.errors import problem_of
from gradewell._server.portal.forms import Posted
from gradewell._server.portal.pages import go, link, render
from gradewell._server.portal.runs.rows import keep_rows
from gradewell._store.runs import Run

router = APIRouter()

MOST_RUNS = 10
_MOST_LISTED = 100
_PAGE_SIZE = 20
_VIEWING = ("focus", "view", "rows", "metric", "where", "page")


class Choice(NamedTuple):
    baseline: str
    run: list[str]
    id_column: str | None
    cluster_by: str | None

    def address(self, *segments: str, **changes: object) -> str:
        return link("compare", *segments, **self._asdict() | changes)


@router.get("/compare")
def compare(request: Request, server: Server) -> Response:
    choice = _choice(request)
    if len({choice.baseline, *choice.run} - {""}) < 2:
        return _picker(request, server, choice)
    try:
        runs = _runs(server, choice)
        choice = choice._replace(baseline=runs[0].id, run=[run.id for run in runs[1:]])
        lasting = choice.address(**{name: request.query_params.get(name) for name in _VIEWING})
        if lasting != f"/compare?{request.scope['query_string'].decode('latin-1')}":
            return go(request, lasting)
        if any(run.is_active for run in runs):
            lines = [listed(server.store, run) for run in runs]
            return render(request, "compare_waiting.html", lines=lines)
        every = compare_stored(server.store, runs, choice.id_column, choice.cluster_by)
    except InputError as error:
        problem = problem_of(error, server)
        return _picker(request, server, choice, problem.message, problem.status)
    shown = _focused(request, every)
    page: dict[str, Any] = {"choice": choice, "runs": runs, "every": every, "shown": shown}
    page["overview"] = overview(every)  # lazy, since only several runs show it
    page["address"] = str(request.base_url).removesuffix("/") + lasting
    if request.query_params.get("view") == "rows":
        page |= {"keep_at": lasting, "datasets": server.store.library.newest("dataset")}
        return render(request, "compare_rows.html", **page, **_rows(request, shown))
    if request.query_params.get("view") == "explain":
        page["explanation"] = explanation_of(regressions_of(shown.runs))
        page["titles"] = shown.runs.candidate.titles
        focus = request.query_params.get("focus")
        has_direction = any(
            each.wants_more is not None for each in main_measures(shown.runs.measures)
        )
        shown_rows = "worse" if has_direction else "differing"
        page["rows"] = partial(choice.address, focus=focus, view="rows", rows=shown_rows)
        page["row"] = partial(link, "runs", str(shown.runs.candidate.id), "rows")
        return render(request, "compare_explain.html", **page)
    if request.query_params.get("view") == "ranking":
        try:
            ranking = _ranking(request, server, choice, runs)
            page |= {"ranking": ranking, "trade_offs": trade_offs(ranking)}
        except InputError as error:
            choices = {key: measure.caption for key, measure in shown.metrics.items()}
            page |= {"ranking": None, "choices": choices}
            page["problem"] = problem_of(error, server).message
        return render(request, "compare_ranking.html", **page)
    return render(request, "compare_summary.html", **page, found=findings_of(shown))


@router.post("/compare")
def add_to_dataset(request: Request, server: Server, form: Posted) -> Response:
    """The rows of the list at the same address, as the candidate has them."""
    choice = _choice(request)
    every = compare_stored(server.store, _runs(server, choice), choice.id_column, choice.cluster_by)
    shown = _focused(request, every)
    found = _rows(request, shown)
    positions = shown.runs.positions[1, found["indexes"]]
    picked_by = f"{found['kind']} against run {shown.comparison.baseline_id}"
    if metric := found["metric"]:
        picked_by += f" on {metric.name}"
    run = StoredRun.find(server.store, shown.comparison.candidate_id or "")
    return keep_rows(request, form, run, positions, picked_by)


def _focused(request: Request, every: list[Compared]) -> Compared:
    focus = request.query_params.get("focus")
    return next((each for each in every if each.comparison.candidate_id == focus), every[0])


@router.get("/compare/choose")
def choose(request: Request, server: Server) -> Response:
    return _picker(request, server, _choice(request))


@router.get("/compare/export/{kind}")
def export(request: Request, server: Server, kind: str) -> Response:
    if kind not in COMPARISON_TYPES:
        raise NotFoundError(f"A comparison can be downloaded as {', '.join(COMPARISON_TYPES)}.")
    choice = _choice(request)
    runs = _runs(server, choice)
    file = io.StringIO()
    if request.query_params.get("view") == "ranking":
        write_ranking(_ranking(request, server, choice, runs), kind, file)
    else:
        every = compare_stored(server.store, runs, choice.id_column, choice.cluster_by)
        write_comparisons(every, kind, file)
    headers = {"content-disposition": f'attachment; filename="comparison.{kind}"'}
    return Response(whole_text(file.getvalue()), headers=headers, media_type=COMPARISON_TYPES[kind])


def _ranking(request: Request, server: Context, choice: Choice, runs: list[Run]) -> Ranking:
    scored = [StoredRun(server.store, run) for run in runs]
    return rank_runs(
        scored, request.query_params.get("metric"), choice.id_column, choice.cluster_by
    )


def _choice(request: Request) -> Choice:
    query = request.query_params
    runs = [each for each in query.getlist("run") if each]
    options = (query.get(name) or None for name in ("id_column", "cluster_by"))
    return Choice(query.get("baseline", ""), runs, *options)


def _runs(server: Context, choice: Choice) -> list[Run]:
    """The baseline first, and none twice."""
    references = list(dict.fromkeys(filter(None, [choice.baseline, *choice.run])))
    if len(references) > MOST_RUNS + 1:
        raise InputError(f"Choose a baseline and at most {MOST_RUNS} runs to compare with it.")
    runs = list({run.id: run for run in map(server.store.runs.find, references)}.values())
    if len(runs) < 2:
        raise InputError("Choose a baseline and at least one other run.")
    baseline = runs[0] if choice.baseline else min(runs, key=lambda run: run.created_at)
    return [baseline, *(run for run in runs if run is not baseline)]


def _picker(
    request: Request, server: Context, choice: Choice, problem: str = "", status: int = 200
) -> Response:
    found = {}
    for reference in filter(None, [choice.baseline, *choice.run[:_MOST_LISTED]]):
        try:
            found[reference] = server.store.runs.find(reference)
        except InputError as error:
            problem = problem or problem_of(error, server).message
    recent = server.store.runs.recent(_MOST_LISTED)
    runs = list({run.id: run for run in (*recent, *found.values())}.values())
    return render(
        request,
        "compare_picker.html",
        status=status,
        problem=problem,
        choice=choice,
        runs=runs,
        is_cut=len(recent) == _MOST_LISTED,
        baseline=found.get(choice.baseline),
        ticked={found[each].id for each in choice.run if each in found},
    )


def _rows(request: Request, shown: Compared) -> dict[str, Any]:
    """A filter or a page that does not exist gives way to one that does."""
    query = request.query_params
    metric = shown.metrics.get(query.get("metric", ""))
    by_kind = shown.rows(metric.key if metric else None)
    if where := query.get("where"):
        chosen = filtered_rows(shown.runs.candidate, RowFilter([where], order="data"))
        inside = np.isin(shown.runs.positions[1], chosen)
        by_kind = {each: found[inside[found]] for each, found in by_kind.items()}
    measures = [metric] if metric else list(shown.metrics.values())
    has_direction = any(each.wants_more is not None for each in measures)
    if not has_direction:  # then only a lost score is worse, and a count of 0 would mislead
        by_kind = {k: x for k, x in by_kind.items() if len(x) or k not in ("worse", "better")}
    kind: Rows = next((each for each in by_kind if each == query.get("rows")), "all")
    total, asked = len(by_kind[kind]), query.get("page", "")[:12]
    page = max(min(int(asked) if asked.isdecimal() else 1, -(-total // _PAGE_SIZE)), 1)
    indexes = by_kind[kind][(page - 1) * _PAGE_SIZE : page * _PAGE_SIZE].tolist()
    return {
        "has_direction": has_direction,
        "undirected": shown.undirected(metric.key if metric else None),
        "metric": metric,
        "kind": kind,
        "indexes": by_kind[kind],
        "total": total,
        "counts": {each: len(found) for each, found in by_kind.items()},
        "page": page,
        "page_size": _PAGE_SIZE,
        "pairs": list(side_by_side(shown.runs, indexes, measures)),
    }
