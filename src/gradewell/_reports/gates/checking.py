"""Checking a run against gates. A row with no score counts as the worst that it could have been."""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gradewell._core.errors import InputError
from gradewell._core.values import Fields
from gradewell._reports.comparisons.caveats import only_in
from gradewell._reports.comparisons.comparing import compare_runs, verdict_of, worst_changes
from gradewell._reports.comparisons.comparison import Comparison
from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._reports.gates.conditions import Gate, check_limit, require_step
from gradewell._reports.gates.results import Culprit, GateResult, Gating
from gradewell._reports.measures import Measure
from gradewell._reports.scored.run import ScoredRun, error_in
from gradewell._reports.wording import counted, number, percent
from gradewell._stats.paired import Difference

_CULPRITS = 5


def apply_gates(gates: Sequence[Gate], run: ScoredRun, baseline: ScoredRun | None) -> Gating:
    against = problem = None
    if baseline:
        try:
            paired = PairedRuns(baseline, run)
            against = _Against(paired, compare_runs([paired])[0])
        except InputError as error:
            problem = str(error)
    results = []
    for gate in (each.resolved(run.measures) for each in gates):
        try:
            if gate.subject != "regression":
                results.append((_errors if gate.subject == "errors" else _limit)(gate, run))
            elif against:
                results.append(_regression(gate, against))
            else:
                raise InputError(problem)
        except InputError as error:  # the run is paid for by now, so this fails only the gate
            results.append(GateResult.unchecked(gate.text, error))
    return Gating(results, against.comparison if against else None)


def _culprit(run: ScoredRun, position: int, row: Fields, score: str, reason: str | None) -> Culprit:
    asked, response = run.excerpts.asked_in(row), run.excerpts.response_in(row)
    return Culprit(position, asked, response, score, reason or "", run.excerpts.asked_label(row))


def _limit(gate: Gate, run: ScoredRun) -> GateResult:
    measure = gate.measure_among(run.measures)
    check_limit(gate, measure)
    show = measure.shown
    total = 0.0
    scored = unscored = 0
    for row in run.rows():
        value = measure.value_in(row)
        scored, unscored = scored + (value is not None), unscored + (value is None)
        total += value or 0.0
    worst = measure.scale[0 if gate.wants_more else 1]
    if not scored:
        passed, detail = False, f"{measure.label} was scored on no row."
    else:
        passed = gate.admits(total / scored)
        detail = f"{measure.label} is {_exactly(total / scored, gate, show(total / scored))}"
        detail += f" on {counted(scored, 'row')}."
    if passed and unscored:
        missing = f" {counted(unscored, 'row')} went unscored"
        if worst is None:
            passed, detail = False, f"{detail}{missing}, and on its open scale could be anything."
        else:
            at_worst = (total + unscored * worst) / (scored + unscored)
            passed = gate.admits(at_worst)
            detail += f"{missing}; at the worst it is {_exactly(at_worst, gate, show(at_worst))}."
    return GateResult(gate.text, passed, detail, [] if passed else _furthest(gate, measure, run))


def _exactly(value: float, gate: Gate, rounded: str) -> str:
    """More digits where rounding would make a near miss look like the limit itself."""
    if value == gate.limit or not math.isclose(value, gate.limit or 0, abs_tol=0.006):
        return rounded
    return f"{value:.3%}" if rounded.endswith("%") else f"{value:.6g}"


def _furthest(gate: Gate, measure: Measure, run: ScoredRun) -> list[Culprit]:
    """The rows that miss the gate by most, and then those with no score."""
    shown = next(m for m in run.measures if (m.step, m.metric) == (measure.step, measure.metric))

    def missing() -> Iterator[tuple[float, int, Fields]]:
        for position, repeats in enumerate(run.cases()):
            for row in repeats:
                value = measure.value_in(row)
                if value is None or not gate.admits(value):
                    yield 0 if value is None else abs(value - (gate.limit or 0)), position, row

    return [
        _culprit(run, position, row, _score_of(shown, row), shown.reason_in(row))
        for _, position, row in heapq.nlargest(_CULPRITS, missing(), key=lambda each: each[0])
    ]


def _score_of(measure: Measure, row: Fields) -> str:
    value = measure.value_in(row)
    return f"{measure.name} {'unscored' if value is None else number(value)}"


def _errors(gate: Gate, run: ScoredRun) -> GateResult:
    steps = ["target", *run.steps]
    if gate.name:
        require_step(gate.name, steps)
        steps = [gate.name]
    culprits: list[Culprit] = []
    rows = failed = 0
    for position, repeats in enumerate(run.cases()):
        for row in repeats:
            rows += 1
            if errors := [(step, text) for step in steps if (text := error_in(row, step))]:
                failed += 1
                if len(culprits) < _CULPRITS:
                    step, text = errors[0]
                    culprits.append(_culprit(run, position, row, f"{step} failed", text))
    passed = gate.admits(failed / rows)
    detail = f"{failed:,} of {counted(rows, 'row')} ({percent(failed / rows)}) had an error."
    return GateResult(gate.text, passed, detail, [] if passed else culprits)


class _Against(NamedTuple):
    paired: PairedRuns
    comparison: Comparison


def _regression(gate: Gate, against: _Against) -> GateResult:
    paired, comparison = against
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
    culprits = [
        _culprit(
            paired.candidate,
            row.candidate_position,
            row.candidate,
            f"{measure.label} {number(before)} to {number(after)}",
            measure.reason_in(row.candidate),
        )
        for row in worst_changes(paired, _CULPRITS, measures if gate.name else None)
        for key, (before, after) in list(row.drops.items())[:1]
        for measure in [next(each for each in paired.measures if each.key == key)]
    ]
    return GateResult(gate.text, False, " ".join(faults), culprits)


def _fault(gate: Gate, measure: Measure, against: _Against, tests: int) -> str | None:
    """Why a measure fails a regression gate, if it does."""
    paired, change = against.paired, against.comparison[measure.key]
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
