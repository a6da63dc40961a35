"""Calling a gradewell server."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec

from gradewell._core.errors import InputError, RowError, RunStoppedError
from gradewell._core.loops import run_blocking
from gradewell._core.secrets import remember

if TYPE_CHECKING:
    from gradewell._models.transport import Response

KEY_WANTED = "Send the server's API key, as a Bearer token or in the api-key header."
_NOT_OURS = " It does not answer as a gradewell server, so GRADEWELL_API_KEY was not sent."


class ServerAwayError(RunStoppedError):
    """The server could not be reached, or failed. Trying again may work."""


class Client:
    """A client of one server.

    GRADEWELL_API_KEY is sent only if the address asks for it as a gradewell server does.
    """

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or set("@?#") & set(url):
            raise InputError("The server must be a URL such as http://127.0.0.1:7420.")
        self.url = url.rstrip("/").removesuffix("/v1")
        self._wants_key: bool | None = None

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
        headers = {"Content-Type": "application/x-ndjson"}
        if key := os.environ.get("GRADEWELL_API_KEY", "").strip():
            remember(key)
            if self._wants_key is None:
                greeting = await self._send("/health", {}, None, None)
                self._wants_key = greeting.status == 401 and KEY_WANTED.encode() in greeting.body
            if self._wants_key:
                headers["Authorization"] = f"Bearer {key}"
        response = await self._send(path, headers, body, into)
        if response.status >= 300:
            raise self._refusal(response.status, response.body)

    async def _send(
        self, path: str, headers: dict[str, str], body: IO[bytes] | None, into: IO[bytes] | None
    ) -> "Response":
        from gradewell._api.server_call import ServerCall  # aiohttp is slow to import

        call = ServerCall(self.url, f"/api/v1{path}", headers, body, into)
        try:
            return await call.reply()
        except RowError as error:
            raise ServerAwayError(error.message) from None
        except RunStoppedError as error:
            raise ServerAwayError(str(error)) from None
        finally:
            await call.transport.close()

    def _refusal(self, status: int, body: bytes) -> Exception:
        try:
            said = msgspec.json.decode(body)["error"]["message"]
        except (msgspec.DecodeError, LookupError, TypeError):
            said = "Is it a gradewell server?"
        if status == 401 and self._wants_key:
            return InputError(
                f"{self.url} answered 401. The key in GRADEWELL_API_KEY is not one of that "
                "server's, or it has been revoked."
            )
        cure = ""
        if status == 401:
            cure = " Put it in GRADEWELL_API_KEY." if said == KEY_WANTED else _NOT_OURS
        kind = ServerAwayError if status >= 500 else InputError
        return kind(f"{self.url} answered {status}. {said}{cure}")
