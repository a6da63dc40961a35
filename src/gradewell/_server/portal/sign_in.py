"""Signing in with the server's API key."""

from fastapi import APIRouter, Request, Response

from gradewell._server.access import SESSION_SECONDS, SIGN_IN_PATH, is_same_secret, new_session
from gradewell._server.context import Server
from gradewell._server.portal.forms import Posted
from gradewell._server.portal.pages import go, on_this_server, render, set_cookie

router = APIRouter()


@router.get(SIGN_IN_PATH)
def ask_for_the_key(request: Request, server: Server, then: str = "/") -> Response:
    if not server.api_key:
        return go(request, on_this_server(then))
    return render(request, "sign_in.html", then=then, problem=None)


@router.post(SIGN_IN_PATH)
def sign_in(request: Request, server: Server, form: Posted) -> Response:
    then = form.text("then")
    if not server.api_key or not is_same_secret(form.text("key").strip(), server.api_key):
        problem = "That is not this server's key."
        return render(request, "sign_in.html", status=401, then=then, problem=problem)
    response = go(request, on_this_server(then))
    set_cookie(request, response, "session", new_session(server.api_key), SESSION_SECONDS)
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = go(request, SIGN_IN_PATH, "You are signed out.")
    set_cookie(request, response, "session", "", seconds=0)
    return response
