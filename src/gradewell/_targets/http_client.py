"""Requests to an application's endpoint: paced, retried, and stopped once none can succeed."""

import asyncio
import os
import time
from collections import Counter

from yarl import URL

from gradewell._core.errors import RowError, RunStoppedError
from gradewell._models import call
from gradewell._models.limits.hints import wait_hint
from gradewell._models.limits.limiter import MAX_IN_FLIGHT, Limiter, Probe
from gradewell._models.problems import Problem, Remedy, scrubbed
from gradewell._models.scope import CallScope
from gradewell._models.transport import Response, Transport
from gradewell._targets.http_request import HttpEndpoint

_RAW_LIMIT = 20_000
_SAID_LIMIT = 400
_LONGEST_HINT = 60.0  # seconds that a failing server may ask for
_CURES = {
    401: "Check the key in headers or api_key_env.",
    403: "Check that the key may use this endpoint.",
    404: "Check the URL.",
    405: "Check the method.",
    407: "Put the user name and password in the proxy's URL.",
}

# By process id, since a forked child inherits the table but not the loop.
_clients: dict[tuple[int, HttpEndpoint], "HttpClient"] = {}


def client_for(endpoint: HttpEndpoint) -> "HttpClient":
    key = (os.getpid(), endpoint)
    if key not in _clients or _clients[key].stopped:  # the cause may have been put right
        _clients[key] = HttpClient(endpoint)
    return _clients[key]


class HttpClient:
    def __init__(self, endpoint: HttpEndpoint) -> None:
        self.stopped: str | None = None
        self._endpoint = endpoint
        self._transport = Transport(endpoint.origin, endpoint.ca_bundle)
        self._limiter = Limiter()
        self._probe = Probe()
        self._has_answered = False
        self._last_success: float | None = None
        self._failed_connections = 0
        self._unreachable_since: float | None = None

    async def send(self, path: str, body: bytes | None, scope: CallScope) -> Response:
        """A successful response. Raises RowError, or RunStoppedError if no row can get one."""
        failures: Counter[str] = Counter()
        url = URL(f"{URL(self._endpoint.origin)}{path}", encoded=True)
        started = time.monotonic()
        while True:
            self._raise_if_stopped(scope)
            # The outcome is dealt with before the turn passes on, so the next call knows it.
            async with self._probe, self._limiter.turn(MAX_IN_FLIGHT, 0, self) as turn:
                self._raise_if_stopped(scope)
                outcome = await self._try(url, body, scope.timeout)
                now = time.monotonic()
                if isinstance(outcome, Response):
                    self._last_success = now
                    self._probe.passed()
                    self._limiter.pace.replied()
                    self._limiter.headroom.replied(turn, now, scope.timeout)
                    return outcome
                if outcome.remedy == "wait":
                    self._limiter.pace.refused(turn, now, outcome.wait)
                elif outcome.kind == "timeout":
                    self._limiter.headroom.timed_out(turn, now, scope.timeout)
                stuck_for = now - max(started, self._last_success or 0.0)
                delay = self._delay_after(outcome, failures, stuck_for)
            await asyncio.sleep(delay)

    async def _try(self, url: URL, body: bytes | None, timeout: float) -> Response | Problem:
        endpoint = self._endpoint
        try:
            async with asyncio.timeout(timeout):
                response = await self._transport.send(
                    body, dict(endpoint.headers), endpoint.method, url
                )
        except TimeoutError:
            return Problem("retry", "timeout", f"did not answer within {timeout:g} s.")
        if isinstance(response, Problem):
            return response
        self._has_answered, self._unreachable_since = True, None
        return response if response.status < 300 else self._problem(response)

    def _problem(self, response: Response) -> Problem:
        status = response.status
        raw = scrubbed(response.body.decode("utf-8", "replace"), self._endpoint.secrets)[
            :_RAW_LIMIT
        ]
        said = " ".join(raw.split())[:_SAID_LIMIT].rstrip(".") or "an empty body"
        remedy = self._remedy(status)
        cure = _CURES.get(status, "Redirects are not followed: give the final address.")
        return Problem(
            remedy,
            "server" if remedy in ("wait", "retry") else "rejected",
            f"answered {status}: {said}.{f' {cure}' if remedy == 'stop' else ''}",
            raw,
            wait=wait_hint(response.headers, raw, throttled=remedy == "wait"),
        )

    def _remedy(self, status: int) -> Remedy:
        if status == 429:
            return "wait"
        if status == 408 or status >= 500:
            return "retry"
        if status == 404 and self._endpoint.path_varies:
            return "fail"  # this row names something that is not there
        if status == 403 and self._last_success is not None:
            return "fail"  # a firewall, set off by this row's text
        return "stop" if status < 400 or status in _CURES else "fail"

    def _delay_after(self, problem: Problem, failures: Counter[str], stuck_for: float) -> float:
        """The seconds until the next try. Raises if there is to be none."""
        match problem.remedy:
            case "stop":
                raise self._stop(problem.message)
            case "wait":
                if (wait := stuck_for + (problem.wait or 0.0)) > call.LONGEST_THROTTLE:
                    raise self._stop(f"{problem.message} It allows no call for {wait:.0f} s.")
                return 0.0  # the limiter holds everyone back
            case "reconnect":
                return self._delay_to_reconnect(problem)
        self._probe.passed()
        failures[problem.kind] += 1
        tries = failures.total()
        has_tries_left = tries < call.MAX_TRIES and failures["timeout"] < call.MAX_TIMEOUTS
        if problem.remedy == "retry" and has_tries_left:
            return max(call.backoff(tries), min(problem.wait or 0.0, _LONGEST_HINT))
        note = f" Tried {tries} times." if tries > 1 else ""
        raise RowError(problem.kind, f"{self._endpoint.label} {problem.message}{note}", problem.raw)

    def _delay_to_reconnect(self, problem: Problem) -> float:
        """An outage is no fault of this row's, so it uses up none of its tries."""
        self._failed_connections += 1
        self._unreachable_since = self._unreachable_since or time.monotonic()
        if self._has_answered:
            is_gone = time.monotonic() - self._unreachable_since > call.LONGEST_OUTAGE
        else:
            is_gone = self._failed_connections >= call.MAX_FAILED_CONNECTIONS
        if is_gone:
            raise self._stop(
                f"{problem.message} Check that the server is running, its address, "
                "and any proxy (HTTPS_PROXY, NO_PROXY)."
            )
        return call.backoff(min(self._failed_connections, call.MAX_FAILED_CONNECTIONS))

    def _stop(self, message: str) -> RunStoppedError:
        self.stopped = f"{self._endpoint.label} {message}"
        self._limiter.turn_away(self, self.stopped)
        return RunStoppedError(self.stopped)

    def _raise_if_stopped(self, scope: CallScope) -> None:
        if self.stopped or scope.halt.error:
            raise RunStoppedError(self.stopped or "The run has stopped.")
