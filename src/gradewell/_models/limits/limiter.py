"""When a request may be sent."""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import AsyncIterator

from gradewell._core.errors import RunStoppedError
from gradewell._models.limits.pace import Pace, Sent

MAX_IN_FLIGHT = 256  # unless the run sets its concurrency
_FIRST_IN_FLIGHT = 4  # until a reply shows how fast the server is
_IDLE = 0.02  # seconds with nothing to send, after which the quota is found afresh
_REGAINED = 0.2  # of a request in flight, by each reply after an overload
_PROBE_PATIENCE = 2.0  # seconds; a wrong key or model is refused faster than this


class Headroom:
    """How many requests a server can hold and still answer them in time."""

    def __init__(self) -> None:
        self.most_in_flight: float = _FIRST_IN_FLIGHT
        self.ceiling = math.inf  # where it has turned requests away
        self._last_reply = -math.inf
        self._least_share = math.inf  # of the timeout that a reply has taken

    def replied(self, sent: Sent, now: float, timeout: float) -> None:
        self.ceiling += _REGAINED
        share = max(now - sent.at, 1e-4) / timeout
        is_plain = self._last_reply == -math.inf or sent.in_flight == 1
        self._last_reply, self._least_share = now, min(self._least_share, share)
        if share <= 0.5:  # safe even if the server takes them one at a time
            safe = sent.in_flight / (2 * share)
            if is_plain:
                self.most_in_flight = safe
            elif safe > self.most_in_flight:  # by a step, since this one may have jumped the queue
                self.most_in_flight = min(safe, self.most_in_flight + 0.5)
        elif share > 2 * self._least_share:  # it sat in a queue
            self.most_in_flight = max(1.0, min(self.most_in_flight, sent.in_flight / (2 * share)))
        else:  # the model is just slow
            fits = share * (sent.in_flight + 1) / sent.in_flight < 0.8
            self.most_in_flight = sent.in_flight + fits

    def overloaded(self, sent: Sent) -> None:
        self.ceiling = max(1, min(self.ceiling, sent.in_flight - 1))

    def timed_out(self, sent: Sent, now: float, timeout: float) -> None:
        floor = 1 if now - self._last_reply < 2 * timeout else _FIRST_IN_FLIGHT  # silent, not busy
        self.most_in_flight = max(floor, min(self.most_in_flight, sent.in_flight // 2))


class Limiter:
    """Paces every caller of one model at one address, first come first served."""

    def __init__(self) -> None:
        self.pace = Pace()
        self.headroom = Headroom()
        self._waiting: deque[tuple[asyncio.Future[Sent], int, float, object]] = deque()
        self._in_flight = 0
        self._spaced_until = -math.inf
        self._last_active = -math.inf
        self._timer: asyncio.TimerHandle | None = None

    @contextlib.asynccontextmanager
    async def turn(self, most_in_flight: int, spacing: float, owner: object) -> AsyncIterator[Sent]:
        """Hold this for the length of a request. The next starts `spacing` seconds on, or later."""
        is_empty = not self._in_flight and not self._waiting
        if is_empty and time.monotonic() - self._last_active > _IDLE:
            self.pace, self.headroom = Pace(self.pace.resume_at), Headroom()
        admitted: asyncio.Future[Sent] = asyncio.get_running_loop().create_future()
        self._waiting.append((admitted, most_in_flight, spacing, owner))
        try:
            if not self._timer:
                self._admit()
            yield await admitted
        finally:
            if not admitted.cancel() and not admitted.cancelled() and not admitted.exception():
                self._in_flight -= 1
            self._last_active = time.monotonic()
            self._admit()

    def replied(self, sent: Sent, now: float, timeout: float) -> None:
        self.pace.replied()
        self.headroom.replied(sent, now, timeout)

    def pause(self, until: float) -> None:
        self._spaced_until = max(self._spaced_until, until)

    def turn_away(self, owner: object, message: str) -> None:
        """End the waits of a connection that has stopped, which might else last for minutes."""
        for admitted, _, _, whose in self._waiting:
            if whose is owner and not admitted.done():
                admitted.set_exception(RunStoppedError(message))

    def _admit(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        while self._waiting:
            admitted, most, spacing, _ = self._waiting[0]
            if admitted.done():
                self._waiting.popleft()
                continue
            most_now = min(most, self.pace.most_in_flight, self.headroom.most_in_flight)
            if self._in_flight + 1 > min(most_now, self.headroom.ceiling):
                return
            now = time.monotonic()
            if (delay := max(self.pace.next_send(), self._spaced_until) - now) > 0:
                self._timer = asyncio.get_running_loop().call_later(delay, self._admit)
                return
            self._waiting.popleft()
            self._in_flight += 1
            self._spaced_until = max(self._spaced_until, now - 0.001) + spacing
            admitted.set_result(self.pace.send(now, self._in_flight))


class Probe:
    """Lets requests go one at a time until one shows that the set-up works.

    A wrong key then costs one call, not 256. A request that is merely slow holds up no others.
    """

    def __init__(self) -> None:
        self._turn = asyncio.Semaphore(1)
        self._passed = False
        self._patience: asyncio.TimerHandle | None = None

    async def __aenter__(self) -> None:
        if self._passed:
            return
        await self._turn.acquire()
        if self._passed:
            self._turn.release()
        else:
            self._patience = asyncio.get_running_loop().call_later(_PROBE_PATIENCE, self.passed)

    async def __aexit__(self, *_: object) -> None:
        if self._patience:
            self._patience.cancel()
            self._patience = None
            self._turn.release()

    def passed(self) -> None:
        if not self._passed:
            self._passed = True
            self._turn.release()  # each waiter wakes the next
