"""Signing in with a key, and out again."""

from fastapi import APIRouter, Request, Response

from gradewell._server.access import SIGN_IN_PATH, is_api_key, sign_in_token
from gradewell._server.context import Server
from gradewell._server.portal.forms import Posted
from gradewell._server.portal.pages import go, on_this_server, render, set_cookie
from gradewell._store.keys import SIGN_IN_SECONDS, UNNAMED

router = APIRouter()


@router.get(SIGN_IN_PATH)
def ask_for_a_key(request: Request, server: Server, then: str = "/") -> Response:
    if not server.api_key and not server.store.keys.exist():
        return go(request, on_this_server(then))
    return render(request, "sign_in.html", then=then, problem=None)


@router.post(SIGN_IN_PATH)
def sign_in(request: Request, server: Server, form: Posted) -> Response:
    then, key, keys = form.text("then"), form.text("key").strip(), server.store.keys
    caller = UNNAMED if is_api_key(key, server) else keys.holder(key)
    if caller is None:
        problem = "That is not a key of this server, or it has been revoked."
        return render(request, "sign_in.html", status=401, then=then, problem=problem)
    if caller.role == "sender":
        problem = "That key may only post traces. Sign in with a viewer's or an editor's."
        return render(request, "sign_in.html", status=403, then=then, problem=problem)
    if earlier := sign_in_token(request):
        keys.sign_out(earlier, server.api_key)
    response = go(request, on_this_server(then))
    set_cookie(request, response, "session", keys.sign_in(key, server.api_key), SIGN_IN_SECONDS)
    return response


@router.post("/sign-out")
def sign_out(request: Request, server: Server) -> Response:
    server.store.keys.sign_out(sign_in_token(request), server.api_key)
    response = go(request, SIGN_IN_PATH, "You are signed out.")
    set_cookie(request, response, "session", "", seconds=0)
    return response
