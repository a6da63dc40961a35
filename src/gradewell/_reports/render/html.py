"""A run or a comparison as one HTML file that opens offline. The portal shares its parts."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from importlib.resources import files
from typing import NamedTuple, TextIO

import jinja2
import msgspec
import numpy as np
from markupsafe import Markup

from gradewell import __version__
from gradewell._core.scores import Metric
from gradewell._reports import wording
from gradewell._reports.breaches import breaches_of, is_policy_attack
from gradewell._reports.browsing.choosing import mark_of, rows_that, worst_rows
from gradewell._reports.comparisons.compared import Compared
from gradewell._reports.comparisons.comparison import Change, Comparison, Ranking
from gradewell._reports.comparisons.jailbreak import JailbreakResult
from gradewell._reports.comparisons.overview import overview
from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._reports.explaining.cases import failures_of, regressions_of
from gradewell._reports.explaining.explanation import explanation_of
from gradewell._reports.gates.conditions import Gating
from gradewell._reports.measures import (
    TALLIED,
    Measure,
    by_class,
    main_measures,
    spent_in,
    step_title,
    titled,
)
from gradewell._reports.render.charts import Whisker, forest, trade_offs
from gradewell._reports.render.records import Record, Selection, failures, moved, panels_of, record
from gradewell._reports.rows.view import Mark
from gradewell._reports.run import ScoredRun, StoredRun
from gradewell._reports.summary import MetricSummary
from gradewell._reports.table.histogram import Histogram, histogram
from gradewell._stats.estimate import Estimate

PACKAGE = "gradewell._reports.render"

_MOST_UNMATCHED = 100  # of each run


class MetricCard(NamedTuple):
    name: str
    title: str
    summary: MetricSummary
    chart: Histogram | None
    step: str
    figures: list[tuple[Measure, Estimate]]  # the metric's further ones
    parts: list[tuple[Measure, Estimate]]  # the means that detail it, such as ROUGE's precision


class Latency(NamedTuple):
    """Of the target's calls that gave an answer, in milliseconds."""

    calls: int
    median: float
    p95: float
    longest: float
    chart: Histogram | None
    first_text: tuple[float, float] | None  # the median and the 95th percentile, if any streamed


class Findings(NamedTuple):
    """All of a comparison but its rows."""

    comparison: Comparison
    lines: list[tuple[Change, Whisker | None]]
    distributions: list[tuple[Change, Histogram | None, list[Change]]]  # with all of its metric
    jailbreak: JailbreakResult | None
    asides: list[tuple[Change, Whisker | None]]


def write_run(run: StoredRun, gating: Gating, file: TextIO) -> None:
    selection = Selection(run.table.size, partial(worst_rows, run))
    view = {"selection": selection, "records": selection.fitted(_records(run, selection))}
    context: dict[str, object] = {
        "cards": metric_cards(run),
        "latency": latency_of(run),
        "gating": gating,
    }
    context["explanation"] = explanation_of(failures_of(run))
    breaches = breaches_of(run) if is_policy_attack(run) else None
    _write_page("run.html", file, scored=run, view=view, breaches=breaches, **context)


def write_comparisons(every: Sequence[Compared], file: TextIO) -> None:
    def view(compared: Compared) -> dict[str, object]:
        worse, runs = compared.rows()["worse"], compared.runs
        selection = Selection(runs.pairing.size, lambda n: worse[:n].tolist(), len(every))
        records = selection.fitted(_paired_records(runs, selection))
        return {
            "findings": findings_of(compared),
            "undirected": compared.undirected(),
            "explanation": explanation_of(regressions_of(runs)),
            "titles": runs.candidate.titles,
            "selection": selection,
            "records": records,
        }

    views = list(map(view, every))
    lines = list(overview(every)) if len(every) > 1 else []
    _write_page(
        "comparison.html", file, views=views, overview=lines, most_unmatched=_MOST_UNMATCHED
    )


def write_ranking(ranking: Ranking, file: TextIO) -> None:
    _write_page("ranking.html", file, ranking=ranking, trade_offs=trade_offs(ranking))


def metric_cards(run: ScoredRun) -> list[MetricCard]:
    summaries = {(s.name, m.metric.name): m for s in run.summary.evaluators for m in s.metrics}
    further = [(m, e) for m, e in run.measured if m.kind not in TALLIED and not m.metric.is_part]
    parts = defaultdict(list)  # on the first card of their evaluator
    for measure, estimate in run.measured:
        if measure.kind == "mean" and measure.metric.is_part:
            parts[measure.step].append((measure, estimate))
    return [
        MetricCard(
            column.name,
            column.measure.title,
            summaries[column.measure.step, column.metric.name],
            histogram([column.scores], column.metric, is_rate=column.measure.is_rate),
            column.measure.step,
            [pair for pair in further if pair[0].is_of_same_metric(column.measure)],
            parts.pop(column.measure.step, []),
        )
        for column in run.table.main
    ]


def latency_of(run: ScoredRun) -> Latency | None:
    seconds = run.table.seconds[~np.isnan(run.table.seconds)]
    if not seconds.size:
        return None
    times = seconds * 1000
    median, p95, longest = map(float, np.percentile(times, [50, 95, 100]))
    chart = histogram([times], Metric("milliseconds", low=0))
    streamed = run.table.first_text_seconds[~np.isnan(run.table.first_text_seconds)] * 1000
    first_text = (
        (float(np.median(streamed)), float(np.percentile(streamed, 95))) if streamed.size else None
    )
    return Latency(seconds.size, median, p95, longest, chart, first_text)


def findings_of(compared: Compared) -> Findings:
    changes = list(compared.comparison.values())
    lines = list(zip(changes, forest(changes), strict=True))
    of_metric = defaultdict(list)
    for each in changes:
        of_metric[each.measure.step, each.measure.metric].append(each)
    distributions = [
        (change, chart, of_metric[change.measure.step, change.measure.metric])
        for change, chart in compared.distributions
    ]
    asides = compared.comparison.shown_asides
    beside = list(zip(asides, forest(asides), strict=True))
    return Findings(compared.comparison, lines, distributions, compared.jailbreak, beside)


def _records(run: ScoredRun, selection: Selection) -> Iterator[Record]:
    measures, failed = main_measures(run.measures), rows_that(run, "failed")
    for view in run.views(selection.indexes):
        marks = failures(view.repeats, measures)
        marks += [mark_of(column, view.position) for column in run.table.main]
        panels = panels_of(view.repeats, measures)
        made = record(selection.rank(view.position), marks, view.repeats, panels)
        number, has_failed = run.number_of(view.position), bool(failed[view.position])
        yield msgspec.structs.replace(made, row=number, has_failed=has_failed)


def _paired_records(runs: PairedRuns, selection: Selection) -> Iterator[Record]:
    shared, indexes = main_measures(runs.measures), selection.indexes
    old_measures = main_measures(runs.baseline.measures)
    new_measures = main_measures(runs.candidate.measures)
    for index, (old, new) in zip(indexes, runs.views(indexes), strict=True):
        views = old.repeats + new.repeats
        marks = failures(views, shared) + [moved(runs, measure, index) for measure in shared]
        panels = panels_of(old.repeats, old_measures, "Baseline")
        panels += panels_of(new.repeats, new_measures, "Candidate")
        yield record(selection.rank(index), marks, views, panels)
    for side, run, measures, unmatched in (
        ("Baseline", runs.baseline, old_measures, runs.pairing.only_in_baseline),
        ("Candidate", runs.candidate, new_measures, runs.pairing.only_in_candidate),
    ):
        for view in run.views(unmatched[:_MOST_UNMATCHED]):
            marks = [Mark(f"only in the {side.lower()}", "", "unmatched")]
            panels = panels_of(view.repeats, measures, side)
            yield record(selection.worst + 1, marks, view.repeats, panels)


@cache
def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(PACKAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        number=wording.number,
        percent=wording.percent,
        money=wording.money,
        seconds=wording.seconds,
        interval=wording.interval,
        counted=wording.counted,
        cost_cell=wording.cost_cell,
        unpriced_note=wording.unpriced_note,
        grouped="{:,}".format,
        moment=lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC",
        by_class=by_class,
        titled=titled,
        step_title=step_title,
        spent_in=spent_in,
        script_json=_script_json,
    )
    return templates


def _write_page(template: str, file: TextIO, **context: object) -> None:
    style, script = _asset("report.css"), _asset("rows.js")
    policy = (
        f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "base-uri 'none'; form-action 'none'"
    )
    page = environment().get_template(template)
    file.writelines(
        page.generate(style=style, script=script, policy=policy, version=__version__, **context)
    )


def _asset(name: str) -> Markup:
    return Markup((files(PACKAGE) / "static" / name).read_text(encoding="utf-8"))


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _script_json(value: object) -> Markup:
    """With no "<" in it, no text can close the script element or open a comment there."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))
