"""What a failed exchange means. Providers agree on little, so status and wording both count."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any, Literal

import msgspec

from gradewell._core.errors import FailureKind

Remedy = Literal[
    "wait",  # throttled
    "slow_down",  # overloaded
    "retry",  # transient
    "reconnect",  # transient, unless the server has never answered
    "adapt",  # the request may pass in another form
    "sign_in",  # a new token may help; otherwise stop
    "fail",  # this row cannot succeed
    "stop",  # no row can
]

RAW_LIMIT = 20_000  # characters of a reply that an error keeps
_OVERLOADED = (502, 503, 529)
_SAID_LIMIT = 400

_FILTERED = re.compile(
    r"content_filter|content_policy|ResponsibleAIPolicy|content management policy|invalid_prompt"
    r"|flagged_input|input was flagged|request blocked: ",
    re.I,
)
_OVERFLOW = re.compile(
    r"context[_ ](length|size|window)|maximum model length|string_above_max_length"
    r"|(prompt|input) is too long|input token count.{0,40}exceeds",
    re.I,
)
_BILLING = re.compile(
    r"insufficient_quota|credit_balance|credit balance is too low|billing_(hard|not_active)"
    r"|(spend|usage)_limit_(exceeded|reached)|reached your specified .{0,20}usage limits"
    r"|budget_exceeded|budget has been exceeded|ExceededBudget",
    re.I,
)
_BUSY = re.compile(r"overloaded|server.{0,4}busy", re.I)
_BAD_KEY = re.compile(r"(invalid|incorrect).api.key|api.key.(is.)?(not.valid|invalid)", re.I)
_NO_MODEL = re.compile(
    r"model_not_found|DeploymentNotFound|(unknown|invalid).model\b"
    r"|\bmodel:? (\S+ )?(does not exist|not found)",
    re.I,
)
FORMAT_WORDS = re.compile(
    r"response.format|json.(schema|object|mode)|structured.output|guided|grammar", re.I
)
ADD_CREDIT = "Add credit to the account, or raise its limit."
PROXY_LOGIN = "Put the user name and password in the proxy's URL."
NO_REDIRECTS = "Redirects are not followed: give the final address."
_NO_KEY = (
    "No key was sent, since a provider's key goes only to its own address. Name the variable that "
    "holds this server's: --judge-key-env NAME, --model-key-env NAME, judge_key_env in eval.yaml, "
    "or api_key_env in a connection."
)

_Verdict = tuple[Remedy, FailureKind, str]
_WRONG_KEY: _Verdict = ("sign_in", "rejected", "Check the API key or credential.")
_EMPTY_ACCOUNT: _Verdict = ("stop", "rejected", ADD_CREDIT)
_WRONG_MODEL: _Verdict = ("stop", "rejected", "Check the model's name and the server's address.")
_TOO_LONG: _Verdict = ("fail", "context_overflow", "Shorten the row, or use a larger context.")

_NUMBER = r"\d{1,15}(?:\.\d{1,9})?"
_PART = rf"({_NUMBER}) ?(ms|millisec[a-z]*|s(?:ec[a-z]*)?|m(?:in[a-z]*)?|h(?:ours?)?)(?![a-z])"
_IN_MESSAGE = re.compile(rf'(?:again in|retry (?:after|in)|retrydelay":) ?"?((?:{_PART})+)')
_SECONDS_IN = {"s": 1.0, "m": 60.0, "h": 3600.0}
_EARLIEST_TIMESTAMP = 1e9  # a larger number is a moment, not a duration


@dataclass(frozen=True, slots=True)
class Problem:
    remedy: Remedy
    kind: FailureKind  # of the row's error, if it comes to that
    message: str  # continues a sentence that starts with the server's label
    raw: str | None = None
    said: str = ""  # the server's own code and message
    parameter: str | None = None  # the one that the server blames
    wait: float | None = None  # seconds, as the server asked


def excerpt(text: str) -> str:
    """The start of a server's words, to quote in a sentence."""
    return " ".join(text.split())[:_SAID_LIMIT].rstrip(".") or "an empty body"


def classify(
    status: int, headers: Mapping[str, str], text: str, *, has_worked: bool, signs_in: bool = True
) -> Problem:
    """The problem behind any HTTP response that is not a chat completion."""
    error = _error_fields(text)
    raw = text[:RAW_LIMIT]
    message = " ".join(str(error.get("message") or raw)[:RAW_LIMIT].split())
    codes = (error.get(name) for name in ("code", "type", "innererror", "inner_error", "cause"))
    said = " ".join([*(str(code)[:_SAID_LIMIT] for code in codes if code), message])
    meant = _status_meant(status, error)
    remedy, kind, cure = _by_wording(meant, said) or _by_status(meant, said)
    if meant == 403 and "logprobs" in said.lower():
        remedy, cure = "adapt", ""  # how OpenAI refuses them for some models
    elif (meant, remedy) == (403, "stop") and has_worked and not error:
        remedy = "fail"  # a firewall's page, set off by this row's text
        cure = ""
    elif not signs_in and (remedy == "sign_in" or (meant, remedy) == (403, "stop")):
        cure = _NO_KEY
    unusable = " with no usable reply" if status < 300 else ""
    parameter = error.get("param")
    return Problem(
        remedy,
        kind,
        f"answered {status}{unusable}: {excerpt(message)}. {cure}".strip(),
        raw,
        said,
        parameter if isinstance(parameter, str) else None,
        wait_hint(headers, raw, throttled=remedy == "wait"),
    )


def transient(status: int, headers: Mapping[str, str], message: str, raw: str) -> Problem | None:
    """The problem behind a status that may pass, from a server that is no model."""
    if status not in (408, 429) and status < 500:
        return None
    remedy = "wait" if status == 429 else _by_status(status, raw)[0]
    wait = wait_hint(headers, raw, throttled=status == 429)
    return Problem(remedy, "server", message, raw, wait=wait)


def is_out_of_credit(status: int, text: str) -> bool:
    """For an application, which may pass on its provider's words."""
    return status == 402 or _BILLING.search(text) is not None


def _by_wording(status: int, said: str) -> _Verdict | None:
    if _BILLING.search(said):
        return _EMPTY_ACCOUNT
    if status == 429:
        if "request too large" in said.lower():  # larger than a whole minute's quota
            return "fail", "rejected", "Shorten the row, or raise the quota of tokens."
        return "wait", "server", ""
    if status == 401 or _BAD_KEY.search(said):
        return _WRONG_KEY
    if _FILTERED.search(said):
        return "fail", "content_filter", ""
    if _OVERFLOW.search(said):
        return _TOO_LONG
    if status < 500 and _NO_MODEL.search(said):
        return _WRONG_MODEL
    return None


def _by_status(status: int, said: str) -> _Verdict:
    if status in _OVERLOADED or (status >= 500 and _BUSY.search(said)):
        return "slow_down", "server", ""
    if status in (408, 409, 425) or status >= 500:
        return "retry", "server", ""
    if FORMAT_WORDS.search(said):
        return "adapt", "rejected", ""
    if status < 400:
        return "stop", "rejected", NO_REDIRECTS
    verdicts: dict[int, _Verdict] = {
        402: _EMPTY_ACCOUNT,
        403: ("stop", "rejected", "Check that the key or identity may use this model."),
        404: _WRONG_MODEL,
        405: _WRONG_MODEL,
        407: ("stop", "connection", PROXY_LOGIN),
        410: _WRONG_MODEL,
        413: _TOO_LONG,
    }
    return verdicts.get(status, ("adapt", "rejected", ""))


def _status_meant(status: int, error: dict[str, Any]) -> int:
    """Some gateways answer 200, or 502 for any failure behind them, with the truth in the body."""
    if status >= 300 and not (status >= 500 and error.get("is_relayed")):
        return status
    code = str(error.get("code"))
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    if "rate_limit" in f"{code} {error.get('type')}":
        return 429
    return 400 if error.get("type") == "invalid_request_error" else max(status, 500)


def _error_fields(text: str) -> dict[str, Any]:
    try:
        body = msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return {}
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return {}
    match body:
        case {"choices": [{"error": in_choice}, *_]} if in_choice:
            error = in_choice
        case _:
            error = body.get("error") or body.get("detail") or body
    if isinstance(error, list) and isinstance(error[0], dict) and "loc" in error[0]:
        # FastAPI's validation error, without its echo of the request
        return {"message": f"{error[0]['loc']}: {error[0].get('msg')}"}
    return _with_cause(error) if isinstance(error, dict) else {"message": error}


def _with_cause(error: dict[str, Any]) -> dict[str, Any]:
    """An error with its cause brought up from Anthropic's `details` or OpenRouter's `metadata`."""
    match error:
        case {"details": {"error_code": code}}:
            return error | {"cause": code}
        case {"metadata": {"flagged_input": _}}:  # its text is the row's, and tells us nothing
            return error | {"cause": "flagged_input"}
        case {"metadata": {"raw": raw}} if raw:
            text = raw if isinstance(raw, str) else msgspec.json.encode(raw).decode()
            inner = _error_fields(text[:RAW_LIMIT])
            message = f"{error.get('message') or 'Error'}: {inner.get('message') or text}"
            known = {name: value for name, value in inner.items() if value}
            return error | known | {"message": message, "is_relayed": True}
        case {"metadata": {"error_type": kind}}:
            return error | {"cause": kind}
    return error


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
