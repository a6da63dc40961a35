"""A form's file, for the readers. The form posts to a path that ends in /uploads."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from starlette.datastructures import UploadFile

from gradewell._core.errors import InputError
from gradewell._core.values import whole_text
from gradewell._server.portal.forms import Form
from gradewell._server.uploads import called

_ENDING = re.compile(r"\.[a-z]{1,6}\Z", re.ASCII | re.IGNORECASE)
_NAME_A_SHEET = re.compile(r'Name one, as in ".*", or save it')  # which a form cannot


def file_name(form: Form, field: str = "file") -> str:
    """What the user calls the file. Empty if none was chosen."""
    file = form.data.get(field)
    name = file.filename or "" if isinstance(file, UploadFile) else ""
    return whole_text(re.split(r"[/\\]", name)[-1][-200:]).replace("\0", "")


def suggested_name(file: str) -> str:
    """A name that the library accepts."""
    words = re.sub(r"[^\w.-]+", "-", _ENDING.sub("", file))
    return words.strip(".-")[:100] or "data"


@contextmanager
def uploaded(form: Form, field: str = "file") -> Iterator[Path]:
    """The file, for as long as the block lasts. Errors in it use the user's name for the file."""
    file, name = form.data.get(field), file_name(form, field)
    if not name or not isinstance(file, UploadFile):
        raise InputError("Choose a file to upload.")
    ending = _ENDING.search(name)  # which settles the format where the content does not
    with tempfile.TemporaryDirectory(prefix="gradewell-") as folder:
        path = Path(folder, f"upload{ending[0] if ending else ''}")
        with path.open("wb") as copy:
            file.file.seek(0)
            shutil.copyfileobj(file.file, copy)
        try:
            with called(path, name):
                yield path
        except InputError as error:
            if not _NAME_A_SHEET.search(str(error)):
                raise
            raise InputError(_NAME_A_SHEET.sub("Save the one you want", str(error))) from None
