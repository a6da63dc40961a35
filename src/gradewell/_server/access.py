"""Who may call, from where, and with how large a body. It is all checked before a body is read."""

import hmac
import ipaddress
import re
from collections.abc import Callable, Sequence
from urllib.parse import urlencode, urlsplit

from anyio import CapacityLimiter, to_thread
from fastapi import Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gradewell._api.client import KEY_WANTED
from gradewell._server.context import Context
from gradewell._server.errors import error_response, is_for_a_program, problem_of, wants_a_page
from gradewell._server.rules import Need, Rules
from gradewell._store.database import StoreError
from gradewell._store.keys import UNNAMED, Caller

MOST_JSON_BYTES = 64 * 2**20  # which are held in memory
_MOST_UPLOAD_BYTES = 512 * 2**20  # which are streamed to disk

_SAFETY_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"x-frame-options", b"DENY")]

SIGN_IN_PATH, SIGN_OUT_PATH = "/sign-in", "/sign-out"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Access:
    """Middleware. Without keys, the server trusts this machine's programs, but no web page."""

    def __init__(
        self,
        app: ASGIApp,
        context: Context,
        routes: Sequence[BaseRoute],
        is_public: bool,
        upload_paths: tuple[str, ...],
        error_page: Callable[[Request, int, str], Response],
    ) -> None:
        self._app = app
        self._context = context
        self._rules = Rules(routes)
        self._is_closed = is_public or bool(context.api_key)  # once it is, it stays so
        self._upload_paths = upload_paths
        self._error_page = error_page
        self._threads = CapacityLimiter(8)  # its own, so that a check never waits for slow routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        is_upload = scope["path"].endswith(self._upload_paths)
        most = _MOST_UPLOAD_BYTES if is_upload else MOST_JSON_BYTES
        if scope["path"] == SIGN_IN_PATH:  # which anyone may post to
            most = 2**20
        if refusal := await self._refusal(HTTPConnection(scope), most):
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
                if self._is_closed and not scope["path"].startswith("/static/"):
                    MutableHeaders(scope=message)["cache-control"] = "no-store"
            await send(message)

        return await self._app(scope, counted, marked)

    async def _refusal(self, request: HTTPConnection, most_bytes: int) -> Response | None:
        headers, method = request.headers, request.get("method", "")
        host = headers.get("host", "").lower()
        origin = headers.get("origin")
        is_foreign = origin is not None and origin.lower().partition("://")[2] != host
        is_cross_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        is_link = method == "GET" and headers.get("sec-fetch-mode") == "navigate"
        if is_foreign or (is_cross_site and not is_link):
            return _refuse(request, 403, "Requests from other sites' pages are refused.")
        try:
            caller = request.scope["caller"] = await self._caller(request)
        except StoreError as error:
            return _refuse(request, 503, problem_of(error, self._context).message)
        # A page can point its own name at 127.0.0.1. With keys that gains it nothing.
        if not self._is_closed and not is_loopback(_host_name(host)):
            return _refuse(
                request, 403, "Without an API key, this server answers only as localhost."
            )
        need = self._rules.need(method, request["path"])
        if self._is_closed and not caller and need != "anyone":
            return _asking_for_a_key(request)
        if objection := _objection(caller or UNNAMED, need):
            if wants_a_page(request):
                return self._error_page(Request(request.scope), 403, objection)
            return _refuse(request, 403, objection)
        length = headers.get("content-length", "")
        if length.isdecimal() and (len(length) > 18 or int(length) > most_bytes):
            return _refuse(request, 413, _too_large(most_bytes))
        return None

    async def _caller(self, request: HTTPConnection) -> Caller | None:
        offered = _offered_keys(request.headers)
        if any(is_api_key(key, self._context) for key in offered):
            return UNNAMED
        return await to_thread.run_sync(self._look_up, request, offered, limiter=self._threads)

    def _look_up(self, request: HTTPConnection, offered: list[str]) -> Caller | None:
        """Nothing is cached, so a key that any process adds or revokes counts at once."""
        keys = self._context.store.keys
        if not self._is_closed and not keys.exist():
            return None
        self._is_closed = True
        if caller := next(filter(None, map(keys.holder, offered)), None):
            return caller
        # The APIs check no form's token, so a browser's cookie may only read there.
        may_use_cookie = request.get("method") == "GET" or not is_for_a_program(request["path"])
        token = sign_in_token(request)
        return keys.signed_in(token, self._context.api_key) if token and may_use_cookie else None


def _objection(caller: Caller, need: Need | None) -> str | None:
    if need is None:
        return "This route has no rule of access, so nobody may use it."
    if need in ("anyone", caller.role) or caller.role == "editor":
        return None
    may = "post traces" if caller.role == "sender" else "read"
    wanted = "an editor's" if need == "editor" else f"a {need}'s or an editor's"
    return f'The key "{caller.name}" may only {may}. This needs {wanted} key.'


def _refuse(request: HTTPConnection, status: int, message: str) -> Response:
    response = error_response(status, message, code="invalid_api_key" if status == 401 else None)
    if status == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


def _host_name(host: str) -> str:
    try:
        return "" if "@" in host or "/" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _asking_for_a_key(request: HTTPConnection) -> Response:
    if not wants_a_page(request):
        return _refuse(request, 401, KEY_WANTED)
    wanted = request["raw_path"] + b"?" + request["query_string"]
    query = {"then": wanted.removesuffix(b"?")}
    if request["path"] == SIGN_OUT_PATH:
        query = {"then": "/"}
    elif request.get("method") != "GET":  # back to the form, whose text the browser has kept
        page = re.sub(r"^https?://[^/]*", "", request.headers.get("referer", "/"))
        query = {"then": page, "unsent": 1}
    return RedirectResponse(f"{SIGN_IN_PATH}?{urlencode(query)}", 303)


def _offered_keys(headers: Headers) -> list[str]:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    offered = (token.strip() if scheme.lower() == "bearer" else "", headers.get("api-key", ""))
    return [each.encode("latin-1").decode(errors="replace") for each in offered if each]


def _too_large(most: int) -> str:
    return (
        f"The body is over the limit of {most // 2**20} MB. Upload rows as a file, or split them."
    )


def cookie_name(connection: HTTPConnection, purpose: str) -> str:
    """A cookie's name, with the port: a browser shares cookies among a host's servers."""
    port = connection.headers.get("host", "").rpartition(":")[2]
    return f"gradewell-{purpose}" + (f"-{port}" if port.isascii() and port.isdecimal() else "")


def sign_in_token(connection: HTTPConnection) -> str:
    return connection.cookies.get(cookie_name(connection, "session"), "")


def is_api_key(offered: str, context: Context) -> bool:
    """Whether it is GRADEWELL_API_KEY."""
    return bool(context.api_key and is_same_secret(offered, context.api_key))


def is_same_secret(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), secret.encode(errors="replace"))
