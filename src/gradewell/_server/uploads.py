"""Request bodies, whose size `access` limits. Uploads are too large for memory."""

import re
import tempfile
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from gradewell._core.errors import InputError
from gradewell._core.values import as_text, to_json_value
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


async def _saved_body(request: Request) -> AsyncIterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gradewell-") as folder:
        path = Path(folder, "upload")
        with path.open("wb") as file:
            async for chunk in request.stream():
                await run_in_threadpool(file.write, chunk)
        yield path


Upload = Annotated[Path, Depends(_saved_body)]


@contextmanager
def saved_copy(chunks: Iterable[bytes], name: str) -> Iterator[Path]:
    """A caller's file in a temporary folder, for the readers."""
    ending = FILE_ENDING.search(name)  # which settles the format where the content does not
    with tempfile.TemporaryDirectory(prefix="gradewell-") as folder:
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
