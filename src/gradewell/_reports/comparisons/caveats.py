"""Reasons why two runs may differ that have nothing to do with the app."""

from collections.abc import Iterator

import numpy as np

from gradewell._reports.comparisons.comparison import Pairing
from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._reports.measures import main_measures
from gradewell._reports.result_file import settings_shown
from gradewell._reports.run import ScoredRun
from gradewell._reports.wording import counted

_ROWS_TO_SEE = 200


def caveats(baseline: ScoredRun, candidate: ScoredRun, pairing: Pairing) -> Iterator[str]:
    if pairing.is_by_position:
        yield "The rows have no id or query in common, so they are paired by position."
    for run, other, unmatched in (
        (baseline, candidate, pairing.only_in_baseline),
        (candidate, baseline, pairing.only_in_candidate),
    ):
        if run.status != "completed":
            yield f"{run.label} is {run.status}, so only some of its rows have scores."
        if unmatched:
            numbers = ", ".join(str(position + 1) for position in unmatched[:5])
            yield (
                f"Left out, with no match in the other run: {counted(len(unmatched), 'row')} of "
                f"{run.label} ({numbers}{', ...' if len(unmatched) > 5 else ''})."
            )
        if lone := only_in(run, other):
            yield f"Only {run.label} has {', '.join(lone)}, which is not compared."
    first_rows = range(min(_ROWS_TO_SEE, baseline.spec.data.rows, candidate.spec.data.rows))
    heads = [list(run.flat_rows(run.rows(first_rows))) for run in (baseline, candidate)]
    before = {step.name: step for step in baseline.spec.evaluators}
    for step in (each for each in candidate.spec.evaluators if each.name in before):
        old, new = (settings_shown(rows, step.name) for rows in heads)
        changes = [what for what in old if old[what] and new[what] and old[what] != new[what]]
        changes += before[step.name].differences(step)
        if what := " and the ".join(dict.fromkeys(changes)):
            yield (
                f"The {what} of {step.name} differs between the runs, which may by itself change "
                "the scores. Score both runs alike. On the command line, "
                "`gradewell run run:RUN -e ...` does so without calling the app."
            )


def only_in(run: ScoredRun, other: ScoredRun) -> list[str]:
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
        before, after = np.isnan(runs.before[measure.key]), np.isnan(runs.after[measure.key])
        if partly := np.count_nonzero(runs.lost(measure)[~after]):
            yield (
                f"{measure.name} rests on fewer repeats in the candidate: some went unscored on "
                f"{counted(int(partly), 'row')}."
            )
        lost, gained = int((after & ~before).sum()), int((before & ~after).sum())
        if lost or gained:
            yield (
                f"{measure.name} leaves out rows that only one run scored: {lost:,} have no score "
                f"in the candidate, and {gained:,} none in the baseline."
            )
