"""A run in a few numbers, and adding its rows up to them in one pass and in flat memory."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, Literal

from msgspec import Struct, field, msgpack

from gradewell._core.errors import FailureKind
from gradewell._core.scores import UPSTREAM, Metric, Outcome, Score, Usage
from gradewell._core.spec import PROBE_WRITER, SIMULATOR, TARGET, RunSpec, StepSpec
from gradewell._core.values import digest
from gradewell._data.where import group_name
from gradewell._reports.result_file import output_keys, passes_all
from gradewell._stats.estimate import Estimate, Tally
from gradewell._store.results import StoredRow

Kind = Literal[
    "mean",
    "pass_rate",
    "defect_rate",
    "pass_all_rate",
    "pass_any_rate",
    "quantile",
    "precision",
    "recall",
    "f1",
]

OTHER = "(other)"  # in a confusion matrix

_MOST_SKIP_REASONS = 20


class MetricSummary(Struct, frozen=True):
    """A metric's figures. A row counts once in each, as the mean of its repeats."""

    metric: Metric
    mean: Estimate
    passed: Estimate | None = None
    defects: Estimate | None = None
    is_rate: bool = False  # its values are true or false
    blocked: int = 0  # of a safety metric's errors, the rows that a content filter blocked

    @classmethod
    def of(
        cls,
        metric: Metric,
        tallies: tuple[Tally, Tally, Tally],
        *,
        errors: int = 0,
        skipped: int = 0,
        is_rate: bool = False,
        has_verdicts: bool = False,
        blocked: int = 0,
    ) -> "MetricSummary":
        """From the tallies of the rows' values, passes and defects."""
        values, passes, defects = tallies
        is_rate = is_rate or metric.kind in ("label", "class")
        low, high = (0, 1) if is_rate else (metric.low, metric.high)
        # A label's mean is its rate already.
        has_verdicts = (has_verdicts or metric.decides) and metric.kind in ("score", "severity")
        return cls(
            metric,
            values.estimate(low, high, errors, skipped),
            passes.estimate(0, 1, errors, skipped) if has_verdicts else None,
            None if metric.defect_at is None else defects.estimate(0, 1, errors, skipped),
            is_rate,
            blocked,
        )


class Figure(Struct, frozen=True):
    """A further figure of a metric, which the table gives and a tally cannot."""

    metric: str
    kind: Kind
    of: float | str | None  # a quantile's percent, or a class
    estimate: Estimate


class Confusion(Struct, frozen=True):
    """How many answers gave each label: `counts[true][predicted]`, the commonest true label first.

    A last line and column count all other labels.
    """

    labels: list[str]
    counts: list[list[int]]

    def shown(self, most: int) -> tuple[list[str], list[tuple[str, list[int]]]]:
        """The headings and the named lines of a table of at most so many labels."""
        size = min(most, len(self.labels))
        names = [*(label or "(empty)" for label in self.labels[:size]), OTHER]
        lines = [*self.counts[:size], list(map(sum, zip(*self.counts[size:], strict=True)))]
        lines = [[*line[:size], sum(line[size:])] for line in lines]
        width = size + any(line[-1] for line in lines)
        named = zip(names, lines, strict=True)
        return names[:width], [(name, line[:width]) for name, line in named if any(line)]


class Cause(Struct, frozen=True):
    """One kind of failure, with the first message of that kind."""

    kind: FailureKind
    count: int
    example: str


class StepSummary(Struct, frozen=True):
    """The figures of the target, or of an evaluator."""

    name: str
    attempts: int  # stored outcomes: rows times repeats, once the run is complete
    metrics: list[MetricSummary]
    causes: list[Cause]  # of the attempts that failed, the commonest first
    keys: list[str]  # of its outputs, in any row
    passes: int | None = None  # outcomes in which every verdict was a pass
    skips: dict[str, int] = {}  # scores and turns that were skipped, by reason
    usage: Usage = field(default_factory=Usage)
    aggregate: dict[str, Any] = {}
    rows: int = 0  # that it was tried on
    errors: int = 0  # rows on which it failed, in any repeat
    figures: list[Figure] = []
    confusion: Confusion | None = None
    simulator_errors: int = 0  # of `errors`, the rows on which only the simulated user failed

    @property
    def scored_nothing(self) -> bool:
        if self.metrics:
            return bool(self.attempts) and not any(each.mean.n for each in self.metrics)
        return bool(self.attempts) and sum(each.count for each in self.causes) == self.attempts


class Summary(Struct, frozen=True):
    evaluators: list[StepSummary]
    target: StepSummary | None = None
    errors: int = 0  # rows on which any step failed
    cut_off: int = 0  # rows on which the target's reply ended at its token limit, in any repeat
    simulator: Usage | None = None  # of the model that played the user
    probe_writer: Usage | None = None

    @property
    def steps(self) -> list[StepSummary]:
        return [self.target, *self.evaluators] if self.target else self.evaluators

    @property
    def confusions(self) -> dict[str, Confusion]:
        return {step.name: step.confusion for step in self.evaluators if step.confusion}

    def can_be_mended(self, spec: RunSpec) -> bool:
        """Whether a retry may mend any error. A row stays as it is, and so does a stored answer."""
        is_asked = spec.target is not None and "run" not in spec.target.config
        lasting = {"input", "context_overflow", *(() if is_asked else ("missing_output",))}
        kinds = {c.kind for step in self.evaluators for c in step.causes if c.kind not in UPSTREAM}
        if self.target and is_asked:
            kinds |= {cause.kind for cause in self.target.causes}
        return not lasting.issuperset(kinds)

    def lacks_figures(self, repeats: int) -> bool:
        """Whether the table has figures to add, as it has to a tally's or an older summary."""
        metrics = [each for step in self.evaluators for each in step.metrics]
        has_repeat_rates = repeats > 1 and any(
            m.passed or m.metric.kind != "score" for m in metrics
        )
        is_due = self.target or has_repeat_rates or any(m.metric.kind == "class" for m in metrics)
        return bool(is_due) and not any(step.figures for step in self.steps)

    @property
    def usages(self) -> dict[str, Usage]:
        """Of the steps that used a model."""
        used = (step for step in self.steps if step.usage.calls or step.usage.cached_calls)
        usages = {step.name or "target": step.usage for step in used}
        others = {SIMULATOR: self.simulator, PROBE_WRITER: self.probe_writer}
        return usages | {name: usage for name, usage in others.items() if usage}

    @property
    def total_usage(self) -> Usage:
        others = filter(None, (self.simulator, self.probe_writer))
        return Usage.total([*(step.usage for step in self.steps), *others])


def skip_reasons(outcome: Outcome) -> list[str]:
    """One for a skipped row, or each such turn of a conversation, however many its metrics."""
    skips = dict.fromkeys(
        (turn, part.reason or "")
        for score in outcome.scores
        for turn, part in enumerate(score.turns or (score,))
        if part.status == "skipped"
    )
    return [reason for _, reason in skips]


class RunTally(Struct):
    """Takes any of a run's rows, one at a time. Unlike the table, it needs no NumPy."""

    steps: "dict[str, StepTally]"
    _cluster_by: str | None
    _errors: int = 0
    _cut_off: int = 0

    @classmethod
    def of(cls, spec: RunSpec) -> "RunTally":
        return cls({step.name: StepTally.of(step) for step in spec.steps}, spec.cluster_by)

    @classmethod
    def unpacked(cls, packed: bytes) -> "RunTally":
        return msgpack.decode(packed, type=cls)

    def packed(self) -> bytes:
        return msgpack.encode(self)

    def add(self, row: StoredRow) -> None:
        cluster: Hashable = None
        if self._cluster_by:
            name = group_name(row.fields.get(self._cluster_by))
            cluster = row.position if name is None else digest(name)  # it may be a whole document
        failed = [step.add(row.outcomes, cluster) for step in self.steps.values()]
        self._errors += any(failed)
        if TARGET in self.steps:
            self._cut_off += any(TARGET in each and each[TARGET].cut_off for each in row.outcomes)

    def summary(
        self, usage: Mapping[str, Usage], aggregates: Mapping[str, dict[str, Any]]
    ) -> Summary:
        """The usage and the aggregates, by step, are known only of a whole run."""
        steps = [
            step.summary(usage.get(name, Usage()), aggregates.get(name, {}))
            for name, step in self.steps.items()
        ]
        target = steps.pop(0) if TARGET in self.steps else None
        return Summary(
            steps,
            target,
            self._errors,
            self._cut_off,
            usage.get(SIMULATOR),
            usage.get(PROBE_WRITER),
        )


class _MetricTally(Struct):
    metric: Metric
    is_rate: bool = False
    errors: int = 0
    blocked: int = 0
    _values: Tally = field(default_factory=Tally)
    _passes: Tally = field(default_factory=Tally)
    _defects: Tally = field(default_factory=Tally)

    def add(self, repeats: list[Score], cluster: Hashable) -> None:
        """One row's scores. They count once, as their mean: repeats are not further rows."""
        line = self.metric.defect_at
        total = 0.0
        values = verdicts = passes = defects = 0
        for score in repeats:  # one plain loop, since this runs for every score of a run
            if score.value is not None:
                values += 1
                total += score.value
                if line is not None and self.metric.is_defect(score.deciding_value or 0):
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

    def summary(self, rows: int) -> MetricSummary:
        return MetricSummary.of(
            self.metric,
            (self._values, self._passes, self._defects),
            errors=self.errors,
            skipped=rows - self.errors - self._values.n,
            is_rate=self.is_rate,
            has_verdicts=bool(self._passes.n),
            blocked=self.blocked,
        )


class StepTally(Struct):
    """Adds up one step's outcomes."""

    _step: StepSpec
    _declared: set[str]
    _deciding: set[str]
    _metrics: dict[str, _MetricTally]
    _keys: dict[str, None]
    _rows: int = 0
    _attempts: int = 0
    _errors: int = 0
    _simulator_errors: int = 0
    _passes: int | None = None
    _causes: dict[FailureKind, int] = {}
    _examples: dict[FailureKind, str] = {}
    _skips: dict[str, int] = {}
    _seen_turns: bool = False

    @classmethod
    def of(cls, step: StepSpec) -> "StepTally":
        return cls(
            StepSpec(step.name, "", {}, "", metrics=step.metrics),  # no more need be packed
            {metric.name for metric in step.metrics},
            {metric.name for metric in step.metrics if metric.decides},
            {metric.name: _MetricTally(metric) for metric in step.metrics},
            output_keys(step, Outcome()),
        )

    def add(self, repeats: list[dict[str, Outcome]], cluster: Hashable) -> bool:
        """Take this step's outcomes, if it has any, from one row's. Returns whether any failed."""
        scores: dict[str, list[Score]] = {}
        was_tried = has_failed = False
        for by_step in repeats:
            if (outcome := by_step.get(self._step.name)) is not None:
                was_tried = True
                has_failed |= self.note(outcome)
                for score in outcome.scores:
                    scores.setdefault(score.metric, []).append(score)
        for name, of_metric in scores.items():
            self._metrics[name].add(of_metric, cluster)
        if has_failed:
            failures = (
                each[self._step.name].first_failure for each in repeats if self._step.name in each
            )
            self._simulator_errors += all(each.kind == "simulator" for each in failures if each)
            # A metric that was not declared has no score to say that it failed.
            for name in self._metrics.keys() - scores.keys():
                self._metrics[name].errors += 1
        self._rows += was_tried
        self._errors += has_failed
        return has_failed

    def note(self, outcome: Outcome) -> bool:
        """Take all but the values of an outcome's scores. Returns whether it failed."""
        self._attempts += 1
        has_new_keys, may_have_skips = bool(outcome.output), False
        for score in outcome.scores:
            if score.metric not in self._declared:
                self._discover(score.metric, outcome)
            if score.turns and not self._seen_turns:
                has_new_keys = self._seen_turns = True
            if score.turns or score.status == "skipped":
                may_have_skips = True
        for reason in skip_reasons(outcome) if may_have_skips else ():
            if reason in self._skips or len(self._skips) < _MOST_SKIP_REASONS:
                self._skips[reason] = self._skips.get(reason, 0) + 1
        if has_new_keys:
            self._keys |= output_keys(self._step, outcome)
        if (passed := passes_all(self._deciding, outcome)) is not None:
            self._passes = (self._passes or 0) + passed
        if failure := outcome.first_failure:
            self._causes[failure.kind] = self._causes.get(failure.kind, 0) + 1
            self._examples.setdefault(failure.kind, failure.message)
        return failure is not None

    def retract(self, kind: FailureKind, skips: list[str]) -> None:
        """Take back a failed outcome that was noted, since a retry has replaced it."""
        self._attempts -= 1
        self._causes = Counter(self._causes) - Counter([kind])
        self._skips = Counter(self._skips) - Counter(skips)

    def _discover(self, name: str, outcome: Outcome) -> None:
        """A custom evaluator's metrics are known only from what it returns."""
        if name not in self._metrics:
            self._metrics[name] = _MetricTally(Metric.undeclared(name), is_rate=True)
            self._metrics[name].errors = self._errors
        if not isinstance((outcome.output or {}).get(name), bool):
            self._metrics[name].is_rate = False

    def summary(self, usage: Usage, aggregate: dict[str, Any]) -> StepSummary:
        return StepSummary(
            name=self._step.name,
            attempts=self._attempts,
            metrics=[tally.summary(self._rows) for tally in self._metrics.values()],
            causes=[
                Cause(kind, n, self._examples[kind])
                for kind, n in Counter(self._causes).most_common()
            ],
            keys=list(self._keys),
            passes=self._passes,
            skips=dict(Counter(self._skips).most_common()),
            usage=usage,
            aggregate=aggregate,
            rows=self._rows,
            errors=self._errors,
            simulator_errors=self._simulator_errors,
        )
