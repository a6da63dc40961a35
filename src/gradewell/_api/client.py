"""Calling a gradewell server."""

import contextlib
import http.client
import os
import shutil
import tempfile
import urllib.error
import urllib.request
from collections.abc import Iterable, Iterator
from typing import IO, Any
from urllib.parse import urlsplit

import msgspec

from gradewell._core.errors import InputError, RunStoppedError

_TIMEOUT = 600  # a large upload is checked whole before it is answered


class ServerAwayError(RunStoppedError):
    """The server could not be reached, or failed. Trying again may work."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        """The key is for this server alone."""


class Client:
    """It signs in with GRADEWELL_API_KEY."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise InputError("The server must be a URL such as http://127.0.0.1:7420.")
        self.url = url.rstrip("/").removesuffix("/v1")
        is_local = parts.hostname in ("localhost", "127.0.0.1", "::1")
        proxies = urllib.request.ProxyHandler({} if is_local else None)
        self._opener = urllib.request.build_opener(_NoRedirects, proxies)

    def run_url(self, run_id: str) -> str:
        return f"{self.url}/runs/{run_id}"

    def get(self, path: str) -> Any:
        with self.download(path) as file:
            return msgspec.json.decode(file.read())

    def upload(self, path: str, lines: Iterable[bytes]) -> Any:
        with tempfile.TemporaryFile() as body:
            body.writelines(lines)
            size = body.tell()
            body.seek(0)
            with self.download(path, body, size) as file:
                return msgspec.json.decode(file.read())

    @contextlib.contextmanager
    def download(
        self, path: str, body: IO[bytes] | None = None, size: int = 0
    ) -> Iterator[IO[bytes]]:
        """The reply, in a seekable file."""
        headers = {"Content-Type": "application/x-ndjson", "Content-Length": str(size)}
        if key := os.environ.get("GRADEWELL_API_KEY", "").strip():
            headers["Authorization"] = f"Bearer {key}"
        request = urllib.request.Request(f"{self.url}/api/v1{path}", body, headers)
        with tempfile.SpooledTemporaryFile(2**20) as file:
            try:
                with self._opener.open(request, timeout=_TIMEOUT) as response:
                    shutil.copyfileobj(response, file)
            except urllib.error.HTTPError as error:
                raise self._refusal(error) from None
            except (OSError, http.client.HTTPException) as error:
                cause = getattr(error, "reason", error)
                raise ServerAwayError(f"{self.url} cannot be reached: {cause}.") from None
            file.seek(0)
            yield file

    def _refusal(self, error: urllib.error.HTTPError) -> Exception:
        try:
            with error:
                said = msgspec.json.decode(error.read())["error"]["message"]
        except (msgspec.DecodeError, LookupError, TypeError, OSError):
            said = "Is it a gradewell server?"
        cure = " Put it in GRADEWELL_API_KEY." if error.code == 401 else ""
        kind = ServerAwayError if error.code >= 500 else InputError
        return kind(f"{self.url} answered {error.code}. {said}{cure}")
