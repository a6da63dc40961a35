"""The figures that a run reports, and the names by which people ask for them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal, TypeVar

from msgspec import Struct

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.scores import Metric
from gradewell._reports.result_file import defect_key, is_named_by_user, mean_keys, passed_keys
from gradewell._reports.summary import MetricSummary, Summary
from gradewell._reports.wording import number, percent
from gradewell._stats.estimate import Estimate, Tally

T = TypeVar("T")

Kind = Literal["mean", "pass_rate", "defect_rate"]


class UnknownMeasureError(InputError):
    """A name stands for no measure, or for several."""


class Measure(Struct, frozen=True):
    """A metric's mean, its pass rate or its defect rate."""

    keys: tuple[str, ...]  # in a result's `metrics`; the first is its key in `summary`
    name: str  # the metric's, as people see it
    step: str
    metric: Metric
    kind: Kind = "mean"
    is_rate: bool = False
    is_check: bool = False  # true or false and undeclared, so presumed to be better true
    is_total: bool = False  # a figure of the whole run, with no value for each row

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
        if metric.threshold is None:
            return "passed"
        return f"passed ({'<=' if metric.higher_is_better is False else '>='} {metric.threshold:g})"

    def is_of_kind(self, kind: Kind) -> bool:
        return kind in (self.kind, self._label_kind) or (self.is_check and kind == "pass_rate")

    def shown(self, value: float | None) -> str:
        return percent(value) if self.is_rate else number(value)

    @property
    def higher_is_better(self) -> bool | None:
        return self.metric.higher_is_better if self.kind == "mean" else self.kind == "pass_rate"

    @property
    def wants_more(self) -> bool | None:
        """Which way counts as a fall. Unlike `higher_is_better`, it may only be presumed."""
        if self.higher_is_better is not None:
            return self.higher_is_better
        return True if self.is_check else False if self.metric.lower_is_better else None

    @property
    def scale(self) -> tuple[float | None, float | None]:
        return (0, 1) if self.is_rate else (self.metric.low, self.metric.high)

    def holds(self, value: float) -> bool:
        return self.metric.holds(value) and (not self.is_rate or 0 <= value <= 1)

    def amount(self, value: float | None, *, signed: bool = True) -> str:
        """A difference in words: rates differ by percentage points."""
        if value is None:
            return "-"
        sign = ("-" if value < 0 else "+" if value > 0 else "") if signed else ""
        return sign + (f"{100 * abs(value):.3g} pp" if self.is_rate else number(abs(value)))

    def interval(self, low: float | None, high: float | None) -> str:
        """The interval of a difference in words, or nothing if it has none."""
        return (
            "" if low is None else f"{self.amount(low).removesuffix(' pp')} to {self.amount(high)}"
        )

    def shown_score(self, value: float) -> str:
        """One row's value, as opposed to a mean."""
        if self.is_rate and value in (0, 1):
            return "true" if value else "false"
        return f"{value:,.0f}" if value.is_integer() and abs(value) < 1e12 else number(value)

    def is_of_same_metric(self, other: "Measure") -> bool:
        return (self.step, self.metric.name) == (other.step, other.metric.name)


def measures_of(summary: Summary) -> list[tuple[Measure, Estimate]]:
    return [pair for step in summary.evaluators for pair in _measured(step.name, step.metrics)]


def _measured(step: str, metrics: Sequence[MetricSummary]) -> Iterator[tuple[Measure, Estimate]]:
    main = [each.metric for each in metrics if not each.metric.is_part]
    for each in metrics:
        metric = each.metric
        is_the_step = main == [metric] and not is_named_by_user(metric)
        name = step if is_the_step or metric.name in (step, "output") else f"{step}.{metric.name}"
        is_check = each.is_rate and metric.higher_is_better is None and each.passed == each.mean
        # The verdicts that a custom evaluator gives itself may have its keys for a pass already.
        passes = passed_keys(metric) if metric.decides else [f"{metric.name}_pass_rate"]
        kinds: list[tuple[Kind, Sequence[str], Estimate | None]] = [
            ("mean", mean_keys(metric), each.mean),
            ("pass_rate", passes, None if is_check else each.passed),
            ("defect_rate", [defect_key(metric)], each.defects),
        ]
        for kind, keys, estimate in kinds:
            if estimate:
                full_keys = tuple(f"{step}.{key}" for key in keys)
                is_rate = each.is_rate or kind != "mean"
                yield Measure(full_keys, name, step, metric, kind, is_rate, is_check), estimate


def total_measure(step: str, name: str) -> Measure:
    key = f"{step}.{name}"
    return Measure((key,), key, step, Metric(name, higher_is_better=None), is_total=True)


@lru_cache(maxsize=256)  # since each row that is shown asks
def measures_for(step: str, metrics: tuple[Metric, ...]) -> list[Measure]:
    """The measures of metrics of which only the definitions are known."""
    unmeasured = [MetricSummary.of(metric, (Tally(), Tally(), Tally())) for metric in metrics]
    return [measure for measure, _ in _measured(step, unmeasured)]


def main_measures(measures: Iterable[Measure]) -> list[Measure]:
    """One for each metric that is no part of another: its mean."""
    return [each for each in measures if each.kind == "mean" and not each.metric.is_part]


def mean_of(measure: Measure, measures: Iterable[Measure]) -> Measure:
    """The mean of the metric that a rate is of."""
    return next(each for each in measures if each.is_of_same_metric(measure))


def find_measure(name: str, measures: Sequence[Measure], kind: Kind = "mean") -> Measure:
    """By a key of `metrics`, or by the name of a metric or of an evaluator with only one."""
    exact = next((measure for measure in measures if name in measure.keys), None)
    if exact and (kind == "mean" or exact.is_of_kind(kind)):
        return exact
    of_kind = [m for m in measures if m.is_of_kind(kind) and not m.metric.is_part]
    parts = [m for m in measures if m.kind == kind and m.metric.is_part]
    for found in (
        [m for m in of_kind if exact and m.is_of_same_metric(exact)],
        [m for m in of_kind if name == m.name],
        [m for m in of_kind if name == m.step and m.metric.is_label][:1],  # the others detail it
        [m for m in of_kind if name == m.step],
        [m for m in of_kind + parts if name == m.metric.name],
    ):
        if len(found) == 1:
            return found[0]
        if found:
            raise UnknownMeasureError(
                f'"{name}" could mean {" or ".join(m.name for m in found)}. Say which.'
            )
    names = [m.name for m in of_kind]
    what = "metric" if kind == "mean" else f"metric with a {kind.replace('_', ' ')}"
    advice = did_you_mean(name, names) or (f" There are: {', '.join(names)}." if names else "")
    raise UnknownMeasureError(f'There is no {what} named "{name}".{advice}')


class ByKey(dict[str, T]):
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
