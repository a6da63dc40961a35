"""A run's table of rows. All that is chosen is kept in the address."""

import math
from collections.abc import Mapping
from typing import TypeVar, get_args

from fastapi import APIRouter, Request, Response

from gradewell._core.errors import InputError
from gradewell._core.scores import SEVERITIES
from gradewell._reports.html.charts import bins
from gradewell._reports.report import Report
from gradewell._reports.rows.row_filter import Order, RowFilter, Show, column_named, filtered_rows
from gradewell._reports.rows.row_lines import row_lines
from gradewell._reports.so_far import summary_so_far
from gradewell._reports.table.defect_lines import at_severity
from gradewell._reports.table.metric_columns import MetricColumn, metric_columns
from gradewell._server.context import Context, Server
from gradewell._server.portal.pages import render
from gradewell._server.portal.wording import plain

router = APIRouter()

DEFECT_LINES = {name: line for name, line in SEVERITIES.items() if line}
_PAGE_SIZE = 50

T = TypeVar("T")


def report_for(request: Request, server: Context, reference: str) -> Report:
    """Under the defect threshold that the address names, if it names one."""
    report = Report(server.store, server.store.runs.find(reference))
    if report.run.is_active:
        report.summary = summary_so_far(server.store, report.run)
    elif line := DEFECT_LINES.get(request.query_params.get("severity", "")):
        return at_severity(report, line)
    return report


@router.get("/runs/{run}/rows")
def row_table(request: Request, server: Server, run: str) -> Response:
    query = request.query_params
    report = report_for(request, server, run)
    columns = metric_columns(report)
    problem, page = None, 1
    try:
        wanted = _filter_in(query)
        positions = filtered_rows(report, wanted)
        page = int(_number(query, "page", "The page") or 1)
    except InputError as error:
        problem, wanted = plain(str(error), server), RowFilter()
        positions = filtered_rows(report, wanted)[:0]
    page = max(1, min(page, math.ceil(positions.size / _PAGE_SIZE)))
    return render(
        request,
        "run_rows.html",
        status=400 if problem else 200,
        run=report.run,
        problem=problem,
        wanted=wanted,
        columns=columns,
        bar_label=_bar_label(wanted, columns),
        lines=row_lines(report, positions[(page - 1) * _PAGE_SIZE : page * _PAGE_SIZE]),
        page=page,
        page_size=_PAGE_SIZE,
        total=positions.size,
    )


def _filter_in(query: Mapping[str, str]) -> RowFilter:
    metric, bar = query.get("metric") or None, _number(query, "bar", "The bar")
    return RowFilter(
        search=query.get("q", ""),
        show=_choice(query.get("show"), get_args(Show)),
        metric=metric,
        low=_number(query, "min", "The lowest score"),
        high=_number(query, "max", "The highest score"),
        bar=int(bar) if metric and bar is not None and abs(bar) < 1000 else None,
        group=(query["by"], query.get("value", "")) if query.get("by") else None,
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


def _bar_label(wanted: RowFilter, columns: list[MetricColumn]) -> str | None:
    if wanted.bar is None or wanted.metric is None:
        return None
    each = column_named(wanted.metric, columns)
    labels, _ = bins(each.column.means, each.metric, is_rate=each.summary.is_rate)
    return dict(enumerate(labels)).get(wanted.bar, "no such bar")
