"""What a reader of a comparison must know besides its means: problems, and reasons for doubt."""

from collections.abc import Iterator

import numpy as np

from gradewell._core.batching import batches
from gradewell._core.values import json_size
from gradewell._reports.comparisons.comparison import Pairing
from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._reports.evidence import NO_ROW
from gradewell._reports.measures import main_measures
from gradewell._reports.result_file import settings_shown, shows_turns
from gradewell._reports.run import ScoredRun
from gradewell._reports.wording import counted

_ROWS_TO_SEE = 200


def problems(runs: PairedRuns, name: str) -> Iterator[str]:
    """What the candidate, which goes by this name, lost or broke."""
    expected, size = runs.expected, counted(runs.candidate.spec.data.rows, "row")
    failed, mended = expected.failures()
    if count := int(failed.sum()):
        where = f", and no longer on {int(mended.sum()):,} others" if mended.any() else ""
        yield f"{name} newly failed on {count:,} of {size}{where}."
    if expected.missing:
        total = counted(runs.baseline.spec.data.rows, "row")
        yield f"{name} lacks {expected.missing:,} of the baseline's {total}."
    if expected.unread:
        yield f"{name} skipped {counted(expected.unread, 'new row')} that could not be read."
    rates = (each for each in runs.measures if each.is_of_kind("defect_rate"))
    defects = {each.name: runs.evidence(each).defects[0] for each in rates}
    if names := [metric for metric, rows in defects.items() if rows.any()]:
        rows = counted(int(np.any(list(defects.values()), axis=0).sum()), "row")
        yield f"{name} has a new defect on {rows} ({', '.join(names)})."
    is_named = failed | (expected.positions == NO_ROW)
    lost = {m.name: (runs.evidence(m).lost > 0) & ~is_named for m in main_measures(runs.measures)}
    if names := [metric for metric, rows in lost.items() if rows.any()]:
        rows = counted(int(np.any(list(lost.values()), axis=0).sum()), "row")
        yield f"{name} left {rows} unscored that the baseline scored ({', '.join(names)})."
    if runs.removed:
        yield f"{name} has no scores of {', '.join(runs.removed)}, which the baseline has."


def caveats(baseline: ScoredRun, candidate: ScoredRun, pairing: Pairing) -> Iterator[str]:
    if pairing.is_by_position:
        yield "The rows have no id or query in common, so they are paired by position."
    if pairing.other_questions:
        pairs = counted(pairing.other_questions, "pair")
        yield f"The questions differ in {pairs} of rows, though {pairing.by} agrees."
    for run, other, unmatched in (
        (baseline, candidate, pairing.only_in_baseline),
        (candidate, baseline, pairing.only_in_candidate),
    ):
        if run.status != "completed":
            yield f"{run.label} is {run.status}, so only some of its rows have scores."
        if part := " and ".join(run.spec.data.part):
            yield f"{run.label} is only a part of its run, so its rows may not be typical: {part}."
        if unmatched:
            numbers = ", ".join(str(position + 1) for position in unmatched[:5])
            yield (
                f"Left out, with no match in {other.label}: {counted(len(unmatched), 'row')} of "
                f"{run.label} ({numbers}{', ...' if len(unmatched) > 5 else ''})."
            )
        if lone := _only_in(run, other):
            yield f"Only {run.label} has {', '.join(lone)}, which is not compared."
    first_rows = range(min(_ROWS_TO_SEE, baseline.spec.data.rows, candidate.spec.data.rows))
    heads = [
        next(batches(run.flat_rows(run.rows(first_rows)), json_size), [])
        for run in (baseline, candidate)
    ]
    before = {step.name: step for step in baseline.spec.evaluators}
    for step in (each for each in candidate.spec.evaluators if each.name in before):
        old, new = (settings_shown(rows, step.name) for rows in heads)
        changes = [what for what in old if old[what] and new[what] and old[what] != new[what]]
        has_turns = all(shows_turns(rows, step.name) for rows in heads)
        changes += before[step.name].differences(step, has_turns=has_turns)
        if changes := list(dict.fromkeys(changes)):
            what, verb = " and the ".join(changes), "differ" if changes[1:] else "differs"
            yield (
                f"For {step.name}, the {what} {verb} between the runs, which may by itself change "
                "the scores. Score both runs alike. On the command line, "
                "`gradewell run run:RUN -e ...` does so without calling the app."
            )


def _only_in(run: ScoredRun, other: ScoredRun) -> list[str]:
    """Evaluators that the other run has no scores of, and single metrics of the rest."""
    steps = {measure.step for measure in other.measures}
    keys = {key for measure in other.measures for key in measure.keys}
    lone = (
        measure.name if measure.step in steps else measure.step
        for measure in main_measures(run.measures)
        if keys.isdisjoint(measure.keys)
        # An older file does not say which of an evaluator's other numbers are metrics.
        if measure.step not in steps or measure.higher_is_better is not None
    )
    return list(dict.fromkeys(lone))


def gaps(runs: PairedRuns) -> Iterator[str]:
    """Scores that only one run has. One that fails on the hard rows looks better on the rest."""
    for measure in main_measures(runs.measures):
        evidence, size = runs.evidence(measure), runs.pairing.size
        before, after = np.isnan(evidence.before[:size]), np.isnan(evidence.after[:size])
        if partly := np.count_nonzero(evidence.lost[:size][~after]):
            yield (
                f"{measure.name} rests on fewer repeats in the candidate: some went unscored on "
                f"{counted(int(partly), 'row')}."
            )
        sides = {"baseline": after & ~before, "candidate": before & ~after}
        if lone := [
            f"{counted(int(rows.sum()), 'row')} that only the {side} scored"
            for side, rows in sides.items()
            if rows.any()
        ]:
            yield f"{measure.name} leaves out {', and '.join(lone)}."
