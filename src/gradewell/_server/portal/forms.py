"""Reading a posted form, and the file that it uploads."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException

from gradewell._core.errors import InputError
from gradewell._core.values import whole_text
from gradewell._server.access import cookie_name, is_same_secret
from gradewell._server.uploads import FILE_ENDING, saved_copy

_MOST_FIELDS = 5000
_MOST_FIELD_BYTES = 8 * 2**20

_NAME_A_SHEET = re.compile(r'Name one, as in ".*", or save it')  # which a form cannot


class Form:
    def __init__(self, data: FormData) -> None:
        self.data = data

    def text(self, name: str) -> str:
        """Empty if it was not sent."""
        return next(reversed(self.texts(name)), "")

    def texts(self, name: str) -> list[str]:
        """As typed: a browser sends each line's end as CRLF."""
        values = (each for each in self.data.getlist(name) if isinstance(each, str))
        return [whole_text(value).replace("\r\n", "\n") for value in values]

    def content(self) -> list[tuple[str, object]]:
        """All that was sent, with a file's name and hash in place of the file."""
        items = self.data.multi_items()
        return [(name, each if isinstance(each, str) else _summary(each)) for name, each in items]


def _summary(upload: UploadFile) -> tuple[str | None, str]:
    upload.file.seek(0)
    return upload.filename, hashlib.file_digest(upload.file, "sha256").hexdigest()  # type: ignore[call-overload]


async def read_form(request: Request) -> Form:
    limits = {"max_files": 1, "max_fields": _MOST_FIELDS, "max_part_size": _MOST_FIELD_BYTES}
    return Form(await request.form(**limits))


Posted = Annotated[Form, Depends(read_form)]


async def refuse_forgeries(request: Request) -> None:
    """Only a page of ours knows the token in the cookie. `access` checks the origin besides."""
    if request.method in ("GET", "HEAD"):
        return
    token = request.cookies.get(cookie_name(request, "csrf"))
    if not token or not is_same_secret((await read_form(request)).text("csrf_token"), token):
        raise HTTPException(403, "That form has expired. Go back, reload the page and try again.")


def file_name(form: Form, field: str = "file") -> str:
    """What the user calls the file. Empty if none was chosen."""
    file = form.data.get(field)
    name = file.filename or "" if isinstance(file, UploadFile) else ""
    return whole_text(re.split(r"[/\\]", name)[-1][-200:]).replace("\0", "")


def suggested_name(file: str) -> str:
    """A name that the library accepts."""
    words = re.sub(r"[^\w.-]+", "-", FILE_ENDING.sub("", file))
    return words.strip(".-")[:100] or "data"


@contextmanager
def uploaded(form: Form, field: str = "file") -> Iterator[Path]:
    """The file, for as long as the block lasts. Its form must post to .../uploads."""
    file, name = form.data.get(field), file_name(form, field)
    if not name or not isinstance(file, UploadFile):
        raise InputError("Choose a file to upload.")
    file.file.seek(0)
    try:
        with saved_copy(iter(lambda: file.file.read(2**20), b""), name) as path:
            yield path
    except InputError as error:
        if not _NAME_A_SHEET.search(str(error)):
            raise
        raise InputError(_NAME_A_SHEET.sub("Save the one you want", str(error))) from None
