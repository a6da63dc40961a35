"""When a request may be sent."""

import asyncio
import time

MAX_IN_FLIGHT = 256
_PROBE_PATIENCE = 2.0  # seconds; a wrong key or model is refused faster than this


class Limiter:
    """Paces every caller of one model at one address. Hold it for the length of a request."""

    def __init__(self) -> None:
        self._in_flight = asyncio.Semaphore(MAX_IN_FLIGHT)
        self._resume_at = 0.0

    async def __aenter__(self) -> None:
        await self._in_flight.acquire()
        try:
            while (delay := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(delay)
        except BaseException:
            self._in_flight.release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._in_flight.release()

    def throttled(self, wait: float) -> None:
        """The provider refused a request as too soon: nobody sends for `wait` seconds."""
        self._resume_at = max(self._resume_at, time.monotonic() + wait)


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
