"""Answering a browser: with a page, or by sending it on to one."""

import html
import secrets
from collections.abc import Iterable, Mapping
from functools import cache, partial
from urllib.parse import quote, unquote, urlencode

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from gradewell import __version__
from gradewell._core.values import whole_text
from gradewell._reports.listing import kept_verdict, may_be_mended, progress_of
from gradewell._reports.render.html import environment
from gradewell._server.access import cookie_name
from gradewell._server.context import caller_of
from gradewell._server.portal.assets import asset_url
from gradewell._server.portal.wording import plain
from gradewell._server.submission import can_be_rebuilt

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; img-src 'self' data:"
)
_MOST_NOTICE_CHARACTERS = 300

KEPT = "kept"  # the parameter that names a page which `posts` has kept


def link(*segments: object, **query: object) -> str:
    """A path on this server. Each segment is quoted whole, and empty parameters are left out."""
    path = "/" + "/".join(quote(whole_text(str(each)), safe="@") for each in segments)
    return path + _query_string(query)


def _query_string(query: Mapping[str, object]) -> str:
    given = {key: value for key, value in query.items() if value not in (None, "", [])}
    return f"?{urlencode(given, doseq=True, errors='replace')}" if given else ""


def here(request: Request, **changes: object) -> str:
    """This page's address with some parameters changed. None takes one out."""
    present = {
        key: request.query_params.getlist(key) for key in request.query_params if key != KEPT
    }
    kept = {key: [value for value in values if value] for key, values in present.items()}
    return quote(request.scope["path"], safe="/@") + _query_string(kept | changes)


@cache
def _templates() -> jinja2.Environment:
    """The reports' filters and charts, with the portal's pages."""
    reports = environment()
    assert reports.loader
    own = jinja2.PackageLoader("gradewell._server.portal")
    templates = reports.overlay(loader=jinja2.ChoiceLoader([own, reports.loader]))
    templates.globals = {
        **reports.globals,
        "link": link,
        "asset": asset_url,
        "version": __version__,
        "new_token": partial(secrets.token_hex, 12),
    }
    templates.globals |= {"can_be_rebuilt": can_be_rebuilt, "may_be_mended": may_be_mended}
    templates.globals["progress_of"] = progress_of
    return templates


def render(
    request: Request,
    template: str,
    /,
    *,
    status: int = 200,
    image_origins: Iterable[str] = (),
    **context: object,
) -> Response:
    """`image_origins` are the other hosts whose images the user has asked to see."""
    token = request.cookies.get(cookie_name(request, "csrf")) or secrets.token_urlsafe(24)
    caller = caller_of(request)
    page = _templates().get_template(template)
    text = page.render(
        csrf_token=token,
        here=partial(here, request),
        query=request.query_params,
        plain=partial(plain, server=request.app.state.context),
        kept_verdict=partial(kept_verdict, request.app.state.context.store),
        signed_in=caller,
        may_edit=caller is None or caller.role == "editor",
        **context,
    )
    headers = {
        "content-security-policy": " ".join([_POLICY, *image_origins]),
        "referrer-policy": "same-origin",
        "cache-control": "no-store",  # or Back would show a labelled row as unlabelled
    }
    response = HTMLResponse(whole_text(text), status, headers)
    set_cookie(request, response, "csrf", token)
    return with_notice(request, response)


def with_notice(request: Request, page: Response) -> Response:
    """Adds what was left for the next page, which may be one that was rendered earlier."""
    notices = []
    for purpose in ("notice", "repeat"):
        if notice := unquote(request.cookies.get(cookie_name(request, purpose), "")):
            notices.append(html.escape(notice))
            set_cookie(request, page, purpose, "", seconds=0)
    if notices:
        shown = f'<p class="notice done" role="status">{" ".join(notices)}</p>'
        page.body = bytes(page.body).replace(b"<!--notice-->", shown.encode(), 1)
        page.headers["content-length"] = str(len(page.body))
    return page


def leave_notice(request: Request, redirect: Response, purpose: str, notice: str) -> None:
    """For the next page to show, once."""
    text = quote(whole_text(notice[:_MOST_NOTICE_CHARACTERS]), safe="")
    set_cookie(request, redirect, purpose, text, seconds=60)


def error_page(request: Request, status: int, message: str) -> Response:
    title = "That did not work"
    if status == 404:
        title, message = "Not found", message.replace("Not Found", "No page has this address.")
    return render(request, "error.html", status=status, title=title, message=message)


def go(request: Request, address: str, notice: str = "") -> Response:
    """The answer to a form that did its work. The next page shows the notice, once."""
    response = RedirectResponse(address, 303)
    if notice:
        leave_notice(request, response, "notice", notice)
    return response


def on_this_server(address: str, otherwise: str = "/") -> str:
    """An address to return to comes from the request, so it may name another site."""
    is_path = address.startswith("/") and address[1:2] not in ("/", "\\")
    return address if is_path and address.isprintable() else otherwise


def set_cookie(
    request: Request, response: Response, purpose: str, value: str, seconds: int | None = None
) -> None:
    origin = request.headers.get("origin", "")  # which tells of a TLS proxy in front
    is_secure = request.scope["scheme"] == "https" or origin.startswith("https:")
    name = cookie_name(request, purpose)
    response.set_cookie(name, value, seconds, httponly=True, samesite="lax", secure=is_secure)
