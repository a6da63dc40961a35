"""One measure over many runs, and where their numbers stop being comparable."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradewell._core.spec import RunSpec
from gradewell._reports.comparisons.caveats import config_changes
from gradewell._reports.listing import ListedRun
from gradewell._reports.measures import Measure, measures_of
from gradewell._stats.estimate import Estimate
from gradewell._store.runs import Run


class Point(NamedTuple):
    run: Run
    estimate: Estimate
    changes: list[str]  # what differs from the point before, such as "data" or "judge"


def measures_in(runs: Sequence[ListedRun]) -> dict[str, Measure]:
    """By key, the commonest first. Each is as the first run that has it defines it."""
    measures: dict[str, Measure] = {}
    counts: Counter[str] = Counter()
    for measure, _ in (pair for each in runs for pair in _measured(each)):
        measures.setdefault(measure.key, measure)
        counts[measure.key] += 1
    return {key: measures[key] for key, _ in counts.most_common()}


def trend_of(runs: Sequence[ListedRun], measure: Measure) -> list[Point]:
    """The oldest first. A run that lacks the measure has no point."""
    points: list[Point] = []
    for each in sorted(runs, key=lambda each: (each.run.created_at, each.run.key)):
        for found, estimate in _measured(each):
            if (found.key, found.step) == (measure.key, measure.step):
                before = (points[-1].run if points else each.run).spec
                points.append(Point(each.run, estimate, _changes(before, each.run.spec, measure)))
    return points


def _measured(each: ListedRun) -> Iterator[tuple[Measure, Estimate]]:
    """An unfinished run's rows are its first ones, which may be unlike the rest."""
    if each.summary and each.run.status == "completed":
        yield from (pair for pair in measures_of(each.summary) if pair[1].value is not None)


def _changes(before: RunSpec, after: RunSpec, measure: Measure) -> list[str]:
    old, new = (
        next(step.config for step in spec.evaluators if step.name == measure.step)
        for spec in (before, after)
    )
    data = ["data"] if before.data.version != after.data.version else []
    return list(dict.fromkeys([*data, *config_changes(old, new)]))
