"""The gate no-regression: a run passes only on what was shown of it beside its baseline."""

from collections.abc import Iterator, Sequence

import numpy as np

from gradewell._core.errors import InputError
from gradewell._core.spec import TARGET
from gradewell._reports.comparisons.compared import PRESUMED, Compared, verdict_of, worst_changes
from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._reports.evidence import Evidence
from gradewell._reports.gates.conditions import (
    Culprit,
    Gate,
    GateResult,
    check_limit,
    unknown_spending,
)
from gradewell._reports.measures import Measure
from gradewell._reports.table.columns import Mask
from gradewell._reports.wording import counted, number
from gradewell._stats.paired import Difference, row_changes

CULPRITS = 5

_MOST_LOST = 0.01  # of the rows, or else one row, may be lost to an evaluator's own failures
_LARGE_FALL = 0.1  # of a metric's scale
_NEW_PER_MENDED = 4  # or one stray fault in the baseline would excuse a sixth of a small run


def check_regression(gate: Gate, against: Compared) -> GateResult:
    runs, comparison = against.runs, against.comparison
    measures = _checked(gate, runs)
    directed = [each for each in measures if each.wants_more is not None]
    faults = [] if gate.limit is not None else list(_gaps(gate, runs))
    pairs = runs.pairing.size
    picked = runs.candidate.may_meet(runs.baseline.where)
    added = sum(at in picked for at in runs.pairing.only_in_candidate)
    if added > pairs and not runs.baseline.spec.data.is_cut:
        faults.append(
            f"Only {counted(pairs, 'row')}, under half of the run, are in the baseline. "
            "If the others were added on purpose, make a new baseline."
        )
    found = {each: _fault(gate, runs, each, len(directed)) for each in measures}
    faults += dict.fromkeys(filter(None, found.values()))
    unchecked = [
        f"{change.measure.label} went from {change.level(change.baseline)} to "
        f"{change.level(change.candidate)}, and is unchecked: nothing says which way is better."
        for change in comparison.values()
        if change.measure.wants_more is None and change.delta and not gate.name
    ]
    if not comparison and not gate.name and not faults:
        raise InputError("The runs have no metric in common. Try: no-regression latency")
    if not directed and not faults:
        cure = "No metric says which way is better. Declare a Metric on the evaluator."
        raise InputError(" ".join([*unchecked, cure]))
    if faults:
        culprits = _culprits(runs, [each for each, fault in found.items() if fault])
        return GateResult(gate.text, False, " ".join([*faults, *unchecked]), culprits)

    what = measures[0].label if gate.name else "the run"
    kept_up = "is not clearly worse" if gate.limit is None else "is at most that much worse"
    verdict = f"On {counted(pairs, 'row')}, {what} {kept_up} than {comparison.baseline}."
    notes = [*comparison.problems, verdict]
    if gate.limit is None:
        notes += _large_falls(runs, directed)
    if left_out := runs.expected.left_out:
        data = runs.candidate.spec.data
        cuts = {
            "where": data.where,
            "sample" if data.sample else "limit": data.sample or data.limit,
        }
        flag = " and --".join(name for name, is_used in cuts.items() if is_used)
        notes.append(f"Its --{flag} left out {counted(left_out, 'row')} of the baseline.")
    return GateResult(gate.text, True, " ".join([*notes, *unchecked]))


def _large_falls(runs: PairedRuns, measures: Sequence[Measure]) -> Iterator[str]:
    """Falls that pass only because the rows are too few to tell them from chance."""
    for measure in (each for each in measures if each.kind == "mean"):
        (old, new), (low, high) = runs.evidence(measure).levels, measure.scale
        if old is None or new is None or low is None or high is None:
            continue
        if (old - new if measure.wants_more else new - old) > _LARGE_FALL * (high - low):
            yield (
                f"But {measure.label} went from {measure.shown(old)} to {measure.shown(new)}, "
                "which these rows cannot tell from chance. To fail on that, add rows or a limit."
            )


def _checked(gate: Gate, runs: PairedRuns) -> list[Measure]:
    """A metric that is named is checked by its defects too."""
    if not gate.name:
        measures = [measure for measure, _ in runs.tests]
        # A metric that applies to no row of either run has nothing to keep up.
        return [each for each in measures if runs.evidence(each).applies.any()] or measures
    measure = gate.measure_among([*runs.all_measures, *runs.totals])
    if measure.step == TARGET and not runs.evidence(measure).paired.any():
        raise InputError(f"Both runs must have it. {unknown_spending(measure)}")
    if measure.wants_more is None:
        raise InputError(
            f"Nothing says which way is better for {measure.label}. Declare a Metric on the "
            f"evaluator, or set a limit such as {measure.name}>=0.9."
        )
    check_limit(gate, measure)
    return [measure]


def _gaps(gate: Gate, runs: PairedRuns) -> Iterator[str]:
    """What is wrong with the run as a whole."""
    if missing := runs.expected.missing:
        yield (
            f"This run lacks {missing:,} of the baseline's {runs.baseline.spec.data.rows:,} rows. "
            "If they were dropped or reworded on purpose, make a new baseline."
        )
    if unread := runs.expected.unread:
        yield f"{counted(unread, 'new row')} could not be read, and went unscored."
    if count := _beyond_noise(*runs.expected.crashes):
        yield f"The target failed on {counted(count, 'row')} on which it did not fail before."
    if runs.removed and not gate.name:
        yield f"This run has no scores of {', '.join(runs.removed)}, which the baseline has."


def _beyond_noise(new: Mask, mended: Mask) -> int:
    """Faults that come and go are left to a test, unless far more came than went."""
    count = int(new.sum())
    return count if count > _NEW_PER_MENDED * mended.sum() else 0


def _fault(gate: Gate, runs: PairedRuns, measure: Measure, tests: int) -> str | None:
    """Why a measure fails the gate, if it does. What is lost is named before what fell."""
    evidence = runs.evidence(measure)
    paired, applicable = int(evidence.paired.sum()), int(evidence.applies.sum())
    if not paired or None in evidence.levels:
        return f"{measure.name} has scores in both runs for no row."
    if 2 * paired < applicable:
        return f"{measure.name} has scores in both runs for only {paired:,} of {applicable:,} rows."
    lost = evidence.lost > 0
    unscored = f"{measure.name} went unscored on {counted(int(lost.sum()), 'row')}"
    if gate.limit is None:
        is_stray = evidence.lost.sum() <= max(_MOST_LOST * applicable, 1)
        if _beyond_noise(lost, evidence.regained) and not is_stray:
            return f"{unscored}, which could hide a regression."
        for rate in runs.of_same_metric(measure):
            if count := _beyond_noise(*runs.evidence(rate).defects):
                return f"{measure.name} has a new defect on {counted(count, 'row')}."
    if measure.wants_more is None:
        return None
    if fall := _fall(gate, evidence, tests):
        return fall
    at_worst = evidence.difference_at_worst(tests)
    if at_worst is None or _has_fallen(gate, measure, at_worst, tests):
        return f"{unscored}, which could hide a regression."
    return None


def _fall(gate: Gate, evidence: Evidence, tests: int) -> str | None:
    """How the rows that both runs scored fail the gate, if they do."""
    measure, difference = evidence.measure, evidence.difference(tests)
    before, after = evidence.before[evidence.paired], evidence.after[evidence.paired]
    old, new = map(measure.shown, evidence.levels)
    went = f"{measure.label} went from {old} to {new}"
    if _has_fallen(gate, measure, difference, tests):
        likely = measure.interval(difference.low, difference.high) or "unknown"
        text = f"{went}; the true change is likely {likely}."
        if verdict_of(measure, difference.delta, difference.p_value * tests) != "worse":
            text += " That does not rule out a larger fall than the gate allows. More rows may."
        return f"{text} {PRESUMED}" if measure.is_check else text
    fell = int((row_changes(before, after) * (1 if measure.wants_more else -1) < 0).sum())
    if fell and gate.limit is None and not _could_show_a_collapse(evidence, difference, tests):
        return (
            f"{went}, falling on {counted(fell, 'row')}. These rows or clusters are too few to "
            "show even a collapse, so none may fall. Add more."
        )
    return None


def _could_show_a_collapse(evidence: Evidence, difference: Difference, tests: int) -> bool:
    measure = evidence.measure
    worst = measure.scale[0 if measure.wants_more else 1]
    # A pass rate near its floor has little left to lose, and its mean is checked beside it.
    if difference.detectable is None or worst is None or measure.kind != "mean":
        return difference.detectable is not None
    collapse = evidence.difference(tests, np.where(evidence.paired, worst, np.nan))
    return verdict_of(measure, collapse.delta, collapse.p_value * tests) == "worse"


def _has_fallen(gate: Gate, measure: Measure, difference: Difference, tests: int) -> bool:
    if gate.limit is None:
        return verdict_of(measure, difference.delta, difference.p_value * tests) == "worse"
    if difference.low is None or difference.high is None:
        return True
    return (-difference.low if measure.wants_more else difference.high) > gate.limit


def _culprits(runs: PairedRuns, failed: Sequence[Measure]) -> list[Culprit]:
    """The rows that got worse on the metrics that failed."""
    means = {mean.key: mean for mean in (runs.of_same_metric(each)[0] for each in failed)}
    culprits = []
    for row in worst_changes(runs, CULPRITS, list(means.values())):
        for key, reason in list(row.reasons.items())[:1]:
            change = " to ".join(map(number, row.drops[key])) if key in row.drops else "unscored"
            score, response = (
                f"{means[key].name if key in means else key} {change}",
                row.responses[1],
            )
            culprits.append(
                Culprit(row.candidate_position, row.query, response, score, reason, row.query_label)
            )
    return culprits
