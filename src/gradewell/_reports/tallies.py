"""Adding a run's stored rows up into its summary, in one pass and in flat memory."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from gradewell._core.errors import FailureKind
from gradewell._core.outputs import deciding_names, flat_outputs, row_passed
from gradewell._core.scores import Metric, Outcome, Score, Usage
from gradewell._core.spec import RunSpec, StepSpec
from gradewell._core.values import as_text, digest
from gradewell._reports.summary import Cause, MetricSummary, StepSummary, Summary
from gradewell._stats.estimate import Tally
from gradewell._store.results import StoredRow
from gradewell._store.runs import Run

_MOST_SKIP_REASONS = 20


def summarize(run: Run, rows: Iterable[StoredRow]) -> Summary:
    tally = RowsTally(run.spec)
    for row in rows:
        tally.add(row)
    return tally.summary(run.usage, run.aggregates)


def group_name(value: object) -> str | None:
    """What a row's value in a column calls its cluster or its slice; None if it has no value."""
    return None if value is None or value == "" else as_text(value)


class RowsTally:
    """Takes any of a run's rows, one at a time."""

    def __init__(self, spec: RunSpec) -> None:
        self._cluster_by = spec.cluster_by
        self._has_target = spec.target is not None
        self._steps = [_StepTally(step) for step in (spec.target, *spec.evaluators) if step]

    def add(self, row: StoredRow) -> None:
        cluster: Hashable = None
        if self._cluster_by:
            name = group_name(row.fields.get(self._cluster_by))
            cluster = row.position if name is None else digest(name)  # it may be a whole document
        for step in self._steps:
            step.add(row.outcomes, cluster)

    def summary(
        self, usage: Mapping[str, Usage], aggregates: Mapping[str, dict[str, Any]]
    ) -> Summary:
        """The usage and the aggregates, by step, are known only of a whole run."""
        steps = [
            step.summary(usage.get(step.name, Usage()), aggregates.get(step.name, {}))
            for step in self._steps
        ]
        return Summary(steps[1:], steps[0]) if self._has_target else Summary(steps)


class _MetricTally:
    def __init__(self, metric: Metric, is_rate: bool = False) -> None:
        self.metric = metric
        self.is_rate = is_rate or metric.is_label
        self.errors = self.blocked = 0
        self._values, self._passes, self._defects = Tally(), Tally(), Tally()

    def add(self, repeats: list[Score], cluster: Hashable) -> None:
        """One row's scores. They count once, as their mean: repeats are not further rows."""
        line = self.metric.defect_at
        total = 0.0
        values = verdicts = passes = defects = 0
        for score in repeats:  # one plain loop, since this runs for every score of a run
            if score.value is not None:
                values += 1
                total += score.value
                if line is not None and (score.deciding_value or 0) >= line:
                    defects += 1
            if score.passed is not None:
                verdicts += 1
                passes += score.passed
        if not values:
            self.errors += any(score.status == "error" for score in repeats)
            self.blocked += self.metric.is_safety and any(score.was_blocked for score in repeats)
            return
        self._values.add(total / values, cluster)
        if verdicts:
            self._passes.add(passes / verdicts, cluster)
        if line is not None:
            self._defects.add(defects / values, cluster)

    def summary(self, rows: int, failed_rows: int) -> MetricSummary:
        metric = self.metric
        errors = self.errors + failed_rows
        counts = errors, rows - errors - self._values.n
        low, high = (0, 1) if self.is_rate else (metric.low, metric.high)
        has_verdicts = metric.threshold is not None or self._passes.n
        if metric.is_part or metric.is_label:  # a label's mean says it already
            has_verdicts = False
        return MetricSummary(
            metric,
            mean=self._values.estimate(low, high, *counts),
            passed=self._passes.estimate(0, 1, *counts) if has_verdicts else None,
            defects=None if metric.defect_at is None else self._defects.estimate(0, 1, *counts),
            is_rate=self.is_rate,
            blocked=self.blocked,
        )


class _StepTally:
    def __init__(self, step: StepSpec) -> None:
        self.name = step.name
        self._declared = step.metrics
        self._declared_names = {metric.name for metric in step.metrics}
        self._deciding = deciding_names(step.metrics)
        self._metrics = {metric.name: _MetricTally(metric) for metric in step.metrics}
        self._rows = self._attempts = self._failed_rows = 0
        self._passes: int | None = None
        self._causes: Counter[FailureKind] = Counter()
        self._examples: dict[FailureKind, str] = {}
        self._skips: Counter[str] = Counter()
        self._keys = dict.fromkeys(flat_outputs(step.metrics, Outcome(), step.name))
        self._seen_turns = False

    def add(self, repeats: list[dict[str, Outcome]], cluster: Hashable) -> None:
        """Take this step's outcomes, if it has any, from those of one row."""
        scores: dict[str, list[Score]] = {}
        attempts = failures = 0
        for by_step in repeats:
            if (outcome := by_step.get(self.name)) is None:
                continue
            attempts += 1
            failures += self._count(outcome)
            for score in outcome.scores:
                scores.setdefault(score.metric, []).append(score)
                if score.metric not in self._declared_names:
                    self._discover(score.metric, outcome)
                if score.turns or score.status == "skipped":
                    self._count_skips(score, outcome)
        if not attempts:
            return
        self._rows += 1
        self._attempts += attempts
        self._failed_rows += failures == attempts and scores.keys() <= self._declared_names
        for name, of_metric in scores.items():
            self._metrics[name].add(of_metric, cluster)

    def _count(self, outcome: Outcome) -> bool:
        """Note what an outcome has besides scores. Returns whether it failed."""
        if outcome.output:
            self._note_keys(outcome)
        if (passed := row_passed(self._deciding, outcome)) is not None:
            self._passes = (self._passes or 0) + passed
        if failure := outcome.first_failure:
            self._causes[failure.kind] += 1
            self._examples.setdefault(failure.kind, failure.message)
        return failure is not None

    def _discover(self, name: str, outcome: Outcome) -> None:
        """A custom evaluator's metrics are known only from what it returns."""
        if name not in self._metrics:
            self._metrics[name] = _MetricTally(Metric.undeclared(name), is_rate=True)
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
        keys = dict.fromkeys(flat_outputs(self._declared, outcome, self.name))
        if outcome.first_failure:
            del keys["error"]  # only the rows that failed have it
        self._keys |= keys

    def summary(self, usage: Usage, aggregate: dict[str, Any]) -> StepSummary:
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
            usage=usage,
            aggregate=aggregate,
        )
