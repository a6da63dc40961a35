"""How long a provider asks us to wait, in any of the forms in use."""

import re
import time
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime

_NUMBER = r"\d{1,15}(?:\.\d{1,9})?"
_PART = rf"({_NUMBER}) ?(ms|millisec[a-z]*|s(?:ec[a-z]*)?|m(?:in[a-z]*)?|h(?:ours?)?)(?![a-z])"
_IN_MESSAGE = re.compile(rf'(?:again in|retry (?:after|in)|retrydelay":) ?"?((?:{_PART})+)')
_SECONDS_IN = {"s": 1.0, "m": 60.0, "h": 3600.0}
_EARLIEST_TIMESTAMP = 1e9  # a larger number is a moment, not a duration


def wait_hint(headers: Mapping[str, str], body: str, *, throttled: bool) -> float | None:
    """Seconds, from the most exact hint given. `headers` must find names in lower case."""
    for name in ("retry-after-ms", "x-ms-retry-after-ms"):
        if re.fullmatch(_NUMBER, value := headers.get(name, "").strip()):
            return float(value) / 1000
    if (seconds := _seconds(headers.get("retry-after", ""), headers)) is not None:
        return seconds
    if match := _IN_MESSAGE.search(body.lower()):
        return _seconds(match[1], headers)
    return _until_reset(headers) if throttled else None  # these come with every response


def _until_reset(headers: Mapping[str, str]) -> float | None:
    resets, exhausted = [], []
    for quota in ("-requests", "-tokens", ""):
        seconds = _seconds(headers.get(f"x-ratelimit-reset{quota}", ""), headers)
        if seconds is not None:
            resets.append(seconds)
            if headers.get(f"x-ratelimit-remaining{quota}") == "0":
                exhausted.append(seconds)
    return max(exhausted) if exhausted else min(resets, default=None)


def _seconds(value: str, headers: Mapping[str, str]) -> float | None:
    """A number, a duration such as 6m30s, a Unix time or an HTTP date."""
    value = value.strip()
    if re.fullmatch(_NUMBER, value):
        number = float(value)
        if number < _EARLIEST_TIMESTAMP:
            return number
        moment: float | None = number / 1000 if number > 1000 * _EARLIEST_TIMESTAMP else number
    elif re.fullmatch(f"(?:{_PART})+", value):
        return sum(float(amount) * _unit(unit) for amount, unit in re.findall(_PART, value))
    else:
        moment = _timestamp(value)
    if moment is None:
        return None
    now = _timestamp(headers.get("date", "")) or time.time()  # our clock may be off
    return max(0.0, moment - now)


def _unit(name: str) -> float:
    return 0.001 if name.startswith(("ms", "milli")) else _SECONDS_IN[name[0]]


def _timestamp(http_date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(http_date)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
