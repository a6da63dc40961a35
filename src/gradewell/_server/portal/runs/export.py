"""A run as a download, sent while it is being written."""

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TextIO

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from gradewell._api.gating import stored_gating
from gradewell._core.errors import NotFoundError
from gradewell._reports.browsing.part import RunPart
from gradewell._reports.render.exports import shows_gates, write_export
from gradewell._reports.run import StoredRun
from gradewell._server.context import Server, run_url

router = APIRouter()

_TYPES = {
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "csv": "text/csv",
    "html": "text/html",
    "md": "text/markdown",
    "xml": "application/xml",
}
_CHUNK_BYTES = 2**18


@router.get("/runs/{run}/export/{kind}")
def download(request: Request, server: Server, run: str, kind: str) -> Response:
    found = server.store.runs.find(run)
    if kind not in _TYPES:
        raise NotFoundError(f"A run cannot be exported so. Choose from: {', '.join(_TYPES)}.", "")
    scored = StoredRun(server.store, found, run_url(request, found.id))
    words = re.findall("[A-Za-z0-9]+", (found.name or "run")[:60])
    name = Path(f"{'-'.join([*words, found.id])}.{kind}")
    gating = stored_gating(scored, may_read_files=False) if shows_gates(name) else None
    where = request.query_params.getlist("where")
    part = RunPart(scored, where) if where else scored
    return StreamingResponse(
        _piped(lambda file: write_export(part, name.suffix, file, gating)),
        media_type=_TYPES[kind],
        headers={"content-disposition": f'attachment; filename="{name}"'},
    )


def _piped(write: Callable[[TextIO], None]) -> Iterator[bytes]:
    """A reader that leaves breaks the pipe, and so ends the writer."""
    source, sink = os.pipe()

    def fill() -> None:
        with os.fdopen(sink, "w", encoding="utf-8", errors="replace", newline="") as file:
            write(file)

    writers = ThreadPoolExecutor(1)
    with os.fdopen(source, "rb") as file:
        writing = writers.submit(fill)
        writers.shutdown(wait=False)
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
    writing.result()  # its error cuts the download off, so that half a file is not taken for whole
