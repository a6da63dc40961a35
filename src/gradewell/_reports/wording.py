"""How numbers and names are put to people, the same in every report."""

import math

from gradewell._reports.summary import MetricSummary, StepSummary
from gradewell._stats.estimate import Estimate


def metric_names(step: StepSummary) -> list[str]:
    """The shortest clear name of each of a step's metrics."""
    main = [each.metric for each in step.metrics if not each.metric.is_part]
    only = main[0] if len(main) == 1 and main[0].style != "plain" else None
    return [
        step.name
        if metric is only or metric.name in (step.name, "output")
        else f"{step.name}.{metric.name}"
        for metric in (each.metric for each in step.metrics)
    ]


def shown_metrics(step: StepSummary) -> list[tuple[str, MetricSummary]]:
    """Each metric once, by name. Parts of another metric are left out."""
    named = zip(metric_names(step), step.metrics, strict=True)
    return [(name, each) for name, each in named if not each.metric.is_part]


def number(value: float | None) -> str:
    """About three significant digits."""
    if value is None:
        return "-"
    if value and not 1e-3 <= abs(value) < 1e12:
        return f"{value:.2e}"
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 3
    return f"{value:,.{min(max(decimals, 0), 3)}f}"


def percent(share: float | None) -> str:
    """Never rounded to 0% or 100% unless it is that."""
    if share is None:
        return "-"
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def interval(estimate: Estimate, *, is_rate: bool = False) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    show = percent if is_rate else number
    return f"{show(estimate.low)} to {show(estimate.high)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
