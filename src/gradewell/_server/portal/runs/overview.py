"""A run's overview."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from fastapi import APIRouter, Request, Response

from gradewell._api.auditing.subjects import has_judge
from gradewell._api.gating import verdict_on
from gradewell._core.errors import InputError
from gradewell._core.scores import Metric
from gradewell._core.spec import StepSpec
from gradewell._evaluators.catalog import CATEGORIES, keywords, title_of
from gradewell._evaluators.listing import Listing, listings
from gradewell._reports.audit.result import audits_of
from gradewell._reports.breaches import breaches_of, is_policy_attack
from gradewell._reports.browsing.choosing import RowFilter, filtered_rows, row_lines, rows_that
from gradewell._reports.browsing.reading import reading_of
from gradewell._reports.browsing.slices import grouping_columns, slices_of
from gradewell._reports.gates.conditions import Gating
from gradewell._reports.measures import titled
from gradewell._reports.render.html import MetricCard, latency_of, metric_cards
from gradewell._reports.run import StoredRun
from gradewell._reports.set_up import set_up_of
from gradewell._reports.table.blocks import State
from gradewell._server.context import Context, Server
from gradewell._server.portal.pages import link, render
from gradewell._server.portal.runs.rows import DEFECT_LINES, scored_run
from gradewell._server.portal.wording import plain

router = APIRouter()

_ROWS_SHOWN = 3
_MOST_UNGROUPED = 4


class Described(NamedTuple):
    card: MetricCard
    about: str | None
    category: str | None


@router.get("/runs/{run}")
def overview(request: Request, server: Server, run: str) -> Response:
    scored = scored_run(request, server, run, is_poll=True)
    of_steps = (titled(text, scored.titles) for text in scored.step_warnings())
    context: dict[str, Any] = {
        "run": scored.record,
        "summary": scored.summary,
        "titles": scored.titles,
        "warnings": [plain(text, server) for text in (*scored.spec.warnings, *of_steps)],
        "cut_off": scored.summary.cut_off,
        "set_up": set_up_of(scored.record.spec),
    }
    if scored.record.is_active:
        # A poll reads only a share of a large run's rows.
        context["is_read"] = (
            scored.record.is_retrying and not scored.table.rows_where(State.ABSENT).any()
        )
        return render(request, "run_live.html", measured=scored.measured, **context)
    severity = request.query_params.get("severity")
    reading, sections = reading_of(scored.table), _sections(scored)
    named = {concern.measure.name for concern in reading.concerns}
    failing = (each for part in sections.values() for each in part if each.card.name in named)
    has_scores = any(step.metrics for step in scored.summary.evaluators)
    troubled = max(reading.failed, reading.errors)
    shown = min(troubled, _ROWS_SHOWN) if has_scores else _ROWS_SHOWN
    return render(
        request,
        "run_overview.html",
        **context,
        **_slices(scored, request.query_params, server),
        reading=reading,
        failed=int(rows_that(scored, "failed").sum()),
        breaches=breaches_of(scored) if is_policy_attack(scored) else None,
        has_crashes=bool(scored.summary.target and scored.summary.target.errors),
        lines=row_lines(scored, filtered_rows(scored, RowFilter())[:shown]),
        gating=verdict_on(scored) if scored.status == "completed" else Gating([]),
        sections=sections,
        failure_split=scored.failure_split,
        audits=audits_of(scored),
        can_audit=any(map(has_judge, scored.spec.evaluators)),
        only_overlap_failed={e.category for e in failing} == {"text"},
        defect_lines={c.metric.defect_at for c in scored.table.main if c.metric.kind == "severity"},
        severities=DEFECT_LINES,
        latency=latency_of(scored),
        rows=partial(link, "runs", scored.record.id, "rows", severity=severity),
        partial=partial,
    )


def _slices(scored: StoredRun, query: Mapping[str, str], server: Context) -> dict[str, Any]:
    slices, problem = {}, None
    columns = grouping_columns(scored)
    if by := query.get("by"):
        columns = list(dict.fromkeys([*columns, by]))
        try:
            slices = slices_of(scored, by)
        except InputError as error:
            problem = plain(str(error), server)
    return {"by": by, "columns": columns, "slices": slices, "slice_problem": problem}


def _sections(scored: StoredRun) -> dict[str, list[Described]]:
    """The metrics under their headings: one for them all, or one for each category."""
    steps = {step.name: step for step in scored.record.spec.evaluators}
    cards = metric_cards(scored)
    sections: dict[str, list[Described]] = {}
    for card in cards:
        listing = _listing(steps[card.step], card.summary.metric)
        title = CATEGORIES[listing.category] if listing else "Your own metrics"
        described = Described(card, None, None)
        if listing:
            described = Described(card, _about(listing, card.summary.metric), listing.category)
        sections.setdefault(title if len(cards) > _MOST_UNGROUPED else "", []).append(described)
    return sections


def _about(listing: Listing, metric: Metric) -> str:
    """A label beside scores sums them up, so the description of their scale is not its own."""
    if metric.is_label and metric.name == listing.name and len(listing.scales) > 1:
        others = ", ".join(title_of(name) for name in listing.scales if name != metric.name)
        return f"The share of rows with a defect in any of these: {others}."
    return listing.description.replace("`", "")


def _listing(step: StepSpec, metric: Metric) -> Listing | None:
    """Of the built-in evaluator that measures this and the least besides."""
    # One that was given a literal key has no definition, and is known by its metric alone.
    is_built_in = step.definition is None or step.definition.get("use") in keywords()
    if not is_built_in or "code" in step.config:
        return None
    measuring = (each for each in listings() if metric.name in each.scales and not each.package)
    return min(measuring, key=lambda each: len(each.scales), default=None)
