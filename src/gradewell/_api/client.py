"""Calling a gradewell server."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any
from urllib.parse import urlsplit

import msgspec

from gradewell._core.errors import InputError, RunStoppedError
from gradewell._core.loops import run_blocking
from gradewell._models.problems import Problem

_TIMEOUT = 600  # a large upload is checked whole before it is answered


class ServerAwayError(RunStoppedError):
    """The server could not be reached, or failed. Trying again may work."""


class Client:
    """A client that signs in with GRADEWELL_API_KEY. It tries once, or a run could start twice."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise InputError("The server must be a URL such as http://127.0.0.1:7420.")
        self.url = url.rstrip("/").removesuffix("/v1")

    def run_url(self, run_id: str) -> str:
        return f"{self.url}/runs/{run_id}"

    def get(self, path: str) -> Any:
        with self.download(path) as file:
            return msgspec.json.decode(file.read())

    def upload(self, path: str, lines: Iterable[bytes]) -> Any:
        with tempfile.TemporaryFile() as body:
            body.writelines(lines)
            body.seek(0)
            with self.download(path, body) as file:
                return msgspec.json.decode(file.read())

    @contextlib.contextmanager
    def download(self, path: str, body: IO[bytes] | None = None) -> Iterator[IO[bytes]]:
        """The reply, in a seekable file."""
        with tempfile.SpooledTemporaryFile(2**20) as file:
            run_blocking(self._exchange(path, body, file))
            file.seek(0)
            yield file

    async def _exchange(self, path: str, body: IO[bytes] | None, into: IO[bytes]) -> None:
        from gradewell._models.transport import Transport  # aiohttp is slow to import

        headers = {"Content-Type": "application/x-ndjson"}
        if key := os.environ.get("GRADEWELL_API_KEY", "").strip():
            headers["Authorization"] = f"Bearer {key}"
        transport = Transport(f"{self.url}/api/v1{path}", silence=_TIMEOUT)
        try:
            response = await transport.send(body, headers, "POST" if body else "GET", into=into)
        finally:
            await transport.close()
        if isinstance(response, Problem):
            raise ServerAwayError(f"{self.url} {response.message}")
        if response.status >= 300:
            raise self._refusal(response.status, response.body)

    def _refusal(self, status: int, body: bytes) -> Exception:
        try:
            said = msgspec.json.decode(body)["error"]["message"]
        except (msgspec.DecodeError, LookupError, TypeError):
            said = "Is it a gradewell server?"
        cure = " Put it in GRADEWELL_API_KEY." if status == 401 else ""
        kind = ServerAwayError if status >= 500 else InputError
        return kind(f"{self.url} answered {status}. {said}{cure}")
