"""A form is carried out once, however often it is sent, and its answer is always a redirect.

`ui.csrf()` gives each form a token. The first post claims that in the store, and a repeat gets the
first one's answer. An answer that is a page is kept there too, and shown at the same address with
`?kept=ID`, so that reload and Back never post. A post without a token is simply carried out.
"""

import asyncio
import hashlib
import hmac
import re
import secrets
import time
import zlib
from contextlib import suppress
from typing import NamedTuple

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import msgpack
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gradewell._server.access import SIGN_IN_PATH, SIGN_OUT_PATH, cookie_name
from gradewell._server.context import caller_of
from gradewell._server.errors import is_for_a_program
from gradewell._server.portal.forms import Form, read_form
from gradewell._server.portal.pages import KEPT, error_page, go, here, leave_notice, with_notice
from gradewell._store.database import StoreError
from gradewell._store.posts import KEPT_DAYS, Post, Posts

_MOST_KEPT_BYTES = 2 * 2**20  # compressed; a larger page is sent as the post's own answer
_RENEWAL_SECONDS = 5  # of the claim of a post that is under way
_LAPSE_SECONDS = 30  # without a renewal, after which its server is taken to have stopped

_GONE = (
    f"This page was the answer to a form. It is kept for {KEPT_DAYS} days at most, for the "
    "browser and the key that sent the form, until that signs out."
)
_DONE_BEFORE = (
    "That form was sent twice, and carried out only the first time. "
    "To do it again, open its page afresh."
)
_SHOWN_BEFORE = "You changed nothing, so this is the same page as before."
_UNANSWERED = (
    "That form was sent before, but the server stopped before it answered. See whether it did its "
    "work. If not, go back and send it again."
)


class _Answer(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes

    def response(self) -> Response:
        response = Response(self.body, self.status)
        response.raw_headers = list(self.headers)
        return response


class _Sender:
    """One browser, as one caller. The store gets nothing that can be read without its cookie."""

    def __init__(self, request: Request) -> None:
        cookie = request.cookies.get(cookie_name(request, "csrf"), "")
        self._secret = repr((cookie, caller_of(request))).encode()
        self._posts: Posts = request.app.state.context.store.posts
        self._name = self._hash("sender")

    def claim(self, id: str, address: str, form: Form) -> Post:
        hashes = self._hash(address), self._hash(form.content())  # which has the token
        return self._posts.claim(Post(id, self._name, *hashes, time.time()))

    def find(self, id: str) -> Post | None:
        return self._posts.find(self._name, id) if re.fullmatch("[0-9a-f]{24}", id) else None

    def keep(self, post: Post, answer: _Answer) -> bool:
        """False if it is a download or too large, or the store fails."""
        is_page = Headers(raw=answer.headers).get("content-type", "").startswith("text/html")
        if not is_page and answer.status != 303:
            return False
        packed = zlib.compress(msgpack.encode(answer))
        if len(packed) <= _MOST_KEPT_BYTES:
            with suppress(StoreError):
                self._posts.answer(
                    post, self._masked(post, packed), has_failed=answer.status >= 400
                )
                return True
        return False

    def answer_of(self, post: Post | None) -> _Answer | None:
        if not post or post.answer is None:
            return None
        return msgpack.decode(zlib.decompress(self._masked(post, post.answer)), type=_Answer)

    def renew(self, post: Post) -> None:
        with suppress(StoreError):
            self._posts.renew(post)

    def release(self, post: Post) -> None:
        with suppress(StoreError):
            self._posts.release(post)

    def forget(self) -> None:
        self._posts.forget(self._name)

    def _hash(self, value: object) -> str:
        return hmac.new(self._secret, repr(value).encode(), "sha256").hexdigest()

    def _masked(self, post: Post, data: bytes) -> bytes:
        """Its own inverse. A page holds whatever was typed, and that may be a key."""
        pad = hashlib.shake_256(self._secret + post.id.encode()).digest(len(data))
        return (int.from_bytes(data) ^ int.from_bytes(pad)).to_bytes(len(data))


class _RepeatError(Exception):
    """Stops a post before its route, and tells `KeepAnswers` what to send."""

    def __init__(self, response: Response) -> None:
        self.response = response


async def claim_post(request: Request) -> None:
    """A dependency of every page. Signing in and out are left out: their answers hold a sign-in."""
    if request.method != "POST" or request["path"] in (SIGN_IN_PATH, SIGN_OUT_PATH):
        return
    if not (form := await read_form(request)).text("form_token"):
        return
    sender, id = _Sender(request), secrets.token_hex(12)
    while True:
        try:
            first = await run_in_threadpool(sender.claim, id, here(request), form)
        except StoreError:  # it is read-only or full, and Try or Delete may work all the same
            return
        if first.id == id:
            request.scope["post"] = first
            return
        while post := await run_in_threadpool(sender.find, first.id):  # or it was released
            if answer := sender.answer_of(post):
                response = _redirect(request, post, answer)
                if not post.has_failed:  # say so, or old work would pass for new
                    notice = _DONE_BEFORE if answer.status == 303 else _SHOWN_BEFORE
                    leave_notice(request, response, "repeat", notice)
                raise _RepeatError(response)
            if time.time() > post.created_at + _LAPSE_SECONDS:
                request.scope["post"] = post  # so it has failed, and may be sent again
                raise HTTPException(409, _UNANSWERED)
            await asyncio.sleep(0.1)


def forget_posts(request: Request) -> None:
    _Sender(request).forget()


def _redirect(request: Request, post: Post, answer: _Answer) -> Response:
    if answer.status == 303:
        return answer.response()
    return go(request, here(request, **{KEPT: post.id}))


def _kept_page(request: Request) -> Response:
    sender = _Sender(request)
    answer = sender.answer_of(sender.find(request.query_params[KEPT]))
    return with_notice(request, answer.response()) if answer else error_page(request, 404, _GONE)


class KeepAnswers:
    """Middleware, which keeps the answer to a claimed post, and shows the pages that are kept."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or is_for_a_program(scope["path"]):
            return await self._app(scope, receive, send)
        request, response = Request(scope), None
        if request.method == "POST":
            response = await self._post(request, receive)
        elif KEPT in request.query_params and not scope["path"].startswith("/static/"):
            response = await run_in_threadpool(_kept_page, request)
        return await (response or self._app)(scope, receive, send)

    async def _post(self, request: Request, receive: Receive) -> Response:
        messages: list[Message] = []
        sender, is_kept = _Sender(request), False

        async def hold(message: Message) -> None:
            messages.append(message)

        async def renew() -> None:
            while True:
                await asyncio.sleep(_RENEWAL_SECONDS)
                if post := request.get("post"):
                    await run_in_threadpool(sender.renew, post)

        renewing = asyncio.create_task(renew())
        try:
            await self._app(request.scope, receive, hold)
            start, *parts = messages
            body = b"".join(part.get("body", b"") for part in parts)
            answer = _Answer(start["status"], start["headers"], body)
            if post := request.get("post"):
                is_kept = await run_in_threadpool(sender.keep, post, answer)
            return _redirect(request, request["post"], answer) if is_kept else answer.response()
        except _RepeatError as repeat:
            return repeat.response
        finally:
            renewing.cancel()
            if "post" in request.scope and not is_kept:
                await run_in_threadpool(sender.release, request["post"])
