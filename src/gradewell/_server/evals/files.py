"""The routes of files."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Response, UploadFile
from fastapi.responses import StreamingResponse

from gradewell._core.values import Fields
from gradewell._server.context import Server
from gradewell._server.errors import json_response
from gradewell._server.evals.wire import Order, cursor_for, listing
from gradewell._store.evals import File

router = APIRouter()


@router.post("/files")
def upload_file(
    server: Server,
    file: UploadFile,
    purpose: Annotated[str, Form(max_length=64)],
    seconds: Annotated[int | None, Form(alias="expires_after[seconds]", ge=1, le=10**9)] = None,
) -> Response:
    """Rows for runs to come: JSON lines, CSV, or anything else that gradewell reads."""
    stored = server.store.files.add(file.file, file.filename or "upload", purpose, seconds)
    return json_response(_described(stored))


@router.get("/files")
def list_files(
    server: Server,
    after: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 10_000,
    order: Order = "desc",
    purpose: str | None = None,
) -> Response:
    cursor = cursor_for(after, limit, order)
    found = server.store.files.page(cursor, purpose)
    return listing(found, cursor, lambda page: map(_described, page))


@router.get("/files/{file_id}")
def read_file(server: Server, file_id: str) -> Response:
    return json_response(_described(server.store.files.find(file_id)))


@router.get("/files/{file_id}/content")
def download_file(server: Server, file_id: str) -> Response:
    file = server.store.files.find(file_id)
    return StreamingResponse(
        server.store.files.chunks(file),
        headers={"content-length": str(file.size)},
        media_type="application/octet-stream",
    )


@router.delete("/files/{file_id}")
def delete_file(server: Server, file_id: str) -> Response:
    """Runs keep the rows that they took from it."""
    server.store.files.delete(server.store.files.find(file_id))
    return json_response({"id": file_id, "object": "file", "deleted": True})


def _described(file: File) -> Fields:
    return {
        "id": file.id,
        "object": "file",
        "bytes": file.size,
        "created_at": int(file.created_at),
        "expires_at": file.expires_at and int(file.expires_at),
        "filename": file.filename,
        "purpose": file.purpose,
        "status": "processed",
    }
