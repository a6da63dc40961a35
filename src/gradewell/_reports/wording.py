"""How numbers and names are put to people, the same in every report."""

import math
from collections.abc import Callable

from gradewell._core.scores import Usage
from gradewell._stats.estimate import Estimate


def number(value: float | None) -> str:
    """About three significant digits."""
    if value is None:
        return "-"
    if value and not 1e-3 <= abs(value) < 1e12:
        return f"{value:.2e}"
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 3
    return f"{value:,.{min(max(decimals, 0), 3)}f}"


def money(amount: float | None) -> str:
    """With its cents, and for less than one unit up to three significant digits. No exponent."""
    if amount is None:
        return "-"
    decimals = 2 - math.floor(math.log10(abs(amount))) if 0 < abs(amount) < 1 else 2
    whole, fraction = f"{amount:,.{min(decimals, 12)}f}".split(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def seconds(value: float | None) -> str:
    """As any number, but to a tenth of a millisecond if it is short."""
    return money(round(value, 4)) if value and abs(value) < 0.01 else number(value)


def percent(share: float | None) -> str:
    """Never rounded to 0% or 100% unless it is that."""
    if share is None:
        return "-"
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def interval(
    estimate: Estimate, show: Callable[[float], str] = number, *, is_rate: bool = False
) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    show = percent if is_rate else show
    return f"{show(estimate.low)} to {show(estimate.high)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cost_cell(usage: Usage) -> str:
    if usage.cost is not None:
        return money(usage.cost)
    return "-" if usage.partial_cost is None else f"at least {money(usage.partial_cost)}"


def unpriced_note(usage: Usage) -> str:
    """Names the models that a cost leaves out. A run of the first release has no names."""
    if usage.cost is not None or not usage.calls:
        return ""
    models = ", ".join(usage.unpriced) or "some calls"
    return f"Cost is not counted for {models}: local and unlisted models have no price."


def spending(forecast: Usage, model: str) -> str:
    """What some calls would take, as in "It takes ..."."""
    cost = "" if forecast.cost is None else f", costing about {money(forecast.cost)}"
    calls = counted(forecast.calls, "call")
    return f"up to {calls} to {model}: about {forecast.total_tokens:,} tokens{cost}"
