"""Choosing and ordering a run's rows, and listing them in brief."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from gradewell._core.errors import InputError, NoRowsError, did_you_mean
from gradewell._core.spec import TARGET
from gradewell._core.values import one_line
from gradewell._data.where import Where
from gradewell._reports.browsing.search import rows_holding
from gradewell._reports.browsing.slices import groups_of
from gradewell._reports.evidence import failed_rows
from gradewell._reports.explaining.groups import BY_LABEL, rows_in_group
from gradewell._reports.measures import step_title
from gradewell._reports.rows.view import BADGES, Mark
from gradewell._reports.run import ScoredRun
from gradewell._reports.sortings import find_theme, rows_with_theme
from gradewell._reports.table.blocks import State
from gradewell._reports.table.columns import Column, Mask, Positions, Table, Values
from gradewell._reports.table.histogram import bins

Show = Literal["all", "failed", "passed", "errors", "skipped", "defects"]
Order = Literal["worst", "best", "data"]

_MOST_CHARACTERS = 240
_STATES: dict[str, Show] = {state: state for state in get_args(Show) if state != "all"}
_STATE = "|".join(_STATES)
_BARE_STATE = re.compile(
    rf"\A({_STATE})(?:\s+and\s+|\Z)|\sand\s+({_STATE})(?=\s+and\s|\Z)(?=[^\"']*\Z)",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class RowFilter:
    """A row must meet all of it. Metrics go by the names that people see."""

    where: Sequence[str] = ()  # as in --where: "failed", "failed=METRIC", "tier=a"
    search: str = ""
    show: Show = "all"
    metric: str | None = None  # that `show`, the range and the bar are about; None: any
    low: float | None = None
    high: float | None = None
    bar: int | None = None  # its place in the metric's histogram
    group: tuple[str, str] | None = None  # a column, and the name of one of its slices
    cause: str | None = None  # one of those of the run's failure split
    sort: str | None = None  # None: by `metric`, or else by all of them together
    order: Order = "worst"


class RowLine(NamedTuple):
    """A row in a list: what was asked, what came back, and each score."""

    number: int  # counted from 1
    repeat: int  # the worst, whose texts these are; counted from 1
    asked: str
    response: str
    marks: list[Mark]  # one for each metric
    error: str  # the first of any step
    why: str  # it failed


def filtered_rows(run: ScoredRun, wanted: RowFilter) -> Positions:
    table = run.table
    if wanted.metric or (wanted.low, wanted.high, wanted.bar) != (None, None, None):
        chosen = np.zeros(table.size, bool)
        for each in [table.named(wanted.metric)] if wanted.metric else table.main:
            chosen |= _meets(each, wanted)
    else:
        chosen = rows_that(run, wanted.show)
    if wanted.where:
        chosen &= _meeting(run, wanted.where)
    if wanted.group:
        column, value = wanted.group
        chosen &= np.isin(np.arange(table.size), groups_of(run, column).get(value, []))
    if wanted.cause:
        by_cause = run.failure_split.rows if run.failure_split else {}
        if wanted.cause not in by_cause:
            raise InputError(f'This run has no cause of failure "{one_line(wanted.cause, 40)}".')
        chosen &= np.isin(np.arange(table.size), by_cause[wanted.cause])
    if wanted.search.strip():
        chosen &= rows_holding(run, wanted.search)

    positions = np.flatnonzero(chosen)
    if wanted.order == "data":
        return positions
    name = wanted.sort or wanted.metric
    merit = _merit(table.named(name)) if name else _overall_merit(table)
    keys = merit[positions] if wanted.order == "worst" else -merit[positions]
    return positions[np.argsort(keys, kind="stable")]  # rows with no score come last either way


def rows_that(run: ScoredRun, show: Show) -> Mask:
    """The rows in a state, going by all metrics together.

    A row failed if a score did, or if the app crashed on it. A judge's error
    says nothing of the app, so such a row has neither failed nor passed.
    """
    table = run.table
    if show == "all":
        return np.ones(table.size, bool)
    if show == "errors":  # of the target too, and of evaluators that give no number
        return table.rows_where(State.ERROR)
    found = np.zeros(table.size, bool)
    for each in table.main:
        found |= _in_state(each, show)
    if show == "failed" and run.spec.target:
        found |= failed_rows(run, [TARGET])
    elif show == "passed":
        unsettled = table.rows_where(State.ERROR) | table.rows_where(State.ABSENT)
        found &= ~(rows_that(run, "failed") | unsettled)
    return found


def rows_where(run: ScoredRun, where: Sequence[str]) -> list[int]:
    """The positions of the rows that meet each of these `--where` texts. There is at least one."""
    positions: list[int] = filtered_rows(run, RowFilter(where=where, order="data")).tolist()
    if positions:
        return positions
    raise NoRowsError(f"No row of {run.label} matches: {one_line(' and '.join(where))}.")


def _meeting(run: ScoredRun, texts: Sequence[str]) -> Mask:
    table, on_data = run.table, []
    chosen = np.ones(table.size, bool)
    states, conditions = _split(texts)
    for state in states:
        chosen &= rows_that(run, state)
    for each in conditions:
        is_metric = any(each.value == column.name for column in table.main)
        # The data may have a column of its own that is called "passed".
        if each.column in _STATES and (is_metric or each.column not in run.spec.data.columns):
            chosen &= _in_state(table.named(each.value), _STATES[each.column]) != each.is_negated
        elif each.column == BY_LABEL and BY_LABEL not in run.spec.data.columns:
            chosen &= rows_in_group(run, each.value) != each.is_negated
        elif each.column == "theme" and _is_theme(run, each.value):
            has_it = np.isin(np.arange(table.size), rows_with_theme(run, each.value))
            chosen &= has_it != each.is_negated
        else:
            on_data.append(each)
    if where := Where(on_data):
        where.require_columns(run.data, run.label)
        if not (positions := where.positions(run.data())):
            raise InputError(where.why_none(run.data, run.label))
        chosen &= np.isin(np.arange(table.size), positions)
    return chosen


def _is_theme(run: ScoredRun, name: str) -> bool:
    """The data may have a column of its own that is called "theme"."""
    return "theme" not in run.spec.data.columns or find_theme(run, name) is not None


def _split(texts: Sequence[str]) -> tuple[list[Show], Where]:
    """The states that stand alone, as in "failed and tier=a", and the conditions."""
    Where.check_length(texts)
    states, conditions = [], []
    for text in texts:
        rest = text.strip()
        while found := _BARE_STATE.search(rest):
            states.append(_STATES[(found[1] or found[2]).casefold()])
            rest = (rest[: found.start()] + rest[found.end() :]).strip()
        if "=" in rest:
            conditions.append(rest)
        elif rest or not text.strip():
            raise InputError(
                f'"{one_line(text, 80)}" is not a filter of rows. Write {", ".join(_STATES)}, '
                f"failed=METRIC, COLUMN=VALUE or COLUMN!=VALUE.{did_you_mean(rest, _STATES)}"
            )
    return states, Where.parse(conditions)


def worst_rows(run: ScoredRun, count: int) -> list[int]:
    """The positions of rows with a score that failed or with an error, the worst first."""
    badness = _badness(run.table)
    return [at for at in (-badness).argsort(kind="stable")[:count].tolist() if badness[at]]


def _in_state(column: Column, show: Show) -> Mask:
    return column.flawed if show == "failed" else np.asarray(getattr(column, show))


def _meets(column: Column, wanted: RowFilter) -> Mask:
    meets = np.ones(column.scores.size, bool)
    if wanted.show != "all":
        meets &= _in_state(column, wanted.show)
    if wanted.low is not None:
        meets &= column.scores >= wanted.low
    if wanted.high is not None:
        meets &= column.scores <= wanted.high
    if wanted.bar is not None:
        meets &= column.scored & (bins(column.scores, column.measure)[1] == wanted.bar)
    return meets


def _merit(column: Column) -> Values:
    """Higher is better."""
    return -column.scores if column.metric.lower_is_better else column.scores


def _badness(table: Table) -> Values:
    """For each row, how many scores failed, and by how far. An error is a fail."""
    badness = np.zeros(table.seconds.shape)
    for states in table.steps.values():
        badness += states == State.ERROR
    if TARGET in table.steps:  # its failure counts once, not again in each evaluator
        badness[table.steps[TARGET] == State.ERROR] = 1
    for column in table.main:
        metric, failed = column.metric, column.states == State.FAILED
        badness += failed
        if metric.low is not None and metric.high is not None and metric.threshold is not None:
            shortfall = np.abs(metric.threshold - column.deciding) / (metric.high - metric.low)
            badness += np.where(failed, shortfall, 0)
    of_rows = badness.sum(axis=1)
    for column in table.main:
        if column.has_defects:  # which may have no pass line
            of_rows = np.maximum(of_rows, column.flawed)
    return np.asarray(of_rows)


def _overall_merit(table: Table) -> Values:
    """By what failed; and among the rows where nothing did, by how far each is from the best."""
    room = np.zeros(table.size)
    for each in table.main:
        low, high, is_up = each.metric.low, each.metric.high, each.metric.higher_is_better
        if low is not None and high is not None and is_up is not None:
            best = high if is_up else low
            room += np.nan_to_num(np.abs(best - each.scores) / (high - low))
    badness = _badness(table)
    merit = -np.where(badness > 0, badness, room / (len(table.main) + 1))
    return np.where(table.rows_where(State.SCORED) | (badness > 0), merit, np.nan)


def row_lines(run: ScoredRun, positions: Positions, metric: str | None = None) -> list[RowLine]:
    """`metric` names the one whose reason is wanted most."""
    lines = []
    for view in (each.worst() for each in run.views(positions.tolist())):
        errors = (
            f"{step_title(step) or 'The target'} failed: {failure.message}"
            for each in view.repeats
            for step, failure in each.failures.items()
        )
        texts = view.asked.text, view.reply, next(errors, ""), view.why(metric)
        asked, response, error, why = (one_line(text, _MOST_CHARACTERS) for text in texts)
        marks = [mark_of(column, view.position) for column in run.table.main]
        lines.append(
            RowLine(view.position + 1, view.repeat + 1, asked, response, marks, error, why)
        )
    return lines


def mark_of(column: Column, position: int) -> Mark:
    """A row's deciding score, marked as the worst of its repeats."""
    title = column.measure.title
    if not column.scored[position]:
        if column.errors[position]:
            return Mark(title, "error", "error")
        return Mark(title, "skipped" if column.skipped[position] else "not run", "skipped")
    value, badge = float(column.scores[position]), BADGES[column.states[position].max()]
    if column.flawed[position]:
        badge = "fail"
    return Mark(title, column.measure.shown_score(value), badge, value)
