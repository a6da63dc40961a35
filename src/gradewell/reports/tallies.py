"""Adding a run's stored rows up into its summary, in one pass and in flat memory."""

from collections import Counter
from collections.abc import Iterable

from gradewell.core.errors import FailureKind
from gradewell.core.outputs import flat_outputs, inferred_metric, row_passed
from gradewell.core.scores import Metric, Outcome, Score, Usage
from gradewell.core.spec import StepSpec
from gradewell.reports.summary import Cause, MetricSummary, StepSummary, Summary
from gradewell.stats.estimate import Tally
from gradewell.store.results import StoredRow
from gradewell.store.runs import Run

_MOST_SKIP_REASONS = 20


def summarize(run: Run, rows: Iterable[StoredRow]) -> Summary:
    evaluators = [_StepTally(step) for step in run.spec.evaluators]
    target = _StepTally(run.spec.target) if run.spec.target else None
    steps = [target, *evaluators] if target else evaluators
    for row in rows:
        for step in steps:
            if outcomes := [each[step.name] for each in row.outcomes if step.name in each]:
                step.add(outcomes)
    return Summary(
        [step.summary(run) for step in evaluators],
        target.summary(run) if target else None,
    )


class _MetricTally:
    def __init__(self, metric: Metric, is_rate: bool = False) -> None:
        self.metric = metric
        self.is_rate = is_rate
        self.errors = 0
        self._values, self._passes, self._defects = Tally(), Tally(), Tally()

    def add(self, repeats: list[Score]) -> None:
        """One row's scores. They count once, as their mean: repeats are not further rows."""
        values = [score.value for score in repeats if score.value is not None]
        if not values:
            self.errors += any(score.status == "error" for score in repeats)
            return
        self._values.add(sum(values) / len(values))
        if verdicts := [score.passed for score in repeats if score.passed is not None]:
            self._passes.add(sum(verdicts) / len(verdicts))
        if (line := self.metric.defect_at) is not None:
            self._defects.add(sum(value >= line for value in values) / len(values))

    def summary(self, rows: int, failed_rows: int) -> MetricSummary:
        metric = self.metric
        errors = self.errors + failed_rows
        counts = errors, rows - errors - self._values.n
        low, high = (0, 1) if self.is_rate else (metric.low, metric.high)
        has_verdicts = metric.style != "part" and (metric.threshold is not None or self._passes.n)
        return MetricSummary(
            metric,
            mean=self._values.estimate(low, high, *counts),
            passed=self._passes.estimate(0, 1, *counts) if has_verdicts else None,
            defects=None if metric.defect_at is None else self._defects.estimate(0, 1, *counts),
            is_rate=self.is_rate,
        )


class _StepTally:
    def __init__(self, step: StepSpec) -> None:
        self.name = step.name
        self._declared = step.metrics
        self._declared_names = {metric.name for metric in step.metrics}
        self._metrics = {metric.name: _MetricTally(metric) for metric in step.metrics}
        self._rows = self._attempts = self._failed_rows = 0
        self._passes: int | None = None
        self._causes: Counter[FailureKind] = Counter()
        self._examples: dict[FailureKind, str] = {}
        self._skips: Counter[str] = Counter()
        self._keys = dict.fromkeys(flat_outputs(step.metrics, Outcome()))
        self._seen_turns = False

    def add(self, repeats: list[Outcome]) -> None:
        self._rows += 1
        scores: dict[str, list[Score]] = {}
        failures = 0
        for outcome in repeats:
            failures += self._count(outcome)
            for score in outcome.scores:
                scores.setdefault(score.metric, []).append(score)
                if score.metric not in self._declared_names:
                    self._discover(score.metric, outcome)
                if score.turns or score.status == "skipped":
                    self._count_skips(score, outcome)
        self._failed_rows += failures == len(repeats) and scores.keys() <= self._declared_names
        for name, of_metric in scores.items():
            self._metrics[name].add(of_metric)

    def _count(self, outcome: Outcome) -> bool:
        """Note what an outcome has besides scores. Returns whether it failed."""
        self._attempts += 1
        if outcome.output:
            self._note_keys(outcome)
        if (passed := row_passed(self._declared, outcome)) is not None:
            self._passes = (self._passes or 0) + passed
        if failure := outcome.first_failure:
            self._causes[failure.kind] += 1
            self._examples.setdefault(failure.kind, failure.message)
        return failure is not None

    def _discover(self, name: str, outcome: Outcome) -> None:
        """A custom evaluator's metrics are known only from what it returns."""
        if name not in self._metrics:
            self._metrics[name] = _MetricTally(inferred_metric(name), is_rate=True)
        if not isinstance((outcome.output or {}).get(name), bool):
            self._metrics[name].is_rate = False

    def _count_skips(self, score: Score, outcome: Outcome) -> None:
        if score.turns and not self._seen_turns:
            self._seen_turns = True
            self._note_keys(outcome)
        for part in score.turns or [score]:
            reason = part.reason or ""
            known = reason in self._skips or len(self._skips) < _MOST_SKIP_REASONS
            if part.status == "skipped" and known:
                self._skips[reason] += 1

    def _note_keys(self, outcome: Outcome) -> None:
        keys = dict.fromkeys(flat_outputs(self._declared, outcome))
        if outcome.first_failure:
            del keys["error"]  # only the rows that failed have it
        self._keys |= keys

    def summary(self, run: Run) -> StepSummary:
        return StepSummary(
            name=self.name,
            attempts=self._attempts,
            metrics=[
                tally.summary(self._rows, 0 if name in self._declared_names else self._failed_rows)
                for name, tally in self._metrics.items()
            ],
            causes=[Cause(kind, n, self._examples[kind]) for kind, n in self._causes.most_common()],
            keys=list(self._keys),
            passes=self._passes,
            skips=dict(self._skips.most_common()),
            usage=run.usage.get(self.name, Usage()),
            aggregate=run.aggregates.get(self.name, {}),
        )
