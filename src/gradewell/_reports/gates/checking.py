"""Checking a run against gates. A row with no score counts as the worst that it could have been."""

import math
from collections.abc import Sequence

import numpy as np

from gradewell._core.errors import InputError
from gradewell._core.spec import SIMULATOR, TARGET
from gradewell._reports.comparisons.compared import compare_with
from gradewell._reports.evidence import Expected, evidence_of, failed_rows
from gradewell._reports.gates.conditions import (
    COUNTS,
    Culprit,
    Gate,
    GateResult,
    Gating,
    check_limit,
    require_step,
    unknown_spending,
)
from gradewell._reports.gates.early import check_stopped, with_why_every_row
from gradewell._reports.gates.regression import CULPRITS, check_regression
from gradewell._reports.gates.slices import check_in_slice
from gradewell._reports.measures import Measure, total_measure
from gradewell._reports.rows.view import NOT_RUN, RowView
from gradewell._reports.run import ScoredRun
from gradewell._reports.table.blocks import State
from gradewell._reports.wording import counted, number, percent


def apply_gates(gates: Sequence[Gate], run: ScoredRun, baseline: ScoredRun | None) -> Gating:
    if run.spec.early_stop:
        return Gating(list(check_stopped(gates, run, baseline, _on_every_row)))
    gating = _on_every_row(gates, run, baseline)
    if run.spec.stop_early and run.status == "completed":
        pairs = zip(gates, gating.results, strict=True)
        return gating._replace(results=[with_why_every_row(*pair, run) for pair in pairs])
    return gating


def _on_every_row(gates: Sequence[Gate], run: ScoredRun, baseline: ScoredRun | None) -> Gating:
    against = problem = None
    if baseline:
        try:
            [against] = compare_with(baseline, [run])
        except InputError as error:
            problem = str(error)
    results = []
    for gate in (each.resolved(run.measures) for each in gates):
        try:
            if gate.where and (against or gate.subject != "regression"):
                results.append(check_in_slice(gate, run, against, _on_every_row))
            elif gate.subject == "measure":
                results.append(_limit(gate, run))
            elif gate.subject == "errors":
                results.append(_errors(gate, run))
            elif against:
                results.append(check_regression(gate, against))
            else:
                raise InputError(problem)
        except InputError as error:  # the run is paid for by now, so this fails only the gate
            results.append(GateResult.unchecked(gate.text, error))
    return Gating(results, against.comparison if against else None)


def _culprit(view: RowView, score: str, reason: str) -> Culprit:
    label, asked = view.asked
    return Culprit(view.position, asked, view.response.text, score, reason, label)


def _limit(gate: Gate, run: ScoredRun) -> GateResult:
    totals = run.totals | {
        total_measure(step, name): value
        for key, value in run.metrics().items()
        for step, _, name in [key.rpartition(".")]
        if name.endswith(COUNTS) and step in run.table.steps
    }
    measure = next((each for each in totals if each.key == gate.name), None)
    measure = measure or gate.measure_among(
        run.all_measures + ([] if run.measures else [*run.totals])
    )
    if measure.is_total:
        return _total(gate, run, measure, totals[measure])
    check_limit(gate, measure)
    estimate, evidence = run.estimate(measure), evidence_of(measure, Expected.of(run))
    if estimate.value is None:
        if measure.step == TARGET and estimate.skipped:
            return GateResult(gate.text, False, unknown_spending(measure))
        if isinstance(measure.of, str) and estimate.n:
            return GateResult(gate.text, False, f'No scored row has the true label "{measure.of}".')
        detail = f"{measure.label} was scored on no row."
        return GateResult(gate.text, False, detail, _furthest(gate, measure, run))
    passed = gate.admits(estimate.value)
    detail = f"{measure.label} is {_exactly(estimate.value, gate, measure)}"
    detail += f" on {counted(estimate.n, 'row')}."
    if evidence.lost.any():
        rows = int((evidence.lost == 1).sum())
        repeats = round(evidence.lost[evidence.lost < 1].sum() * run.spec.repeats)
        counts = [counted(n, noun) for n, noun in ((rows, "row"), (repeats, "repeat")) if n]
        unscored = f"{' and '.join(counts)} went unscored"
        if (at_worst := evidence.value_at_worst(gate.wants_more)) is None:
            passed, unscored = False, f"{unscored}, and on an open scale could be anything"
        else:
            passed = passed and gate.admits(at_worst)
            unscored += f"; at the worst it is {_exactly(at_worst, gate, measure)}"
        detail = f"{unscored}. {detail}"
        if measure.step == TARGET and estimate.skipped and not passed:
            detail += f" {unknown_spending(measure)}"
    return GateResult(gate.text, passed, detail, [] if passed else _furthest(gate, measure, run))


def _total(gate: Gate, run: ScoredRun, measure: Measure, value: float) -> GateResult:
    """Nobody can tell what the rows that an evaluator lost would have done to its total."""
    lost = run.table.rows_where(State.ABSENT, [measure.step])
    if measure in run.totals:
        lost |= run.table.rows_where(State.ERROR, [measure.step])
    count = int(lost.sum()) + Expected.of(run).missing
    unscored = f"{counted(count, 'row')} went unscored. " if count else ""
    detail = f"{unscored}{measure.label} is {_exactly(value, gate, measure)}."
    return GateResult(gate.text, gate.admits(value) and not unscored, detail)


def _exactly(value: float, gate: Gate, measure: Measure) -> str:
    """More digits where rounding would make a near miss look like the limit itself."""
    if value == gate.limit or not math.isclose(value, gate.limit or 0, abs_tol=0.006):
        return measure.shown(value)
    if measure.step == TARGET:  # a cost is often far below 0.0001, and is never given an exponent
        if measure.shown(value) != measure.shown(gate.limit):
            return measure.shown(value)
        return np.format_float_positional(value, 6, fractional=False, trim="-")
    return f"{value:.3%}" if measure.is_rate else f"{value:.6g}"


def _furthest(gate: Gate, measure: Measure, run: ScoredRun) -> list[Culprit]:
    """The rows that miss the gate by most, and then those with no score."""
    column = run.table.column(measure)
    cells = column.cells(measure)
    if column.labels and isinstance(measure.of, str):  # the other classes' rows are not to blame
        cells = np.where(column.labels.involve(measure) | np.isnan(cells), cells, gate.wants_more)
    margins = np.nan_to_num(cells - (gate.limit or 0)) * (1 if gate.wants_more else -1)
    order = np.lexsort([~np.isnan(cells).ravel(), margins.ravel()])
    chosen: dict[int, int] = {}  # each row's worst repeat
    for position, repeat in (divmod(int(each), run.spec.repeats) for each in order):
        cell = float(cells[position, repeat])
        if len(chosen) == CULPRITS or (not math.isnan(cell) and gate.admits(cell)):
            break
        chosen.setdefault(position, repeat)
    culprits = []
    for view in (row.repeats[chosen[row.position]] for row in run.views(list(chosen))):
        shown = view.score(column.measure)
        value = shown.score.value if measure.kind == "mean" else shown.score.deciding_value
        show = column.measure.shown if measure.step == TARGET else number
        score = f"{column.name} {'unscored' if value is None else show(value)}"
        culprits.append(_culprit(view, score, shown.reason))
    return culprits


def _errors(gate: Gate, run: ScoredRun) -> GateResult:
    table, steps = run.table, list(run.table.steps)
    if gate.name:
        require_step(gate.name, [step or "target" for step in steps])
        steps = [gate.name if gate.name in steps else TARGET]
    errors = failed_rows(run, steps) if gate.name else table.rows_where(State.ERROR, steps)
    has_failed = errors | table.rows_where(State.ABSENT, steps)
    unread = Expected.of(run).missing
    failed, rows = int(has_failed.sum()) + unread, table.size + unread
    detail = f"{failed:,} of {counted(rows, 'row')} ({percent(failed / rows)}) had an error."
    if gate.admits(failed / rows):
        return GateResult(gate.text, True, detail)
    culprits = []
    for row in run.views(np.flatnonzero(has_failed)[:CULPRITS].tolist()):
        failures = ((view, *each) for view in row.repeats for each in view.failures.items())
        own = (each for each in failures if each[1] in (TARGET, SIMULATOR, *steps))
        view, step, why = next(own, (row, steps[0], NOT_RUN))
        culprits.append(_culprit(view, f"{step or 'target'} failed", str(why)))
    return GateResult(gate.text, False, detail, culprits)
