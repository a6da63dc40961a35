"""One HTTP exchange, with a model, a target or a gradewell server: pool, proxy and CAs."""

import asyncio
import atexit
import contextlib
import ipaddress
import os
import ssl
import time
import urllib.request
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

import aiohttp
from yarl import URL

from gradewell import __version__
from gradewell._core.errors import RunStoppedError
from gradewell._core.loops import submit
from gradewell._models.problems import Problem

_CONNECT_TIMEOUT = 15.0
_LARGEST_REPLY = 32 * 2**20  # bytes, once unpacked

_open: dict["Transport", int] = {}  # with the process id, since a forked child lacks the loop


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]  # names match in any case
    body: bytes
    seconds: float


class Transport:
    def __init__(
        self, url: str | URL, ca_bundle: str | None = None, silence: float | None = None
    ) -> None:
        """`silence` is how many seconds the server may take to send anything further."""
        self.has_answered = False
        self._unreachable_since: float | None = None
        self._url = URL(url)
        self._proxy = proxy_for(self._url)
        uses_tls = "https" in (self._url.scheme, self._proxy and self._proxy.scheme)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_trust(ca_bundle) if uses_tls else True),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT, sock_read=silence),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"Content-Type": "application/json", "User-Agent": f"gradewell/{__version__}"},
        )
        _open[self] = os.getpid()

    async def send(
        self,
        body: bytes | IO[bytes] | None,
        headers: Mapping[str, str],
        method: str = "POST",
        url: URL | None = None,  # another on the same server
        into: IO[bytes] | None = None,  # takes a successful reply's body, whatever its size
        # Is told a successful reply's media type, each packet and its time. True ends the reading.
        listen: Callable[[str, bytes, float], bool] | None = None,
    ) -> Response | Problem:
        started = time.perf_counter()
        try:
            async with self._session.request(
                method,
                url or self._url,
                data=body,
                headers=headers,
                proxy=self._proxy,
                allow_redirects=False,  # the key would follow
            ) as response:
                self.has_answered, self._unreachable_since = True, None
                content = bytearray()
                keep = into.write if into and response.status < 300 else content.extend
                while chunk := await response.content.readany():
                    keep(chunk)
                    if len(content) > _LARGEST_REPLY:
                        message = f"sent a reply of over {_LARGEST_REPLY // 2**20} MB."
                        return Problem("fail", "unreadable", message)
                    seconds = time.perf_counter() - started
                    if (
                        listen
                        and response.status < 300
                        and listen(response.content_type, chunk, seconds)
                    ):
                        break
                seconds = time.perf_counter() - started
                return Response(response.status, response.headers, bytes(content), seconds)
        except (aiohttp.ClientError, OSError) as error:
            return self._problem(error)

    def outage(self) -> float:
        """Call it when a connection fails: the seconds since the first such failure in a row."""
        self._unreachable_since = self._unreachable_since or time.monotonic()
        return time.monotonic() - self._unreachable_since

    async def close(self) -> None:
        _open.pop(self, None)
        await self._session.close()
        await asyncio.sleep(0)  # sockets close on the loop's next turn

    def _problem(self, error: Exception) -> Problem:
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return Problem(
                "stop",
                "connection",
                f"has a certificate that is not trusted ({error.certificate_error}). For a private "
                "CA, name its PEM file in ca_bundle, SSL_CERT_FILE or REQUESTS_CA_BUNDLE.",
            )
        # The text of these two holds a URL, which may hold a password.
        if isinstance(error, aiohttp.ClientHttpProxyError):
            message = f"cannot be reached: the proxy answered {error.status}."
            return Problem("reconnect", "connection", message)
        if isinstance(error, aiohttp.ClientResponseError):
            return Problem("reconnect", "connection", "did not answer in HTTP.")
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            route = f" through the proxy {self._proxy.host}" if self._proxy else ""
            cause = getattr(error, "os_error", "no answer")
            return Problem("reconnect", "connection", f"cannot be reached{route} ({cause}).")
        if isinstance(error, aiohttp.SocketTimeoutError):
            return Problem("retry", "timeout", "has stopped answering.")
        message = f"dropped the connection ({type(error).__name__})."
        return Problem("slow_down", "connection", message)  # as servers shed a load


@atexit.register
def _close_sessions() -> None:
    for transport, pid in list(_open.items()):
        if pid == os.getpid():
            with contextlib.suppress(TimeoutError):
                submit(transport.close()).result(timeout=1)


def proxy_for(url: URL) -> URL | None:
    """The environment's proxy. aiohttp's trust_env would look it up on a thread for every call."""
    host = url.host or ""
    if _is_this_machine(host) or urllib.request.proxy_bypass(f"{host}:{url.port}"):
        return None
    proxies = urllib.request.getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or _in_listed_network(host, proxies.get("no", "")):
        return None
    try:
        proxy = URL(address if "://" in address else f"http://{address}")
    except ValueError:
        proxy = URL()
    if proxy.scheme not in ("http", "https") or not proxy.host:
        raise RunStoppedError(
            f"The proxy for {host} must be an http:// or https:// URL. Correct "
            f"{url.scheme.upper()}_PROXY or ALL_PROXY, or add the host to NO_PROXY."
        )
    return proxy


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def _in_listed_network(host: str, no_proxy: str) -> bool:
    """NO_PROXY often has ranges such as 10.0.0.0/8, which urllib does not read."""
    for entry in no_proxy.split(","):
        try:
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
        except ValueError:
            continue
    return False


def _trust(ca_bundle: str | None) -> ssl.SSLContext:
    """The system's CAs, with any that the user names."""
    context = ssl.create_default_context()
    named = {name: os.environ.get(name) for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")}
    for source, path in (named | {"ca_bundle": ca_bundle}).items():
        if not path:
            continue
        try:
            if Path(path).is_dir():
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(cafile=path)
        except OSError as error:
            raise RunStoppedError(
                f"{source} names {path}, which is not a readable PEM file ({error.strerror})."
            ) from None
    return context
