"""Request bodies that are too large for memory. `access` limits their size."""

import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from gradewell.core.errors import InputError


async def _saved_body(request: Request) -> AsyncIterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gradewell-") as folder:
        path = Path(folder, "upload")
        with path.open("wb") as file:
            async for chunk in request.stream():
                await run_in_threadpool(file.write, chunk)
        yield path


Upload = Annotated[Path, Depends(_saved_body)]


@contextmanager
def called(upload: Path, name: str) -> Iterator[None]:
    """Errors speak of the upload by the caller's name for it, not by our temporary path."""
    try:
        yield
    except InputError as error:
        if str(upload) not in str(error):
            raise
        raise InputError(str(error).replace(str(upload), name)) from None
