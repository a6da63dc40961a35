"""Reasons why two runs may differ that have nothing to do with the app."""

from collections.abc import Iterator

from gradewell._reports.comparisons.comparison import Pairing
from gradewell._reports.measures import main_measures
from gradewell._reports.run import ScoredRun
from gradewell._reports.wording import counted

_ROWS_TO_SEE = 200
_CURE = (
    "Score both runs alike. On the command line, `gradewell run run:RUN -e ...` does so without "
    "calling the app."
)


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
    judges = _judges(baseline), _judges(candidate)
    before = {step.name: step for step in baseline.spec.evaluators}
    for new in candidate.spec.evaluators:
        if not (old := before.get(step := new.name)):
            continue
        changes = ["judge"] * _differ(*(each.get(step) for each in judges))
        lines = ({each.threshold for each in side.metrics if each.threshold} for side in (old, new))
        changes += ["pass line"] * _differ(*lines) + old.differences(new)
        if changes := list(dict.fromkeys(changes)):
            yield (
                f"The {' and the '.join(changes)} of {step} differs between the runs, which may "
                f"by itself change the scores. {_CURE}"
            )


def only_in(run: ScoredRun, other: ScoredRun) -> list[str]:
    """Evaluators that the other run has no scores of, and single metrics of the rest."""
    steps = _steps(other)
    keys = {key for measure in other.measures for key in measure.keys}
    lone = (
        measure.name if measure.step in steps else measure.step
        for measure in main_measures(run.measures)
        if keys.isdisjoint(measure.keys)
        # An older file does not say which of an evaluator's other numbers are metrics.
        if measure.step not in steps or measure.higher_is_better is not None
    )
    return list(dict.fromkeys(lone))


def _steps(run: ScoredRun) -> set[str]:
    return {measure.step for measure in run.measures}


def _differ(before: object, after: object) -> bool:
    return bool(before and after and before != after)


def _judges(run: ScoredRun) -> dict[str, set[str]]:
    """By step, the models that answered on the first rows. A provider may have swapped one."""
    models: dict[str, set[str]] = {}
    for row in run.rows(range(min(_ROWS_TO_SEE, run.spec.data.rows))):
        for step, outcome in row.outcomes[0].items():
            said = ((score.details or {}).get("model") for score in outcome.scores)
            models.setdefault(step, set()).update(map(str, filter(None, said)))
    return models
