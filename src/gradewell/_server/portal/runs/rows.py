"""A run's table of rows, and each row's page. All that is chosen is kept in the address."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self, TypeVar, get_args

from fastapi import APIRouter, Request, Response
from starlette.datastructures import QueryParams

from gradewell._api.library import add_run_rows
from gradewell._core.errors import InputError, NotFoundError
from gradewell._core.scores import SEVERITIES
from gradewell._reports.browsing.choosing import Order, RowFilter, Show, filtered_rows, row_lines
from gradewell._reports.failure_split import CAUSES
from gradewell._reports.listing import recounted
from gradewell._reports.live import watched
from gradewell._reports.rows.contents import Block, origins_in
from gradewell._reports.run import StoredRun
from gradewell._reports.table.columns import Positions, Table
from gradewell._reports.table.histogram import bins
from gradewell._server.context import Context, Server
from gradewell._server.portal.forms import Form, Posted
from gradewell._server.portal.pages import go, link, render
from gradewell._server.portal.wording import plain
from gradewell._store.runs import Run

router = APIRouter()

DEFECT_LINES = {name: line for name, line in SEVERITIES.items() if line}
_PAGE_SIZE = 50
_FILTERS = ("q", "show", "metric", "min", "max", "bar", "by", "value", "cause", "where")
_ORDERS = ("sort", "order")
_MOST_ORIGINS = 10  # of images; they go in a header

T = TypeVar("T")


def scored_run(
    request: Request, server: Context, reference: str, is_poll: bool = False
) -> StoredRun:
    """Under the defect threshold that the address names, if it names one."""
    run = recounted(server.store, server.store.runs.find(reference))
    scored = watched(server.store, run, is_poll=is_poll)
    line = _defect_line(request, scored.record)
    return scored.at_severity(line) if line else scored


def _defect_line(request: Request, run: Run) -> int | None:
    return None if run.is_active else DEFECT_LINES.get(request.query_params.get("severity", ""))


@router.get("/runs/{run}/rows")
def row_table(request: Request, server: Server, run: str) -> Response:
    query = request.query_params
    scored = scored_run(request, server, run)
    problem, page = None, 1
    try:
        wanted = _filter_in(query)
        positions = filtered_rows(scored, wanted)
        page = int(_number(query, "page", "The page") or 1)
        if (place := _number(query, "open", "The place")) and positions.size:
            return _open(request, scored, positions, int(place))
    except InputError as error:
        problem, wanted = plain(str(error), server), RowFilter()
        positions = filtered_rows(scored, wanted)[:0]
    page = max(1, min(page, math.ceil(positions.size / _PAGE_SIZE)))
    return render(
        request,
        "run_rows.html",
        status=400 if problem else 200,
        run=scored.record,
        problem=problem,
        wanted=wanted,
        causes=CAUSES,
        columns=scored.table.main,
        titles={each.name: each.measure.title for each in scored.table.main},
        bar_label=_bar_label(wanted, scored.table),
        lines=row_lines(
            scored,
            positions[(page - 1) * _PAGE_SIZE : page * _PAGE_SIZE],
            wanted.sort or wanted.metric,
        ),
        filters=_filters(query),
        page=page,
        page_size=_PAGE_SIZE,
        total=positions.size,
        keep_at=f"{link('runs', scored.id, 'rows')}?{query}",
        datasets=server.store.library.newest("dataset"),
    )


def _filters(query: QueryParams) -> dict[str, list[str]]:
    """What in an address chooses and orders a list's rows."""
    return {k: list(filter(None, query.getlist(k))) for k in (*_FILTERS, *_ORDERS, "severity")}


def _open(request: Request, run: StoredRun, positions: Positions, place: int) -> Response:
    """The row at a place in a list. A row's page asks for its neighbours so, and reads no table."""
    place = max(1, min(place, positions.size))
    [line] = row_lines(run, positions[place - 1 : place])
    where = {
        "repeat": line.repeat if line.repeat > 1 else None,
        "place": place,
        "of": positions.size,
    }
    filters = _filters(request.query_params)
    return go(request, link("runs", run.id, "rows", line.number, **where, **filters))


@router.post("/runs/{run}/rows")
def add_to_dataset(request: Request, server: Server, run: str, form: Posted) -> Response:
    query, scored = request.query_params, scored_run(request, server, run)
    picked_by = " and ".join(
        value if name in ("where", "show") else f"{name}={value}"
        for name, value in query.multi_items()
        if value and name not in ("page", *_ORDERS)
    )
    return keep_rows(request, form, scored, filtered_rows(scored, _filter_in(query)), picked_by)


def keep_rows(
    request: Request, form: Form, run: StoredRun, positions: Positions, picked_by: str
) -> Response:
    """Answer the form in keep_rows.html. Sent twice, it adds nothing the second time."""
    added = add_run_rows(run, positions.tolist(), form.text("name").strip(), picked_by)
    return go(request, link("datasets", added.version.name), str(added))


def _filter_in(query: QueryParams) -> RowFilter:
    metric, bar = query.get("metric") or None, _number(query, "bar", "The bar")
    return RowFilter(
        where=list(filter(None, query.getlist("where"))),
        search=query.get("q", ""),
        show=_choice(query.get("show"), get_args(Show)),
        metric=metric,
        low=_number(query, "min", "The lowest score"),
        high=_number(query, "max", "The highest score"),
        bar=int(bar) if metric and bar is not None and abs(bar) < 1000 else None,
        group=(query["by"], query.get("value", "")) if query.get("by") else None,
        cause=query.get("cause") or None,
        sort=query.get("sort") or None,
        order=_choice(query.get("order"), get_args(Order)),
    )


def _choice(given: str | None, options: tuple[T, ...]) -> T:
    return next((each for each in options if each == given), options[0])


def _number(query: Mapping[str, str], name: str, what: str) -> float | None:
    if not (text := query.get(name, "").strip()):
        return None
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise InputError(f'{what} must be a number, not "{text[:40]}".')


def _bar_label(wanted: RowFilter, table: Table) -> str | None:
    if wanted.bar is None or wanted.metric is None:
        return None
    each = table.named(wanted.metric)
    labels, _ = bins(each.scores, each.measure)
    return dict(enumerate(labels)).get(wanted.bar, "no such bar")


class ImageRules(NamedTuple):
    """How contents.html treats a page's images."""

    offered: list[str]  # the other hosts that the user may ask for
    allowed: list[str]
    is_veiled: bool

    @classmethod
    def of(cls, blocks: Iterable[Block], *, is_asked: bool, is_veiled: bool) -> Self:
        offered = origins_in(blocks)[:_MOST_ORIGINS]
        return cls(offered, offered if is_asked else [], is_veiled)


@router.get("/runs/{reference}/rows/{number}")
def row_page(
    request: Request,
    server: Server,
    reference: str,
    number: int,
    repeat: int = 1,
    images: str = "",
    place: int = 0,
    of: int = 0,
) -> Response:
    """`place` and `of` say where the row is in the list that it was opened from."""
    run = server.store.runs.find(reference)
    spec = run.spec
    if not 1 <= number <= spec.data.rows:
        raise NotFoundError(f"This run has rows 1 to {spec.data.rows:,}.")
    if not 1 <= repeat <= spec.repeats:
        raise NotFoundError(f"This row has repeats 1 to {spec.repeats:,}.")
    scored, filters = StoredRun(server.store, run), _filters(request.query_params)
    scored.defect_line = _defect_line(request, run)
    view = next(scored.views([number - 1])).repeats[repeat - 1]
    shown = ImageRules.of(view.blocks, is_asked=images == "1", is_veiled=view.is_flagged)
    context = {"run": run, "number": number, "repeat": repeat, "view": view, "images": shown}
    context |= {"place": place if 1 <= place <= of else None, "of": of, "filters": filters}
    context |= {
        "page": math.ceil(place / _PAGE_SIZE) if 1 <= place <= min(of, spec.data.rows) else 1,
        "has_line": bool(scored.defect_line),
    }
    return render(request, "row.html", status=200, image_origins=shown.allowed, **context)
