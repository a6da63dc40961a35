"""The tokens and the cost that a target reports in what it returns."""

import math
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

from gradewell._core.scores import Usage
from gradewell._targets.outputs import ANSWERS

_PLACES = ("usage", "usage_metadata")  # the second is LangChain's and Gemini's
_READ = ("prompt_tokens", "input_tokens", "prompt_token_count")
_WRITTEN = ("completion_tokens", "output_tokens", "candidates_token_count")
_TOTAL = ("total_tokens", "total_token_count")
_CACHED = ("cache_read_input_tokens", "cache_creation_input_tokens")  # beside Anthropic's input
_REPORTING = frozenset((*_PLACES, *_READ, *_WRITTEN, *_TOTAL, *_CACHED, "cost"))
_MOST = 1e12  # far past any true figure, and small enough to add up and store


def reported_usage(reply: object) -> Usage | None:
    """From a dict or an SDK's object. A figure that cannot be true is unknown.

    It fails no row, since the application may mean something else by the name.
    """
    if type(reply) is dict and _REPORTING.isdisjoint(reply):  # as most are
        return None
    usage = next((found for name in _PLACES if (found := _field(reply, name)) is not None), None)
    read, written = _tokens(reply if usage is None else usage)
    cost = _field(usage, "cost")
    # With no answer or tokens beside it, or as a text, it is data: an invoice's cost, say.
    beside = _field(reply, "cost")
    is_report = read or written or any(_field(reply, name) is not None for name in ANSWERS)
    if cost is None and is_report and isinstance(beside, Real | Decimal):
        cost = beside
    cost = None if math.isnan(amount := _amount(cost)) else amount
    if cost is None and not (read or written):
        return None
    return Usage(1, 0, read, written, cost, unpriced=("the target",) if cost is None else ())


def _field(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _tokens(counts: object) -> tuple[int, int]:
    """Those read and written. One false count voids all, or their sum would be too low."""
    read, written, total = (_count(counts, *names) for names in (_READ, _WRITTEN, _TOTAL))
    if _field(counts, "prompt_tokens") is None:
        read += sum(_count(counts, name) for name in _CACHED)
    if math.isnan(read + written + total):
        return 0, 0
    return round(read), round(max(written, total - read))  # thinking may show only in the total


def _count(holder: object, *names: str) -> float:
    given = (_field(holder, name) for name in names)
    return _amount(next((each for each in given if each is not None), 0))


def _amount(given: Any) -> float:
    """NaN unless it is a number of 0 or more."""
    try:
        amount = math.nan if isinstance(given, bool) else float(given)
    except (TypeError, ValueError, OverflowError):
        return math.nan
    return amount if 0 <= amount <= _MOST else math.nan
