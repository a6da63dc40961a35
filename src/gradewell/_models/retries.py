"""Seeing a request through to a reply or an error: pacing it, retrying it, or stopping the run.

Models and HTTP targets share this. Each subclasses `Call` to make one try, and to say what a
failed try means, as a `Problem`. All of it lives on the engine's loop, so none of it needs a lock.
"""

import asyncio
import contextlib
import os
import random
import time
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from gradewell._core.errors import RowError, RunStoppedError
from gradewell._models.limits.limiter import MAX_IN_FLIGHT, Limiter, Probe
from gradewell._models.problems import Problem
from gradewell._models.transport import Transport

MAX_TRIES = 6
MAX_TIMEOUTS = 3
MAX_FAILED_CONNECTIONS = 3  # to a server that has never answered
LONGEST_THROTTLE = 900.0  # seconds in which no call got through; then the run stops
LONGEST_OUTAGE = 60.0  # seconds in which a server that had answered could not be reached
_LONGEST_BACKOFF = 30.0
_LONGEST_HINT = 60.0  # seconds that a failing server may ask for
_SLOWEST_RECONNECTION = 4  # failures after which the wait stops growing

Reply = TypeVar("Reply")
Key = TypeVar("Key", bound=Hashable)
S = TypeVar("S", bound="Server")

_jitter = random.Random()  # the user's seeded sequence is left alone
_servers: dict[tuple[int, Hashable], Any] = {}  # by process id: a forked child lacks the loop


def backoff(failures: int) -> float:
    """Up to 0.1 s after the first failure, and 4 s after the fifth."""
    return min(_LONGEST_BACKOFF, 0.1 * 2.5 ** min(failures - 1, 10)) * _jitter.uniform(0.5, 1)


def shared_server(address: Key, build: Callable[[Key], S]) -> S:
    """The one `Server` that this process keeps for an address."""
    server: S | None = _servers.get((os.getpid(), address))
    if server is None or server.stopped:  # after a stop, the cause may have been put right
        server = _servers[os.getpid(), address] = build(address)
    return server


class Server:
    """What all the calls to one server have learned about it."""

    def __init__(self, label: str, transport: Transport, limiter: Limiter) -> None:
        self.label = label
        self.transport = transport
        self.limiter = limiter
        self.probe = Probe()
        self.stopped: str | None = None  # why no call can succeed
        self.in_flight = 0
        self.failed_connections = 0
        self.last_success: float | None = None  # by time.monotonic

    def stop(self, message: str) -> RunStoppedError:
        """End every call that has begun. Requests already sent are paid for, and may finish."""
        self.stopped = message
        self.limiter.turn_away(self, message)
        return RunStoppedError(message)


class Call(Generic[Reply]):
    """One request, with all its tries."""

    def __init__(self, server: Server, timeout: float) -> None:
        self._server = server
        self._timeout = timeout  # seconds for one try
        self._failures = 0
        self._timeouts = 0
        self._reconnections = 0
        self._throttled_since: float | None = None

    async def reply(
        self,
        slots: asyncio.Semaphore | None = None,
        most_in_flight: int = MAX_IN_FLIGHT,
        spacing: float = 0.0,
    ) -> Reply:
        """Raises RowError if this request cannot succeed, and RunStoppedError if none can.

        Each try holds one of the run's `slots`, and no other starts within `spacing` seconds.
        """
        server, limiter = self._server, self._server.limiter
        try:
            while True:
                # The outcome is dealt with before the turn passes on, so the next call knows it.
                async with slots or contextlib.nullcontext(), server.probe:
                    self._raise_if_stopped()
                    async with limiter.turn(most_in_flight, spacing, server) as turn:
                        self._raise_if_stopped()
                        outcome, now = await self._timed_try(), time.monotonic()
                        if not isinstance(outcome, Problem):
                            server.last_success = now
                            server.probe.passed()
                            limiter.replied(turn, now, self._timeout)
                            return outcome
                        if outcome.kind == "timeout":
                            limiter.headroom.timed_out(turn, now, self._timeout)
                        elif outcome.remedy == "wait":
                            self._stop_if_stuck(outcome, now)
                            limiter.pace.refused(turn, now, outcome.wait)
                        delay = self._recover(outcome)
                await asyncio.sleep(delay)
        finally:
            if server.stopped and not server.in_flight:
                await server.transport.close()

    async def _try(self) -> Reply | Problem:
        """Send the request once."""
        raise NotImplementedError

    async def _timed_try(self) -> Reply | Problem:
        self._server.in_flight += 1
        try:
            async with asyncio.timeout(self._timeout):
                return await self._try()
        except TimeoutError:
            return Problem("retry", "timeout", f"did not answer within {self._timeout:g} s.")
        except RunStoppedError as error:
            self._server.stop(str(error))
            raise
        finally:
            self._server.in_flight -= 1

    def _recover(self, problem: Problem) -> float:
        """Prepare the next try and give the seconds until it, or raise if there is to be none."""
        match problem.remedy:
            case "wait":
                return 0.0  # the limiter holds everyone back
            case "reconnect":
                return self._reconnect(problem)
            case "retry":
                return self._retry(problem)
            case "sign_in" | "stop":
                raise self._stop(problem.message)
            case _:
                raise self._row_error(problem)

    def _reconnect(self, problem: Problem) -> float:
        """An outage is no fault of this row's, so it uses up none of its tries."""
        server = self._server
        server.failed_connections += 1
        if not server.transport.has_answered:
            if server.failed_connections >= MAX_FAILED_CONNECTIONS:
                raise self._stop(
                    f"{problem.message} Check that the server is running, its address, "
                    "and any proxy (HTTPS_PROXY, NO_PROXY)."
                )
        elif server.transport.outage() > LONGEST_OUTAGE:
            raise self._stop(
                f"{problem.message} It has been away for {LONGEST_OUTAGE:g} s. "
                "Check that the server is running."
            )
        self._reconnections += 1
        return backoff(min(self._reconnections, _SLOWEST_RECONNECTION))

    def _retry(self, problem: Problem) -> float:
        self._failures += 1
        self._timeouts += problem.kind == "timeout"
        if self._failures >= MAX_TRIES or self._timeouts >= MAX_TIMEOUTS:
            raise self._row_error(problem, f" Tried {self._failures} times.")
        self._server.probe.passed()
        return max(backoff(self._failures), min(problem.wait or 0.0, _LONGEST_HINT))

    def _stop_if_stuck(self, problem: Problem, now: float) -> None:
        self._throttled_since = self._throttled_since or now
        stuck_since = max(self._throttled_since, self._server.last_success or 0.0)
        if (stuck_for := now + (problem.wait or 0.0) - stuck_since) > LONGEST_THROTTLE:
            raise self._stop(
                f"{problem.message} Its quota allows no call for {stuck_for:.0f} s or more. "
                "Raise the quota, or run again later."
            )

    def _raise_if_stopped(self) -> None:
        if self._server.stopped:
            raise RunStoppedError(self._server.stopped)

    def _stop(self, message: str) -> RunStoppedError:
        return self._server.stop(f"{self._server.label} {message}")

    def _row_error(self, problem: Problem, note: str = "") -> RowError:
        self._server.probe.passed()
        return RowError(problem.kind, f"{self._server.label} {problem.message}{note}", problem.raw)
