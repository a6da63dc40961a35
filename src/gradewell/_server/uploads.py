"""Request bodies, whose size `access` limits. Uploads are too large for memory."""

import os
import re
import shutil
import socket
import tempfile
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from gradewell._core.errors import InputError
from gradewell._core.values import as_text, digest, to_json_value
from gradewell._data.readers.limits import MAX_NESTING, too_deep

FILE_ENDING = re.compile(r"\.[a-z]{1,7}(\.gz)?\Z", re.ASCII | re.IGNORECASE)
_MOST_DEFINITION_CHARACTERS = 4_000_000


def plain_definition(body: dict[str, Any]) -> dict[str, Any]:
    """A body as JSON that can be stored: no NaN, half a surrogate pair or very deep nesting."""
    if too_deep(body):
        raise InputError(f"The body is nested deeper than the limit of {MAX_NESTING} levels.")
    plain: dict[str, Any] = to_json_value(body)
    if len(as_text(plain)) > _MOST_DEFINITION_CHARACTERS:
        most = f"{_MOST_DEFINITION_CHARACTERS:,} characters"
        raise InputError(f"Apart from its rows, the body may have {most} at most.")
    return plain


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """A temporary folder that names its server, so that the next one can remove it after a kill."""
    return tempfile.TemporaryDirectory(prefix=f"{_scratch_prefix()}{os.getpid()}-")


def remove_abandoned_folders() -> None:
    import psutil

    for folder in Path(tempfile.gettempdir()).glob(f"{_scratch_prefix()}*-*"):
        pid = folder.name.removeprefix(_scratch_prefix()).partition("-")[0]
        # In a container, each start may have the same number.
        if pid.isdecimal() and (int(pid) == os.getpid() or not psutil.pid_exists(int(pid))):
            shutil.rmtree(folder, ignore_errors=True)


def _scratch_prefix() -> str:
    """Machines and containers may share a folder, but not their processes' numbers."""
    return f"gradewell-server-{digest(socket.gethostname())[:8]}-"


async def _saved_body(request: Request) -> AsyncIterator[Path]:
    """The body arrives in a file without a name, of which nothing stays if we are killed."""
    with tempfile.TemporaryFile() as body:
        async for chunk in request.stream():
            await run_in_threadpool(body.write, chunk)
        body.seek(0)
        with scratch_folder() as folder:
            path = Path(folder, "upload")
            with path.open("wb") as file:
                await run_in_threadpool(shutil.copyfileobj, body, file)
            await run_in_threadpool(body.close)
            yield path


Upload = Annotated[Path, Depends(_saved_body)]


@contextmanager
def saved_copy(chunks: Iterable[bytes], name: str) -> Iterator[Path]:
    """A caller's file in a temporary folder, for the readers."""
    ending = FILE_ENDING.search(name)  # which settles the format where the content does not
    with scratch_folder() as folder:
        path = Path(folder, f"upload{ending[0] if ending else ''}")
        with path.open("wb") as copy:
            copy.writelines(chunks)
        with called(path, name):
            yield path


@contextmanager
def called(upload: Path, name: str) -> Iterator[None]:
    """Errors speak of the upload by the caller's name for it, not by our temporary path."""
    try:
        yield
    except InputError as error:
        if str(upload) not in str(error):
            raise
        raise InputError(str(error).replace(str(upload), name)) from None
