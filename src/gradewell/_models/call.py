"""One request, seen through to a reply or an error: waiting, retrying and adapting on the way."""

import asyncio
import contextlib
import random
import time

from gradewell._core.chat import ChatReply, ChatRequest
from gradewell._core.errors import RowError
from gradewell._models.dialect import JSON_SCHEMA, Body, blames_format, format_level
from gradewell._models.endpoint import Endpoint
from gradewell._models.limits.limiter import MAX_IN_FLIGHT
from gradewell._models.limits.pace import Sent
from gradewell._models.limits.tokens import estimate_prompt_tokens, output_cap
from gradewell._models.problems import Problem
from gradewell._models.scope import CallScope

MAX_TRIES = 6
MAX_TIMEOUTS = 3
MAX_FAILED_CONNECTIONS = 3  # to a server that has never answered
LONGEST_THROTTLE = 900.0  # seconds in which no call got through; then the run stops
LONGEST_OUTAGE = 60.0  # seconds in which a server that had answered could not be reached
_FAILURES_BEFORE_FALLBACK = 3  # some servers meet a format that they lack with a bare 500
_LONGEST_BACKOFF = 30.0
_SLOWEST_RECONNECTION = 4  # failures after which the wait stops growing

_jitter = random.Random()  # the user's seeded sequence is left alone


def backoff(failures: int) -> float:
    """Up to 0.1 s after the first failure, and 4 s after the fifth."""
    return min(_LONGEST_BACKOFF, 0.1 * 2.5 ** min(failures - 1, 10)) * _jitter.uniform(0.5, 1)


class Call:
    def __init__(self, endpoint: Endpoint, request: ChatRequest, scope: CallScope) -> None:
        self._endpoint = endpoint
        self._request = request
        self._scope = scope
        self._format_limit = JSON_SCHEMA
        self._had_worked = endpoint.last_success is not None
        self._failures = 0
        self._timeouts = 0
        self._reconnections = 0
        self._throttled_since: float | None = None
        self._has_signed_in_again = False

    async def reply(self) -> ChatReply:
        endpoint = self._endpoint
        slot = self._scope.slots or contextlib.nullcontext()
        most, spacing = self._scope.concurrency or MAX_IN_FLIGHT, self._spacing()
        try:
            while True:
                # The outcome is dealt with before the turn passes on, so the next call knows it.
                async with slot, endpoint.probe, endpoint.turn(most, spacing) as turn:
                    endpoint.raise_if_stopped()
                    body = endpoint.dialect.body(self._request, self._format_limit)
                    outcome = await endpoint.send(body, self._scope.timeout)
                    self._inform_limiter(turn, outcome)
                    if isinstance(outcome, ChatReply):
                        endpoint.truncation.check(self._request, outcome)
                        self._succeeded(body)
                        return outcome
                    delay = self._recover(body, outcome)
                await asyncio.sleep(delay)
        finally:
            if endpoint.stopped:
                await endpoint.close_if_idle()

    def _spacing(self) -> float:
        """This request's share, in seconds, of the limits that the user set."""
        options = self._endpoint.connection.options
        spacing = 60 / options.requests_per_minute if options.requests_per_minute else 0.0
        if options.tokens_per_minute:
            tokens = estimate_prompt_tokens(self._request) + output_cap(self._request)
            spacing = max(spacing, 60 * tokens / options.tokens_per_minute)
        return spacing

    def _inform_limiter(self, turn: Sent, outcome: ChatReply | Problem) -> None:
        limiter, now = self._endpoint.limiter, time.monotonic()
        if isinstance(outcome, ChatReply):
            limiter.pace.replied()
            limiter.headroom.replied(turn, now, self._scope.timeout)
        elif outcome.kind == "timeout":
            limiter.headroom.timed_out(turn, now, self._scope.timeout)
        elif outcome.remedy == "wait":
            self._stop_if_stuck(outcome, now)
            limiter.pace.refused(turn, now, outcome.wait)

    def _succeeded(self, sent: Body) -> None:
        # Server errors before any success may have been an outage, which says nothing of formats.
        is_conclusive = self._had_worked or self._failures < _FAILURES_BEFORE_FALLBACK
        self._endpoint.dialect.accepted(sent, self._format_limit if is_conclusive else JSON_SCHEMA)
        self._endpoint.probe.passed()

    def _recover(self, sent: Body, problem: Problem) -> float:
        """Prepare the next try and give the seconds until it, or raise if there is to be none."""
        if problem.remedy in ("adapt", "retry") and self._adapt(sent, problem):
            return 0.0
        match problem.remedy:
            case "wait":
                return 0.0  # the limiter holds everyone back
            case "reconnect" if self._endpoint.has_answered:
                return self._outlast(problem)
            case "retry" | "reconnect":
                return self._retry(sent, problem)
            case "sign_in" if self._may_sign_in_again():
                self._has_signed_in_again = True
                return 0.0
            case "sign_in" | "stop":
                raise self._endpoint.stop(problem.message)
            case _:
                raise self._row_error(problem)

    def _may_sign_in_again(self) -> bool:
        """A token that used to work may have expired early."""
        endpoint = self._endpoint
        token_worked = endpoint.connection.credential is not None and endpoint.last_success
        return bool(token_worked) and not self._has_signed_in_again

    def _adapt(self, sent: Body, problem: Problem) -> bool:
        dialect = self._endpoint.dialect
        if dialect.learn(sent, problem):
            return True
        is_suspect = problem.remedy == "adapt" and dialect.format_is_untried(sent)
        if is_suspect or blames_format(sent, problem):
            self._format_limit = format_level(sent) - 1
            return True
        return False

    def _stop_if_stuck(self, problem: Problem, now: float) -> None:
        self._throttled_since = self._throttled_since or now
        wait = problem.wait or 0.0
        stuck_since = max(self._throttled_since, self._endpoint.last_success or 0.0)
        if now + wait - stuck_since > LONGEST_THROTTLE:
            raise self._endpoint.stop(
                f"{problem.message} Its quota allows no call for {now + wait - stuck_since:.0f} s "
                "or more. Raise the quota, or run again later."
            )

    def _outlast(self, problem: Problem) -> float:
        """An outage is no fault of this row's, so it uses up none of its tries."""
        endpoint = self._endpoint
        if endpoint.outage() > LONGEST_OUTAGE:
            raise endpoint.stop(
                f"{problem.message} It has been away for {LONGEST_OUTAGE:g} s. "
                "Check that the server is running."
            )
        self._reconnections += 1
        return backoff(min(self._reconnections, _SLOWEST_RECONNECTION))

    def _retry(self, sent: Body, problem: Problem) -> float:
        endpoint = self._endpoint
        self._failures += 1
        self._timeouts += problem.kind == "timeout"
        if problem.remedy == "reconnect":
            if endpoint.failed_connections >= MAX_FAILED_CONNECTIONS:
                raise endpoint.stop(
                    f"{problem.message} Check that the server is running, its address, "
                    "and any proxy (HTTPS_PROXY, NO_PROXY)."
                )
        else:
            endpoint.probe.passed()
        if self._failures >= MAX_TRIES or self._timeouts >= MAX_TIMEOUTS:
            raise self._row_error(problem, f" Tried {self._failures} times.")
        is_persistent = problem.kind == "server" and self._failures >= _FAILURES_BEFORE_FALLBACK
        if is_persistent and endpoint.dialect.format_is_untried(sent):
            self._format_limit = format_level(sent) - 1
        return max(backoff(self._failures), min(problem.wait or 0.0, 2 * _LONGEST_BACKOFF))

    def _row_error(self, problem: Problem, note: str = "") -> RowError:
        self._endpoint.probe.passed()
        message = f"{self._endpoint.connection.label} {problem.message}{note}"
        return RowError(problem.kind, message, problem.raw)
