"""Every error leaves in OpenAI's envelope, which the clients of both APIs read."""

import logging
import os
from collections.abc import Mapping
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from gradewell.core.errors import GradewellError, NotFoundError
from gradewell.core.values import whole_text
from gradewell.server.context import Context
from gradewell.store.database import StoreError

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
    folder = server.offer.settings.folder
    message = message.replace(server.store.label, "the server's store")
    for each in {folder, folder.resolve()} - {folder.parent}:  # the root is its own parent
        message = message.replace(f"{each}{os.sep}", "").replace(str(each), ".")
    return message


def handle_errors(app: FastAPI) -> None:
    for kind in (GradewellError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _respond)


async def _respond(request: Request, error: Exception) -> Response:
    match error:
        case NotFoundError():
            return error_response(404, error.for_callers, code="not_found")
        case StoreError():
            _log.error("%s", error)  # where the store is, is no business of the caller's
            return error_response(503, "The server's store failed. Its log says why.")
        case GradewellError():
            return error_response(400, without_paths(str(error), request.app.state.context))
        case RequestValidationError():
            first = error.errors()[0]
            param = ".".join(map(str, first["loc"][1:])) or None
            return error_response(400, f"{param or 'The body'}: {first['msg']}.", param=param)
        case HTTPException():
            return error_response(error.status_code, str(error.detail))
    return error_response(500, "The server failed. Its log says why.")
