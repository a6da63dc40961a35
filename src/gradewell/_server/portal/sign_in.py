"""Signing in with a key, and out again."""

import re
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from gradewell._server.access import SIGN_IN_PATH, SIGN_OUT_PATH, is_api_key, sign_in_token
from gradewell._server.context import Server, caller_of
from gradewell._server.portal.forms import Posted
from gradewell._server.portal.pages import go, link, on_this_server, render, set_cookie
from gradewell._server.portal.posts import forget_posts
from gradewell._store.keys import SIGN_IN_SECONDS, UNNAMED

router = APIRouter()

_DOWNLOAD = re.compile(r"[^?]*/(export|download)/\w+(\?|$)")
_UNSENT = "You are signed in again. Nothing was saved or started yet: press the button once more."
_REFUSALS = {
    "unknown": (401, "That is not a key of this server, or it has been revoked."),
    "sender": (403, "That key may only post traces. Sign in with a viewer's or an editor's."),
}


@router.get(SIGN_IN_PATH)
def ask_for_a_key(
    request: Request, server: Server, then: str = "/", unsent: str = "", refused: str = ""
) -> Response:
    then = on_this_server(then)
    if not server.api_key and not server.store.keys.exist():
        return go(request, then)
    if caller_of(request) and _DOWNLOAD.match(then):
        response = render(request, "download.html", then=then)
        response.headers["refresh"] = f"0; url={quote(then, safe='/?&=%+@')}"
        return response
    status, problem = _REFUSALS.get(refused, (200, None))
    return render(request, "sign_in.html", status=status, then=then, unsent=unsent, problem=problem)


@router.post(SIGN_IN_PATH)
def sign_in(request: Request, server: Server, form: Posted) -> Response:
    then, unsent = on_this_server(form.text("then")), form.text("unsent")
    key, keys = form.text("key").strip(), server.store.keys
    caller = UNNAMED if is_api_key(key, server) else keys.holder(key)
    if caller is None or caller.role == "sender":
        refused = "sender" if caller else "unknown"
        return go(request, link("sign-in", then=then, unsent=unsent, refused=refused))
    if earlier := sign_in_token(request):
        keys.sign_out(earlier, server.api_key)
    if _DOWNLOAD.match(then):  # which would leave this page on the screen
        then = link("sign-in", then=then)
    response = go(request, then, _UNSENT if unsent else "")
    set_cookie(request, response, "session", keys.sign_in(key, server.api_key), SIGN_IN_SECONDS)
    return response


@router.post(SIGN_OUT_PATH)
def sign_out(request: Request, server: Server) -> Response:
    server.store.keys.sign_out(sign_in_token(request), server.api_key)
    forget_posts(request)
    response = go(request, SIGN_IN_PATH, "You are signed out.")
    response.headers["clear-site-data"] = '"storage"'  # portal.js does so too, for plain HTTP
    set_cookie(request, response, "session", "", seconds=0)
    return response
