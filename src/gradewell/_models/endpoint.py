"""What the whole process knows about one connection, and a single try at a request.

All of it lives on the engine's loop, so none of it needs a lock.
"""

import asyncio
import contextlib
import os
import time

from msgspec.structs import replace

from gradewell._core.chat import ChatReply
from gradewell._core.errors import RunStoppedError
from gradewell._models.connection import Connection
from gradewell._models.credentials import TokenSource
from gradewell._models.dialect import Body, Dialect
from gradewell._models.limits.limiter import Limiter, Probe
from gradewell._models.limits.pace import Sent
from gradewell._models.limits.tokens import TruncationWatch
from gradewell._models.problems import Problem, classify, scrubbed
from gradewell._models.transport import Transport
from gradewell._models.wire import decode_reply, encode_request

# By process id, since a forked child inherits the tables but not the loop.
_endpoints: dict[tuple[int, Connection], "Endpoint"] = {}
_limiters: dict[tuple[int, str, str], Limiter] = {}


def endpoint_for(connection: Connection) -> "Endpoint":
    key = (os.getpid(), connection)
    endpoint = _endpoints.get(key)
    if endpoint is None or endpoint.stopped:  # after a stop, the cause may have been put right
        endpoint = _endpoints[key] = Endpoint(connection)
    return endpoint


class Endpoint:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.dialect = Dialect(connection)
        quota = (os.getpid(), connection.url, connection.model)
        self.limiter = _limiters.setdefault(quota, Limiter())
        self.probe = Probe()
        self.truncation = TruncationWatch(connection.label)
        self.stopped: str | None = None
        self.has_answered = False
        self.failed_connections = 0
        self.last_success: float | None = None  # by time.monotonic
        self._transport = Transport(connection.url, connection.options.ca_bundle)
        self._tokens = None if connection.credential is None else TokenSource(connection.credential)
        self._in_flight = 0
        self._unreachable_since: float | None = None

    def turn(
        self, most_in_flight: int, spacing: float
    ) -> contextlib.AbstractAsyncContextManager[Sent]:
        self.raise_if_stopped()
        return self.limiter.turn(most_in_flight, spacing, self)

    def outage(self) -> float:
        """Call it when a connection fails: the seconds since the first such failure in a row."""
        now = time.monotonic()
        if self._unreachable_since is None:
            self._unreachable_since = now
        return now - self._unreachable_since

    async def send(self, body: Body, timeout: float) -> ChatReply | Problem:
        self._in_flight += 1
        try:
            async with asyncio.timeout(timeout):
                return await self._exchange(body)
        except TimeoutError:
            return Problem("retry", "timeout", f"did not answer within {timeout:g} s.")
        except RunStoppedError as error:
            self.stopped = str(error)
            self.limiter.turn_away(self, self.stopped)
            raise
        finally:
            self._in_flight -= 1

    def raise_if_stopped(self) -> None:
        if self.stopped:
            raise RunStoppedError(self.stopped)

    def stop(self, message: str) -> RunStoppedError:
        """End every call that has begun. Requests already sent are paid for, and may finish."""
        self.stopped = f"{self.connection.label} {message}"
        self.limiter.turn_away(self, self.stopped)
        return RunStoppedError(self.stopped)

    async def close_if_idle(self) -> None:
        if not self._in_flight:
            await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def _exchange(self, body: Body) -> ChatReply | Problem:
        token = await self._tokens.token() if self._tokens else None
        response = await self._transport.send(encode_request(body), self._headers(token))
        if isinstance(response, Problem):
            self.failed_connections += 1
            return response
        self.has_answered = True
        self._unreachable_since = None
        if response.status < 300 and (reply := decode_reply(response.body)):
            self.last_success = time.monotonic()
            return replace(reply, seconds=response.seconds)
        if response.status == 401 and self._tokens and token:
            self._tokens.discard(token)
        secrets = (*self.connection.secrets, token or "")
        text = scrubbed(response.body.decode("utf-8", "replace"), secrets)
        has_worked = self.last_success is not None
        return classify(response.status, response.headers, text, has_worked=has_worked)

    def _headers(self, token: str | None) -> dict[str, str]:
        connection = self.connection
        headers = {}
        if connection.api_key and connection.is_azure:
            headers["api-key"] = connection.api_key
        elif bearer := connection.api_key or token:
            headers["authorization"] = f"Bearer {bearer}"
        if connection.options.organization:
            headers["openai-organization"] = connection.options.organization
        for name, value in connection.options.extra_headers.items():
            headers[name.lower()] = value
        return headers
