"""Checking a run against gates. A row with no score counts as the worst that it could have been."""

import math
from collections.abc import Sequence

import numpy as np

from gradewell._core.errors import InputError
from gradewell._core.spec import TARGET
from gradewell._reports.comparisons.caveats import only_in
from gradewell._reports.comparisons.compared import (
    Compared,
    compare_with,
    verdict_of,
    worst_changes,
)
from gradewell._reports.gates.conditions import (
    Culprit,
    Gate,
    GateResult,
    Gating,
    check_limit,
    require_step,
)
from gradewell._reports.measures import Measure
from gradewell._reports.rows.view import NOT_RUN, RowView
from gradewell._reports.run import ScoredRun
from gradewell._reports.table.blocks import State
from gradewell._reports.wording import counted, number, percent
from gradewell._stats.paired import Difference

_CULPRITS = 5


def apply_gates(gates: Sequence[Gate], run: ScoredRun, baseline: ScoredRun | None) -> Gating:
    against = problem = None
    if baseline:
        try:
            [against] = compare_with(baseline, [run])
        except InputError as error:
            problem = str(error)
    results = []
    for gate in (each.resolved(run.measures) for each in gates):
        try:
            if gate.subject == "measure":
                results.append(_limit(gate, run))
            elif gate.subject == "errors":
                results.append(_errors(gate, run))
            elif against:
                results.append(_regression(gate, against))
            else:
                raise InputError(problem)
        except InputError as error:  # the run is paid for by now, so this fails only the gate
            results.append(GateResult.unchecked(gate.text, error))
    return Gating(results, against.comparison if against else None)


def _culprit(view: RowView, score: str, reason: str) -> Culprit:
    label, asked = view.asked
    return Culprit(view.position, asked, view.response.text, score, reason, label)


def _limit(gate: Gate, run: ScoredRun) -> GateResult:
    measure = gate.measure_among(run.measures)
    check_limit(gate, measure)
    estimate, cells = run.estimates[measure.key], run.table.column(measure).cells(measure)
    if estimate.value is None:
        passed, detail = False, f"{measure.label} was scored on no row."
    else:
        passed = gate.admits(estimate.value)
        detail = f"{measure.label} is {_exactly(estimate.value, gate, measure)}"
        detail += f" on {counted(estimate.n, 'row')}."
    if passed and (is_missing := np.isnan(cells)).any():
        rows = int(is_missing.all(axis=1).sum())
        repeats = int(is_missing.sum()) - rows * run.spec.repeats
        counts = [counted(n, noun) for n, noun in ((rows, "row"), (repeats, "repeat")) if n]
        detail += f" {' and '.join(counts)} went unscored"
        if (worst := measure.scale[0 if gate.wants_more else 1]) is None:
            passed, detail = False, f"{detail}, and on its open scale could be anything."
        else:
            at_worst = float(np.where(is_missing, worst, cells).mean())
            passed = gate.admits(at_worst)
            detail += f"; at the worst it is {_exactly(at_worst, gate, measure)}."
    return GateResult(gate.text, passed, detail, [] if passed else _furthest(gate, measure, run))


def _exactly(value: float, gate: Gate, measure: Measure) -> str:
    """More digits where rounding would make a near miss look like the limit itself."""
    if value == gate.limit or not math.isclose(value, gate.limit or 0, abs_tol=0.006):
        return measure.shown(value)
    return f"{value:.3%}" if measure.is_rate else f"{value:.6g}"


def _furthest(gate: Gate, measure: Measure, run: ScoredRun) -> list[Culprit]:
    """The rows that miss the gate by most, and then those with no score."""
    column = run.table.column(measure)
    cells = column.cells(measure)
    margins = np.nan_to_num(cells - (gate.limit or 0)) * (1 if gate.wants_more else -1)
    order = np.lexsort([~np.isnan(cells).ravel(), margins.ravel()])
    chosen: dict[int, int] = {}  # each row's worst repeat
    for position, repeat in (divmod(int(each), run.spec.repeats) for each in order):
        cell = float(cells[position, repeat])
        if len(chosen) == _CULPRITS or (not math.isnan(cell) and gate.admits(cell)):
            break
        chosen.setdefault(position, repeat)
    culprits = []
    for view in (row.repeats[chosen[row.position]] for row in run.views(list(chosen))):
        shown = view.score(column.measure)
        value = shown.score.value if measure.kind == "mean" else shown.score.deciding_value
        score = f"{column.name} {'unscored' if value is None else number(value)}"
        culprits.append(_culprit(view, score, shown.reason))
    return culprits


def _errors(gate: Gate, run: ScoredRun) -> GateResult:
    table, steps = run.table, list(run.table.steps)
    if gate.name:
        require_step(gate.name, [step or "target" for step in steps])
        steps = [gate.name if gate.name in steps else TARGET]
    has_failed = table.rows_where(State.ERROR, steps) | table.rows_where(State.ABSENT, steps)
    failed, rows = int(has_failed.sum()), table.size
    detail = f"{failed:,} of {counted(rows, 'row')} ({percent(failed / rows)}) had an error."
    if gate.admits(failed / rows):
        return GateResult(gate.text, True, detail)
    culprits = []
    for row in run.views(np.flatnonzero(has_failed)[:_CULPRITS].tolist()):
        failures = ((view, *each) for view in row.repeats for each in view.failures.items())
        own = (each for each in failures if each[1] in (TARGET, *steps))
        view, step, why = next(own, (row, steps[0], NOT_RUN))
        culprits.append(_culprit(view, f"{step or 'target'} failed", str(why)))
    return GateResult(gate.text, False, detail, culprits)


def _regression(gate: Gate, against: Compared) -> GateResult:
    paired, comparison = against.runs, against.comparison
    if gate.name:
        measures = [gate.measure_among(paired.measures)]
        faults = []
    else:
        measures = [change.measure for change in comparison.values()]
        measures = [measure for measure in measures if measure.higher_is_better is not None]
        # A metric that applies to no row of either run has nothing to keep up.
        measures = [each for each in measures if paired.applicable(each).any()] or measures
        lost = only_in(paired.baseline, paired.candidate)
        faults = [f"This run has no scores of {name}, which the baseline has." for name in lost]
    if not measures or measures[0].higher_is_better is None:
        raise InputError("No metric says which way is better. Declare a Metric on the evaluator.")
    pairs = len(paired.pairing.pairs)
    if len(paired.pairing.only_in_candidate) > pairs:
        faults.append(f"Only {counted(pairs, 'row')}, under half of the run, are in the baseline.")
    faults += [text for each in measures if (text := _fault(gate, each, against, len(measures)))]
    if not faults:
        what = measures[0].label if gate.name else "the run"
        kept_up = "is not clearly worse" if gate.limit is None else "is at most that much worse"
        detail = f"On {counted(pairs, 'row')}, {what} {kept_up} than {comparison.baseline}."
        if gate.limit is None and all(comparison[each.key].detectable is None for each in measures):
            detail += " So few rows could not have shown a fall of any size. Add more."
        return GateResult(gate.text, True, detail)
    by_key = {each.key: each for each in paired.measures}
    culprits = [
        Culprit(
            row.candidate_position,
            row.query,
            row.responses[1],
            f"{by_key[key].label} {number(before)} to {number(after)}",
            row.reasons[key],
            row.query_label,
        )
        for row in worst_changes(paired, _CULPRITS, measures if gate.name else None)
        for key, (before, after) in list(row.drops.items())[:1]
    ]
    return GateResult(gate.text, False, " ".join(faults), culprits)


def _fault(gate: Gate, measure: Measure, against: Compared, tests: int) -> str | None:
    """Why a measure fails a regression gate, if it does."""
    paired, change = against.runs, against.comparison[measure.key]
    applicable = int(paired.applicable(measure).sum())
    if not change.n:
        return f"{measure.label} has scores in both runs for no row."
    if 2 * change.n < applicable:
        return (
            f"{measure.label} has scores in both runs for only {change.n:,} of {applicable:,} rows."
        )
    if _has_fallen(gate, measure, paired.difference(measure, tests), tests) or (
        change.verdict == "worse" and gate.limit is None
    ):
        went = f"{measure.label} went from {change.level(change.baseline)}"
        likely = change.interval or "unknown"
        fault = f"{went} to {change.level(change.candidate)}; the true change is likely {likely}."
        if gate.limit is not None and change.verdict != "worse":
            fault += " That does not rule out a larger fall than the gate allows. More rows may."
        return fault
    lost = paired.lost(measure)
    if not lost.any():
        return None
    worst = measure.scale[0 if measure.higher_is_better else 1]
    if worst is not None:
        at_worst = (1 - lost) * np.nan_to_num(paired.after[measure.key]) + lost * worst
        if not _has_fallen(gate, measure, paired.difference(measure, tests, at_worst), tests):
            return None
    rows = counted(int(np.count_nonzero(lost)), "row")
    return f"{measure.label} went unscored on {rows}, which could hide a regression."


def _has_fallen(gate: Gate, measure: Measure, difference: Difference, tests: int) -> bool:
    if gate.limit is None:
        return verdict_of(measure, difference.delta, difference.p_value * tests) == "worse"
    if difference.low is None or difference.high is None:
        return True
    fall = -difference.low if measure.higher_is_better else difference.high
    return fall > gate.limit
