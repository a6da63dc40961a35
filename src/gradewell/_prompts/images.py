"""Images as URLs that a chat API takes. Only a prompt's own file may name a file to read."""

import base64
import mimetypes
import re
from pathlib import Path
from typing import Any

from gradewell._core.errors import InputError

_URL = re.compile(r"https?://\S+|data:image/[\w.+-]+;base64,[\w+/=\s-]+", re.I)
_PROMPTFLOW_FORM = re.compile(r"data:(image/[\w.+*-]+);(path|base64|url)\s*:\s*(.+)", re.DOTALL)


def image_url(value: Any) -> str:
    text = _as_one_line(value)
    if form := _PROMPTFLOW_FORM.fullmatch(text):
        media_type, source, content = form.groups()
        text = {"url": content, "base64": f"data:{media_type};base64,{content}"}.get(source, "")
    if not _URL.fullmatch(text):
        raise ValueError(
            "an image must be an http(s) URL or data:image/png;base64,... "
            "A path in the data is never read."
        )
    return text


def with_image_read(value: Any, *, origin: str, folder: Path | None) -> Any:
    """A default or a sample value, with `data:image/png;path: FILE` replaced by the image."""
    form = _PROMPTFLOW_FORM.fullmatch(_as_one_line(value))
    if form is None or form[2] != "path" or folder is None:
        return value
    try:
        content = base64.b64encode((folder / form[3]).read_bytes()).decode()
    except OSError as error:
        raise InputError(f"{origin}: the image {form[3]} is unreadable: {error.strerror}") from None
    return f"data:{mimetypes.guess_type(form[3])[0] or form[1]};base64,{content}"


def _as_one_line(value: Any) -> str:
    """promptflow also writes an image as {"data:image/png;url": "..."}."""
    if isinstance(value, dict) and len(value) == 1:
        [(key, content)] = value.items()
        return f"{key}: {content}"
    return value.strip() if isinstance(value, str) else ""
