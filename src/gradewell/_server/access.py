"""Who may call, from where, and with how large a body.

A browser's sign-in is a cookie signed with the API key, so that changing the key ends them all.
"""

import hmac
import ipaddress
import time
from urllib.parse import urlencode, urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gradewell._api.client import KEY_WANTED
from gradewell._server.errors import error_response, is_for_a_program, wants_a_page

MOST_JSON_BYTES = 64 * 2**20  # which are held in memory
_MOST_UPLOAD_BYTES = 512 * 2**20  # which are streamed to disk

_SAFETY_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"x-frame-options", b"DENY")]

SIGN_IN_PATH = "/sign-in"
SESSION_SECONDS = 14 * 24 * 3600


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Access:
    """Middleware. Without a key, the server trusts this machine's programs, but no web page."""

    def __init__(self, app: ASGIApp, api_key: str | None, upload_paths: tuple[str, ...]) -> None:
        self._app = app
        self._api_key = api_key
        self._upload_paths = upload_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        is_upload = scope["path"].endswith(self._upload_paths)
        most = _MOST_UPLOAD_BYTES if is_upload else MOST_JSON_BYTES
        if scope["path"] == SIGN_IN_PATH:  # which anyone may post to
            most = 2**20
        if refusal := self._refusal(HTTPConnection(scope), most):
            return await refusal(scope, receive, send)
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > most:  # a chunked body states no length
                raise HTTPException(413, _too_large(most))
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_SAFETY_HEADERS]
            await send(message)

        return await self._app(scope, counted, marked)

    def _refusal(self, request: HTTPConnection, most_bytes: int) -> Response | None:
        headers, method = request.headers, request.get("method", "")
        host = headers.get("host", "").lower()
        # A page can point its own name at 127.0.0.1. With a key that gains it nothing.
        if not self._api_key and not is_loopback(_host_name(host)):
            return error_response(403, "Without an API key, this server answers only as localhost.")
        origin = headers.get("origin")
        is_foreign = origin is not None and origin.lower().partition("://")[2] != host
        is_cross_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        is_link = method == "GET" and headers.get("sec-fetch-mode") == "navigate"
        if is_foreign or (is_cross_site and not is_link):
            return error_response(403, "Requests from other sites' pages are refused.")
        if self._api_key and not _is_let_in(request, self._api_key):
            return _asking_for_the_key(request)
        length = headers.get("content-length", "")
        if length.isdecimal() and (len(length) > 18 or int(length) > most_bytes):
            return error_response(413, _too_large(most_bytes))
        return None


def _host_name(host: str) -> str:
    try:
        return "" if "@" in host or "/" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_let_in(request: HTTPConnection, key: str) -> bool:
    path = request["path"]
    if path == SIGN_IN_PATH or path.startswith("/static/") or _has_key(request.headers, key):
        return True
    # The APIs check no form's token, so a browser's cookie may only read there.
    may_use_cookie = request.get("method") == "GET" or not is_for_a_program(path)
    return may_use_cookie and is_signed_in(request, key)


def _asking_for_the_key(request: HTTPConnection) -> Response:
    if not wants_a_page(request):
        return error_response(401, KEY_WANTED, code="invalid_api_key")
    wanted = request["raw_path"] + b"?" + request["query_string"]
    then = wanted.removesuffix(b"?") if request.get("method") == "GET" else "/"
    return RedirectResponse(f"{SIGN_IN_PATH}?{urlencode({'then': then})}", 303)


def _has_key(headers: Headers, key: str) -> bool:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    offered = (token.strip() if scheme.lower() == "bearer" else "", headers.get("api-key", ""))
    return any(hmac.compare_digest(each.encode("latin-1"), key.encode()) for each in offered)


def _too_large(most: int) -> str:
    return (
        f"The body is over the limit of {most // 2**20} MB. Upload rows as a file, or split them."
    )


def cookie_name(connection: HTTPConnection, purpose: str) -> str:
    """A cookie's name, with the port: a browser shares cookies among a host's servers."""
    port = connection.headers.get("host", "").rpartition(":")[2]
    return f"gradewell-{purpose}" + (f"-{port}" if port.isascii() and port.isdecimal() else "")


def new_session(api_key: str) -> str:
    return _signed(str(int(time.time()) + SESSION_SECONDS), api_key)


def is_signed_in(connection: HTTPConnection, api_key: str) -> bool:
    session = connection.cookies.get(cookie_name(connection, "session"), "")
    end = session.partition(".")[0]
    return is_same_secret(session, _signed(end, api_key)) and int(end) > time.time()


def is_same_secret(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), secret.encode(errors="replace"))


def _signed(end: str, api_key: str) -> str:
    message = f"session until {end}".encode(errors="replace")
    return f"{end}.{hmac.new(api_key.encode(), message, 'sha256').hexdigest()}"
