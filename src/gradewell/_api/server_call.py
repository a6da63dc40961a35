"""One request to a gradewell server, with the retries of a call to a model."""

import os
from typing import IO

from gradewell._models.limits.limiter import Limiter
from gradewell._models.problems import Problem, excerpt, transient
from gradewell._models.retries import Call, Server
from gradewell._models.transport import Response, Transport

_SILENCE = 600  # seconds; a large upload is checked whole before it is answered
_LONGEST_TRANSFER = 86_400


class ServerCall(Call[Response]):
    """A POST is sent again only if it cannot have been acted on, or a run could start twice."""

    def __init__(
        self,
        origin: str,
        path: str,
        headers: dict[str, str],
        body: IO[bytes] | None,
        into: IO[bytes] | None,
    ) -> None:
        self.transport = Transport(origin + path, silence=_SILENCE)
        super().__init__(Server(origin, self.transport, Limiter()), _LONGEST_TRANSFER)
        self._headers, self._body, self._into = headers, body, into

    async def _try(self) -> Response | Problem:
        if self._into:
            self._into.seek(0)
            self._into.truncate()
        if self._body is None:
            response = await self.transport.send(None, self._headers, "GET", into=self._into)
        else:
            with os.fdopen(os.dup(self._body.fileno()), "rb") as copy:  # aiohttp closes it
                copy.seek(0)
                response = await self.transport.send(copy, self._headers, into=self._into)
        if isinstance(response, Problem):
            if self._body and response.remedy not in ("reconnect", "stop"):
                return Problem("fail", response.kind, response.message)
            return response
        if self._body and response.status != 429:
            return response
        text = response.body.decode("utf-8", "replace")
        message = f"answered {response.status}: {excerpt(text)}."
        return transient(response.status, response.headers, message, text) or response
