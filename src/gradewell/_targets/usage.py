"""The tokens and the cost that a target reports in what it returns."""

import math
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

from gradewell._core.errors import RowError
from gradewell._core.scores import Usage
from gradewell._targets.outputs import ANSWERS, excerpt

_PLACES = ("usage", "usage_metadata")  # the second is LangChain's and Gemini's
_READ = ("prompt_tokens", "input_tokens", "prompt_token_count")
_WRITTEN = ("completion_tokens", "output_tokens", "candidates_token_count")
_TOTAL = ("total_tokens", "total_token_count")
_CACHED = ("cache_read_input_tokens", "cache_creation_input_tokens")  # beside Anthropic's input
_MOST = 1e12  # far past any true figure, and small enough to add up and store


def reported_usage(reply: object) -> Usage | None:
    """From a dict or an SDK's object. A figure that cannot be true is a RowError."""
    usage = next((found for name in _PLACES if (found := _field(reply, name)) is not None), None)
    counts = reply if usage is None else usage
    read, written, total = (_tokens(counts, *names) for names in (_READ, _WRITTEN, _TOTAL))
    if _field(counts, "prompt_tokens") is None:
        read += sum(_tokens(counts, name) for name in _CACHED)
    written = max(written, total - read)  # thinking may show only in the total
    cost = _amount("cost", _field(usage, "cost"))
    # With no answer or tokens beside it, or as a text, it is data: an invoice's cost, say.
    beside = _field(reply, "cost")
    is_report = read or written or any(_field(reply, name) is not None for name in ANSWERS)
    if cost is None and is_report and isinstance(beside, Real | Decimal):
        cost = _amount("cost", beside)
    if cost is None and not (read or written):
        return None
    return Usage(1, 0, read, written, cost, unpriced=("the target",) if cost is None else ())


def _field(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _tokens(holder: object, *names: str) -> int:
    amounts = (_amount(name, _field(holder, name)) for name in names)
    return round(next((each for each in amounts if each is not None), 0))


def _amount(name: str, given: Any) -> float | None:
    if given is None:
        return None
    try:
        amount = math.nan if isinstance(given, bool) else float(given)
    except (TypeError, ValueError, OverflowError):
        amount = math.nan
    if not 0 <= amount <= _MOST:
        raise RowError(
            "out_of_range",
            f"the target reported {name} of {excerpt(str(given), 40)}. "
            "Give a number of 0 or more, or None if it is unknown",
        )
    return amount
