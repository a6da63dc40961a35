"""An error leaves in OpenAI's envelope, which the clients of both APIs read, or as a page."""

import logging
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from gradewell._core.errors import GradewellError, NotFoundError
from gradewell._core.values import whole_text
from gradewell._server.context import Context
from gradewell._store.database import StoreError

_TYPES = {401: "authentication_error", 403: "permission_error"}
_MOST_MESSAGE_CHARACTERS = 4000

_log = logging.getLogger("gradewell.server")


def json_response(
    content: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Return this from a route, and FastAPI's slow encoder is skipped."""
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def error_response(
    status: int, message: str, *, param: str | None = None, code: str | None = None
) -> Response:
    kind = "server_error" if status >= 500 else _TYPES.get(status, "invalid_request_error")
    if len(message) > _MOST_MESSAGE_CHARACTERS:  # it may quote the caller
        half = _MOST_MESSAGE_CHARACTERS // 2
        message = f"{message[:half]} ... {message[-half:]}"
    error = {"message": whole_text(message), "type": kind, "param": param, "code": code}
    return json_response({"error": error}, status)


def without_paths(message: str, server: Context) -> str:
    """The operator's files are named from their own folder on."""
    folder = server.policy.settings.folder
    message = message.replace(server.store.label, "the server's store")
    for each in {folder, folder.resolve()} - {folder.parent}:  # the root is its own parent
        message = message.replace(f"{each}{os.sep}", "").replace(str(each), ".")
    return message


def is_for_a_program(path: str) -> bool:
    """Whether the path is an API's, and not a page's."""
    return path.startswith(("/api/", "/v1/", "/openai/", "/openapi.json"))


def wants_a_page(request: HTTPConnection) -> bool:
    is_browser = "text/html" in request.headers.get("accept", "")
    return is_browser and not is_for_a_program(request["path"])


def handle_errors(app: FastAPI, error_page: Callable[[Request, int, str], Response]) -> None:
    async def respond(request: Request, error: Exception) -> Response:
        problem = problem_of(error, request.app.state.context)
        if wants_a_page(request):
            return error_page(request, problem.status, problem.message)
        return error_response(**problem._asdict())

    for kind in (GradewellError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, respond)


class Problem(NamedTuple):
    status: int
    message: str
    param: str | None = None
    code: str | None = None


def problem_of(error: Exception, server: Context) -> Problem:
    """As much of an error as a caller may know."""
    match error:
        case NotFoundError():
            return Problem(404, error.for_callers, code="not_found")
        case StoreError():
            _log.error("%s", error)  # where the store is, is no business of the caller's
            return Problem(503, "The server's store failed. Its log says why.")
        case GradewellError():
            return Problem(400, without_paths(str(error), server))
        case RequestValidationError():
            first = error.errors()[0]
            param = ".".join(map(str, first["loc"][1:])) or None
            if first["type"] == "missing":
                return Problem(400, f"The request lacks {param or 'a body'}.", param=param)
            return Problem(400, f"{param or 'The body'}: {first['msg']}.", param=param)
        case HTTPException():
            return Problem(error.status_code, str(error.detail))
    return Problem(500, "The server failed. Its log says why.")
