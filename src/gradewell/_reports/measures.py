"""The figures that a run reports, and the names by which people ask for them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import TypeVar

from msgspec import Struct, structs

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.scores import COST, LATENCY, SPENDING, Metric
from gradewell._core.spec import TARGET, RunSpec
from gradewell._evaluators.catalog import is_built_in, title_of
from gradewell._reports.result_file import (
    defect_key,
    is_named_by_user,
    mean_keys,
    passed_keys,
    repeat_keys,
)
from gradewell._reports.summary import Figure, Kind as Kind, MetricSummary, StepSummary, Summary
from gradewell._reports.wording import money, number, percent, seconds
from gradewell._stats.estimate import Estimate, Tally
from gradewell._text.labels import label_of

T = TypeVar("T")

TALLIED: tuple[Kind, ...] = ("mean", "pass_rate", "defect_rate")
REPEAT_KINDS: tuple[Kind, ...] = ("pass_all_rate", "pass_any_rate")
CLASS_KINDS: tuple[Kind, ...] = ("precision", "recall", "f1")

# In seconds. Python may keep a thread waiting this long, so a smaller change is not the app's.
LATENCY_RESOLUTION = 0.005

_QUANTILE = re.compile(r"(?:target\.)?latency\.p(\d\d?(?:\.\d{1,3})?)")


class UnknownMeasureError(InputError):
    """A name stands for no measure, or for several."""


class Measure(Struct, frozen=True):
    """A metric's mean, one of its rates, or a statistic of its rows such as a quantile."""

    keys: tuple[str, ...]  # in a result's `metrics`; the first is its key in `summary`
    name: str  # the metric's, as people type it in a gate or a filter
    step: str
    metric: Metric
    kind: Kind = "mean"
    is_rate: bool = False
    is_check: bool = False  # true or false and undeclared, so presumed to be better true
    is_total: bool = False  # a figure of the whole run, with no value for each row
    of: float | str | None = None  # a quantile's percent, or the one class that it is about

    @property
    def key(self) -> str:
        return self.keys[0]

    @property
    def title(self) -> str:
        """Its name on every page, as the wizard has it. Names that the user chose stay as typed."""
        if self.step == TARGET:
            return self.name.replace(".", " ").capitalize()
        step = step_title(self.step)
        rest = self.name[len(self.step) + 1 :]
        is_ours = is_built_in(self.step) or not is_named_by_user(self.metric)
        if isinstance(self.of, str):
            rest = f"{self.kind} of {self.of}"
        elif rest and is_ours:
            rest = title_of(rest)
        return f"{step}: {rest}" if rest else step

    @property
    def caption(self) -> str:
        """The title, and which of the metric's rates this is."""
        return self.title + self._rate_named

    @property
    def label(self) -> str:
        """The same for a terminal, where the name is the one to type."""
        return self.name + self._rate_named

    @property
    def _rate_named(self) -> str:
        kind = self._label_kind or self.kind
        return "" if kind == "mean" or self.is_statistic else f" {kind.replace('_', ' ')}"

    @property
    def unit(self) -> str:
        """Of what the target spent, to stand after its label."""
        return "(seconds)" if self.metric == LATENCY else "(per row)"

    @property
    def resolution(self) -> float:
        """The least change that can be measured, however many rows show it."""
        return LATENCY_RESOLUTION if self.step == TARGET and self.metric == LATENCY else 0

    @property
    def is_statistic(self) -> bool:
        """Whether it is no mean of a value for each row."""
        return self.kind == "quantile" or self.kind in CLASS_KINDS

    @property
    def is_aside(self) -> bool:
        """Whether it has no say in a comparison's verdict, unless a gate names it."""
        return self.metric.is_part or self.kind in REPEAT_KINDS

    def figure(self, kind: Kind, of: float | str | None = None) -> "Measure":
        """Another figure of the metric whose mean this is."""
        metric, name, keys = self.metric, self.name, self.keys
        if kind in REPEAT_KINDS:
            keys = tuple(f"{self.step}.{key}" for key in repeat_keys(metric, kind))
        elif kind == "quantile":
            name, keys = f"{name}.p{of:g}", tuple(f"{key}.p{of:g}" for key in keys)
        elif kind in CLASS_KINDS:
            name = f"{self.step}.{kind}" if of is None else f"{self.step}.{of}.{kind}"
            metric, keys = metric if of is None else structs.replace(metric, kind="part"), (name,)
        return Measure(keys, name, self.step, metric, kind, self.step != TARGET, of=of)

    @property
    def _label_kind(self) -> Kind | None:
        """A label's mean is its defect rate, or its pass rate if true is good."""
        if not self.metric.is_label or self.kind in REPEAT_KINDS:
            return None
        return "pass_rate" if self.metric.higher_is_better else "defect_rate"

    @property
    def condition(self) -> str:
        """What a rate counts."""
        metric = self.metric
        if self.kind == "defect_rate":
            return f"defects (>= {metric.defect_at:g})"
        if self.kind in REPEAT_KINDS:
            return f"passed {'every' if self.kind == 'pass_all_rate' else 'any'} repeat"
        if metric.threshold is None:
            return "passed"
        return f"passed ({'<=' if metric.higher_is_better is False else '>='} {metric.threshold:g})"

    def is_of_kind(self, kind: Kind) -> bool:
        is_passing = self.is_check or (self.kind == "mean" and self.metric.kind == "class")
        return kind in (self.kind, self._label_kind) or (is_passing and kind == "pass_rate")

    def shown(self, value: float | None) -> str:
        if self.step == TARGET and self.metric in (COST, LATENCY):
            return money(value) if self.metric == COST else seconds(value)
        return percent(value) if self.is_rate else number(value)

    @property
    def higher_is_better(self) -> bool | None:
        if self.kind == "mean" or self.is_statistic:
            return self.metric.higher_is_better
        return self.kind != "defect_rate"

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
        return sign + (f"{100 * abs(value):.3g} pp" if self.is_rate else self.shown(abs(value)))

    def interval(self, low: float | None, high: float | None) -> str:
        """The interval of a difference in words, or nothing if it has none."""
        return (
            "" if low is None else f"{self.amount(low).removesuffix(' pp')} to {self.amount(high)}"
        )

    def shown_score(self, value: float) -> str:
        """One row's value, as opposed to a mean."""
        if self.metric.is_flag and value in (0, 1):
            return "flagged" if value else "clear"  # "content safety: true" would read as safe
        if self.is_rate and value in (0, 1):
            return "true" if value else "false"
        if self.step == TARGET and self.metric == COST:
            return money(value)
        return f"{value:,.0f}" if value.is_integer() and abs(value) < 1e12 else number(value)

    def is_of_same_metric(self, other: "Measure") -> bool:
        return (self.step, self.metric.name) == (other.step, other.metric.name)


def step_title(name: str) -> str:
    return title_of(name) if is_built_in(name) else name


def titles_of(measures: Iterable[Measure]) -> dict[str, str]:
    """The evaluators' titles and their metrics', by the names that a terminal shows."""
    scores = [each for each in measures if each.step != TARGET]
    return {m.step: step_title(m.step) for m in scores} | {m.name: m.title for m in scores}


def titled(sentence: str, titles: Mapping[str, str]) -> str:
    """A terminal's sentence for a page. What follows a colon is quoted, so it stays as it is."""
    ours, colon, quoted = sentence.partition(": ")
    words = re.sub(r"[\w@.-]*\w", lambda word: titles.get(word[0], word[0]), ours)
    return words + colon + quoted


# The target's means. An evaluator may have one of their names, so each has a second key.
SPENT = [Measure((m.name, f"target.{m.name}"), m.name, TARGET, m) for m in SPENDING]


def measures_of(summary: Summary) -> list[tuple[Measure, Estimate]]:
    """Each metric's figures together, and then those of the target that are known."""
    found = []
    for step in summary.evaluators:
        for _, tallied in groupby(_measured(step.name, step.metrics), lambda pair: pair[0].metric):
            found += (pairs := list(tallied))
            found += _further(pairs[0][0], step.figures)
    taken = {key for measure, _ in found for key in measure.keys}
    for mean in SPENT if summary.target else ():
        for measure, estimate in _further(mean, summary.steps[0].figures):
            if estimate.n and (keys := tuple(key for key in measure.keys if key not in taken)):
                found.append((structs.replace(measure, keys=keys), estimate))
    return found


def with_intervals(
    summary: Summary, ends_of: Callable[[Measure], tuple[float, float] | None] = lambda _: None
) -> Summary:
    """For a run that stopped early. The usual intervals do not hold if the scores chose the end."""
    measures = {id(estimate): measure for measure, estimate in measures_of(summary)}

    def mended(old: Estimate) -> Estimate:
        if old.value is None or id(old) not in measures or not (ends := ends_of(measures[id(old)])):
            return old.without_interval()
        low, high = min(ends[0], old.value), max(ends[1], old.value)
        return structs.replace(old, low=low, high=high, method="confidence sequence")

    def of_metric(old: MetricSummary) -> MetricSummary:
        mean = mended(old.mean)
        passed = mean if old.passed == old.mean else old.passed and mended(old.passed)
        defects = old.defects and mended(old.defects)
        return structs.replace(old, mean=mean, passed=passed, defects=defects)

    def of_step(old: StepSummary) -> StepSummary:
        figures = [structs.replace(each, estimate=mended(each.estimate)) for each in old.figures]
        return structs.replace(old, metrics=list(map(of_metric, old.metrics)), figures=figures)

    evaluators, target = map(of_step, summary.evaluators), summary.target
    return structs.replace(summary, evaluators=list(evaluators), target=target and of_step(target))


def spent_in(summary: Summary) -> list[tuple[Measure, Estimate]]:
    """The target's latency, tokens and cost, as far as they are known."""
    return [pair for pair in measures_of(summary) if pair[0].step == TARGET]


def by_class(step: StepSummary) -> dict[str, list[Estimate]]:
    """A classifier's precision, recall and F1 for each class, the commonest first."""
    found: dict[str, list[Estimate]] = {}
    for each in step.figures:
        if isinstance(each.of, str):
            found.setdefault(each.of, []).append(each.estimate)
    return found


def _further(mean: Measure, figures: Iterable[Figure]) -> list[tuple[Measure, Estimate]]:
    own = (each for each in figures if each.metric == mean.metric.name)
    return [(mean.figure(each.kind, each.of), each.estimate) for each in own]


def _measured(step: str, metrics: Sequence[MetricSummary]) -> Iterator[tuple[Measure, Estimate]]:
    main = [each.metric for each in metrics if not each.metric.is_part]
    for each in metrics:
        metric = each.metric
        is_the_step = main == [metric] and not is_named_by_user(metric) and metric.kind != "class"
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


def planned_measures(spec: RunSpec) -> list[Measure]:
    """What a run is known to measure before it starts."""
    found = [each for step in spec.evaluators for each in measures_for(step.name, step.metrics)]
    deciding = [m for m in main_measures(found) if m.metric.decides and spec.repeats > 1]
    found += [mean.figure(kind) for mean in deciding for kind in REPEAT_KINDS]
    return found + SPENT if spec.target else found


def main_measures(measures: Iterable[Measure]) -> list[Measure]:
    """One for each metric that is no part of another: its mean."""
    return [each for each in measures if each.kind == "mean" and not each.metric.is_part]


def mean_of(measure: Measure, measures: Iterable[Measure]) -> Measure:
    """The mean of the metric that a rate is of."""
    return next(each for each in measures if each.is_of_same_metric(measure))


def find_measure(name: str, measures: Sequence[Measure], kind: Kind = "mean") -> Measure:
    """By a key of `metrics`, or by the name of a metric or of an evaluator with only one.

    What the evaluators measure comes first, so one that is called "cost" is not the target's.
    """
    scores = [each for each in measures if each.step != TARGET]
    is_spent = len(scores) < len(measures) and kind == "mean"
    is_taken = any(name in (*m.keys, m.name, m.step, m.metric.name) for m in scores)
    if is_spent and not is_taken and (found := spending_named(name)):
        return found
    classifiers = {m.step for m in scores if m.metric.kind == "class"}
    if name in CLASS_KINDS and not is_taken and len(classifiers) == 1:
        name = f"{classifiers.pop()}.{name}"
    return _class_figure(name, scores) or _find_score(name, scores, kind)


def spending_named(name: str) -> Measure | None:
    """The target's latency, tokens or cost, or any quantile of its latency."""
    if (match := _QUANTILE.fullmatch(name)) and float(match[1]):
        return SPENT[SPENDING.index(LATENCY)].figure("quantile", float(match[1]))
    return next((each for each in SPENT if name in each.keys), None)


def _class_figure(name: str, measures: Sequence[Measure]) -> Measure | None:
    """A class may be named before it is known to occur, and as loosely as a row may name it."""
    stem, _, ending = name.rpartition(".")
    kind = next((each for each in CLASS_KINDS if each == ending), None)
    for each in measures:
        is_accuracy = each.kind == "mean" and each.metric.kind == "class"
        if kind and is_accuracy and f"{stem}.".startswith(f"{each.step}."):
            return each.figure(kind, label_of(stem[len(each.step) + 1 :]) or None)
    return None


def _find_score(name: str, measures: Sequence[Measure], kind: Kind) -> Measure:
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
        [m for m in measures if m.kind in REPEAT_KINDS and name == f"{m.metric.name}_{m.kind}"],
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
    if spending_named(name):
        advice = " It is measured of a target, and this run has none. Give one with --target."
    elif name.endswith(REPEAT_KINDS) or kind in REPEAT_KINDS:
        advice += " That rate needs a metric with a pass line, and repeats of 2 or more."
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
