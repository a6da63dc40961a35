"""A run in a few numbers, each with the rows that it rests on."""

from typing import Any

from msgspec import Struct, field

from gradewell._core.errors import FailureKind
from gradewell._core.scores import Metric, Usage
from gradewell._stats.estimate import Estimate


class MetricSummary(Struct, frozen=True):
    metric: Metric
    mean: Estimate
    passed: Estimate | None = None
    defects: Estimate | None = None
    is_rate: bool = False  # its values are true or false
    blocked: int = 0  # of a safety metric's errors, the rows that a content filter blocked


class Cause(Struct, frozen=True):
    """One kind of failure, with the first message of that kind."""

    kind: FailureKind
    count: int
    example: str


class StepSummary(Struct, frozen=True):
    name: str
    attempts: int  # stored outcomes: rows times repeats, once the run is complete
    metrics: list[MetricSummary]
    causes: list[Cause]  # the commonest first
    keys: list[str]  # of its outputs, in any row
    passes: int | None = None  # outcomes in which every verdict was a pass
    skips: dict[str, int] = {}  # scores and turns that were skipped, by reason
    usage: Usage = field(default_factory=Usage)
    aggregate: dict[str, Any] = {}

    @property
    def errors(self) -> int:
        return sum(cause.count for cause in self.causes)

    @property
    def scored_nothing(self) -> bool:
        if self.metrics:
            return bool(self.attempts) and not any(each.mean.n for each in self.metrics)
        return bool(self.attempts) and self.errors == self.attempts


class Summary(Struct, frozen=True):
    evaluators: list[StepSummary]
    target: StepSummary | None = None

    @property
    def steps(self) -> list[StepSummary]:
        return [self.target, *self.evaluators] if self.target else self.evaluators
