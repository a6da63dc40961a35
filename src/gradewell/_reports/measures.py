"""Each number that a run reports, and where a result's rows hold the values behind it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.outputs import (
    defect_key,
    mean_keys,
    passed_keys,
    reason_keys,
    value_keys,
    worst_key,
    worst_turn,
)
from gradewell._core.scores import Metric
from gradewell._core.spec import RunSpec
from gradewell._core.values import Fields
from gradewell._reports.summary import MetricSummary, StepSummary, Summary
from gradewell._reports.wording import metric_names, number, percent
from gradewell._stats.estimate import Estimate

T = TypeVar("T")

Kind = Literal["mean", "pass_rate", "defect_rate"]


class Measure(Struct, frozen=True):
    """A metric's mean, its pass rate or its defect rate."""

    keys: tuple[str, ...]  # in a result's `metrics`; the first is its key in `summary`
    name: str  # the metric's, as people see it
    step: str
    metric: Metric
    kind: Kind = "mean"
    is_rate: bool = False

    @property
    def key(self) -> str:
        return self.keys[0]

    @property
    def label(self) -> str:
        kind = self._label_kind or self.kind
        return self.name if kind == "mean" else f"{self.name} {kind.replace('_', ' ')}"

    @property
    def _label_kind(self) -> Kind | None:
        """A label's mean is its defect rate, or its pass rate if true is good."""
        if not self.metric.is_label:
            return None
        return "pass_rate" if self.metric.higher_is_better else "defect_rate"

    @property
    def condition(self) -> str:
        """What a rate counts."""
        metric = self.metric
        if self.kind == "defect_rate":
            return f"defects (>= {metric.defect_at:g})"
        return f"passed ({'<=' if metric.higher_is_better is False else '>='} {metric.threshold:g})"

    def is_of_kind(self, kind: Kind) -> bool:
        return kind in (self.kind, self._label_kind)

    def shown(self, value: float | None) -> str:
        return percent(value) if self.is_rate else number(value)

    @property
    def higher_is_better(self) -> bool | None:
        return self.metric.higher_is_better if self.kind == "mean" else self.kind == "pass_rate"

    @property
    def scale(self) -> tuple[float | None, float | None]:
        return (0, 1) if self.is_rate else (self.metric.low, self.metric.high)

    def value_in(self, row: Fields) -> float | None:
        """What one of a result's rows adds to this measure, or None if it was not scored."""
        prefix = f"outputs.{self.step}."
        key = (
            passed_keys(self.metric)[-1] if self.kind == "pass_rate" else value_keys(self.metric)[0]
        )
        if self.kind == "mean" and prefix + key not in row:  # as in an older SDK's file
            key = next((each for each in value_keys(self.metric) if prefix + each in row), key)
        value = row.get(prefix + key)
        if self.kind == "defect_rate" and self.metric.kind == "severity":
            value = row.get(prefix + worst_key(self.metric), value)
        elif self.kind == "defect_rate":
            value = worst_turn(row, key, prefix) or value
        if not isinstance(value, int | float) or not math.isfinite(value):
            return None
        if self.kind == "defect_rate" and self.metric.defect_at is not None:
            return float(value >= self.metric.defect_at)
        return float(value)

    def reason_in(self, row: Fields) -> str | None:
        """Why the row got its score, or else why it got none."""
        keys = (*reason_keys(self.metric.name), "error")
        reasons = (row.get(f"outputs.{self.step}.{key}") for key in keys)
        return next((reason for reason in reasons if isinstance(reason, str)), None)


def measures_of(summary: Summary) -> Iterator[tuple[Measure, Estimate]]:
    for step in summary.evaluators:
        for name, each in zip(metric_names(step), step.metrics, strict=True):
            metric = each.metric
            # A custom evaluator's own verdicts are among its keys, and get no further one.
            passed = each.passed if metric.threshold is not None and not metric.is_label else None
            kinds: list[tuple[Kind, Sequence[str], Estimate | None]] = [
                ("mean", mean_keys(metric), each.mean),
                ("pass_rate", passed_keys(metric), passed),
                ("defect_rate", [defect_key(metric)], each.defects),
            ]
            for kind, keys, estimate in kinds:
                if estimate:
                    full_keys = tuple(f"{step.name}.{key}" for key in keys)
                    is_rate = each.is_rate or metric.is_label or kind != "mean"
                    yield Measure(full_keys, name, step.name, metric, kind, is_rate), estimate


def measures_for(metrics_by_step: Mapping[str, Sequence[MetricSummary]]) -> list[Measure]:
    steps = [StepSummary(name, 0, list(each), [], []) for name, each in metrics_by_step.items()]
    return [measure for measure, _ in measures_of(Summary(steps))]


def unmeasured(metric: Metric, is_rate: bool = False) -> MetricSummary:
    """A metric of which only the definition is known."""
    unknown = Estimate(None, None, None, "none", 0)
    defects = None if metric.defect_at is None else unknown
    return MetricSummary(metric, mean=unknown, passed=unknown, defects=defects, is_rate=is_rate)


def declared_measures(spec: RunSpec) -> list[Measure]:
    """What a run is known to measure before it has begun."""
    return measures_for({s.name: list(map(unmeasured, s.metrics)) for s in spec.evaluators})


def find_measure(name: str, measures: Sequence[Measure], kind: Kind = "mean") -> Measure:
    """By a key of `metrics`, or by the name of a metric or of an evaluator with only one."""
    exact = next((measure for measure in measures if name in measure.keys), None)
    if exact and (kind == "mean" or exact.is_of_kind(kind)):
        return exact
    of_kind = [m for m in measures if m.is_of_kind(kind) and not m.metric.is_part]
    parts = [m for m in measures if m.kind == kind and m.metric.is_part]
    for found in (
        [m for m in of_kind if exact and (m.step, m.metric) == (exact.step, exact.metric)],
        [m for m in of_kind if name == m.name],
        [m for m in of_kind if name == m.step and m.metric.style == "label"],
        [m for m in of_kind if name == m.step],
        [m for m in of_kind + parts if name == m.metric.name],
    ):
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(
                f'"{name}" could mean {" or ".join(m.name for m in found)}. Say which.'
            )
    names = [m.name for m in of_kind]
    what = "metric" if kind == "mean" else f"metric with a {kind.replace('_', ' ')}"
    advice = did_you_mean(name, names) or (f" There are: {', '.join(names)}." if names else "")
    raise InputError(f'There is no {what} named "{name}".{advice}')


class ByKey(dict[str, T], Generic[T]):
    """Lists each measure once, but finds it under any of its keys in `metrics`."""

    def __init__(self, entries: Iterable[tuple[Sequence[str], T]] = ()) -> None:
        super().__init__()
        self._aliases: dict[str, str] = {}
        for keys, value in entries:
            self[keys[0]] = value
            self._aliases |= dict.fromkeys(keys, keys[0])

    def __missing__(self, key: str) -> T:
        if key not in self._aliases:
            raise KeyError(f'There is no metric "{key}".{did_you_mean(key, self)}')
        return self[self._aliases[key]]
