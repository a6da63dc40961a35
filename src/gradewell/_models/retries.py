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
LONGEST_QUOTA_WAIT = 900.0  # seconds that a 429 may ask for; beyond that the run stops
LONGEST_THROTTLE = 90.0  # seconds in which every call got a 429; quotas are by the minute
LONGEST_OUTAGE = 60.0  # seconds in which a server was overloaded, or could no longer be reached
_MAX_TURNED_AWAY = 12  # tries that an overloaded server refuses while it answers others
_CROWD = 3  # calls that fail one after another; fewer may be bad rows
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


class Setback:
    """A server's failures since it last gave a reply. They tell its own faults from a row's."""

    def __init__(self) -> None:
        self.since: float | None = None
        self.overloads = 0
        self.calls = 0  # that had never failed before
        self.ended = asyncio.Event()

    def seconds(self, now: float) -> float:
        """Call it on each failure."""
        self.since = self.since or now
        return now - self.since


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
        self.calls = 0  # that have begun and not ended, with those that wait
        self.setback = Setback()
        self.refusals = 0  # calls refused with no known cause, since the last success

    def succeeded(self, now: float) -> None:
        self.last_success = now
        self.probe.passed()
        self.refusals = 0
        self.rest()

    def rest(self) -> None:
        """End the setback, if there is one: a call has succeeded, or none is left."""
        if self.setback.since is not None:
            self.setback.ended.set()
            self.setback = Setback()

    def stop(self, message: str) -> RunStoppedError:
        """End every call that has begun. Requests already sent are paid for, and may finish."""
        self.stopped = message
        self.limiter.turn_away(self, message)
        self.setback.ended.set()
        return RunStoppedError(message)


class Call(Generic[Reply]):
    """One request, with all its tries."""

    def __init__(self, server: Server, timeout: float) -> None:
        self._server = server
        self._timeout = timeout  # seconds for one try
        self._failures = 0
        self._timeouts = 0
        self._reconnections = 0
        self._overloads = 0
        self._turned_away = 0  # those of the overloads that may be this request's own doing
        self._last_setback: Setback | None = None
        self._refused_in: Setback | None = None  # set by `_examine`, while the cause is in doubt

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
        server.calls += 1
        try:
            while True:
                # The outcome is dealt with before the turn passes on, so the next call knows it.
                async with slots or contextlib.nullcontext(), server.probe:
                    self._raise_if_stopped()
                    async with limiter.turn(most_in_flight, spacing, server) as turn:
                        self._raise_if_stopped()
                        outcome, now = await self._timed_try(), time.monotonic()
                        if not isinstance(outcome, Problem):
                            server.succeeded(now)
                            limiter.replied(turn, now, self._timeout)
                            return outcome
                        if outcome.kind == "timeout":
                            limiter.headroom.timed_out(turn, now, self._timeout)
                        elif outcome.remedy == "wait":
                            self._stop_if_stuck(outcome, now)
                            limiter.pace.refused(turn, now, outcome.wait)
                        elif outcome.remedy == "slow_down" and self._turned_away < 2:
                            limiter.headroom.overloaded(turn)  # not for a row that always fails
                        await self._examine(outcome)
                        delay = self._recover(outcome)
                await asyncio.sleep(delay)
        except RowError as error:
            failure = error
        finally:
            server.calls -= 1
            if not server.calls:
                server.rest()
            if server.stopped and not server.in_flight:
                await server.transport.close()
        if self._refused_in:  # the row is to blame only if the others fare better
            await self._refused_in.ended.wait()
            self._raise_if_stopped()
        raise failure

    async def _try(self) -> Reply | Problem:
        """Send the request once."""
        raise NotImplementedError

    async def _examine(self, problem: Problem) -> None:
        """Find out, if there is a way, whether any request would fail like this one."""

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
            case "slow_down":
                return self._slow_down(problem)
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

    def _slow_down(self, problem: Problem) -> float:
        """While nothing gets through, the server is at fault, and the row keeps its tries."""
        server, setback, now = self._server, self._server.setback, time.monotonic()
        has_lasted = setback.seconds(now) > LONGEST_OUTAGE and not server.in_flight
        setback.overloads += 1
        setback.calls += not self._overloads
        self._overloads += 1
        is_general = setback.calls >= _CROWD
        if has_lasted and is_general:
            raise self._stop(
                f"{problem.message} It has taken no call for {LONGEST_OUTAGE:g} s. Run again later."
            )
        others_got_through, self._last_setback = setback is not self._last_setback, setback
        is_lone_drop = problem.kind == "connection" and not (is_general or server.in_flight)
        self._turned_away += others_got_through or is_lone_drop
        if has_lasted or self._turned_away >= (MAX_TRIES if is_lone_drop else _MAX_TURNED_AWAY):
            raise self._row_error(problem, f" Tried {self._overloads} times.")
        server.probe.passed()
        hint = min(problem.wait or 0.0, _LONGEST_HINT)
        if not server.in_flight:
            server.limiter.pause(now + max(hint, backoff(min(setback.overloads, _CROWD))))
        return max(hint, backoff(min(self._overloads, _SLOWEST_RECONNECTION)))

    def _retry(self, problem: Problem) -> float:
        self._failures += 1
        self._timeouts += problem.kind == "timeout"
        if self._failures >= MAX_TRIES or self._timeouts >= MAX_TIMEOUTS:
            raise self._row_error(problem, f" Tried {self._failures} times.")
        self._server.probe.passed()
        return max(backoff(self._failures), min(problem.wait or 0.0, _LONGEST_HINT))

    def _stop_if_stuck(self, problem: Problem, now: float) -> None:
        so_far = self._server.setback.seconds(now)
        stuck_for = so_far + (problem.wait or 0.0)
        has_lasted = so_far > LONGEST_THROTTLE and not self._server.in_flight
        if has_lasted or (problem.wait or 0.0) > LONGEST_QUOTA_WAIT:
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
