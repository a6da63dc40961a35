"""The images in messages, checked for a judge to see. No URL is fetched, and no path is read."""

import base64
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from gradewell.core.errors import RowError
from gradewell.data.conversation import IMAGE_PARTS

MOST_BYTES = 10 * 1024 * 1024

_ABSOLUTE_URL = re.compile(r"https?://[^\s/?#]+\S*", re.IGNORECASE)
_DATA_URL = re.compile(r"data:image/[\w.+-]+;base64,", re.IGNORECASE)
_SIGNATURES = {
    "jpeg": (b"\xff\xd8\xff",),
    "png": (b"\x89PNG\r\n\x1a\n",),
    "gif": (b"GIF87a", b"GIF89a"),
}
_UNSEEN_PARTS = ("image_file", "output_image", "input_audio", "audio_url", "video_url")
_PART = '{"type": "image_url", "image_url": {"url": ...}}'


class Image(NamedTuple):
    role: str  # of its message
    url: str


def has_images(messages: Sequence[dict[str, Any]]) -> bool:
    return any(True for message in messages for _ in _image_parts(message))


def images_of(messages: Sequence[dict[str, Any]]) -> list[Image]:
    """The images of one turn, in order. The messages' roles are in lower case."""
    size = len(msgspec.json.encode(messages))
    if size >= MOST_BYTES:
        raise RowError(
            "input",
            f"a conversation with images must be under 10 MB, and this one is "
            f"{size / 2**20:.1f} MB. Make the images smaller, or give their URLs.",
        )
    roles = Counter(message["role"] for message in messages)
    if roles["user"] > 1 or roles["assistant"] > 1:
        raise RowError(
            "input",
            "a conversation with images can have only a single turn: one user message and one "
            "assistant message. Make each turn a row of its own.",
        )
    if roles["system"] > 1:
        raise RowError(
            "input", "a conversation with images can have only one system message. Join them."
        )
    parts = [(message["role"], part) for message in messages for part in _image_parts(message)]
    return [
        Image(role, _checked_url(part, f"image {number} ({role})"))
        for number, (role, part) in enumerate(parts, 1)
    ]


def _image_parts(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, list):
        for item in value:
            yield from _image_parts(item)
    elif isinstance(value, dict) and value.get("type") in IMAGE_PARTS:
        yield value
    elif isinstance(value, dict) and value.get("type") in _UNSEEN_PARTS:
        raise RowError("input", f"no back end can judge {value['type']}. Give text, or {_PART}.")
    elif isinstance(value, dict):
        yield from _image_parts([value.get("content"), value.get("context")])
    elif isinstance(value, str) and _is_image(value):  # it would be judged as text
        raise RowError("input", f"an image was given as text. Give it as [{_PART}].")


def _is_image(text: str) -> bool:
    """A data URL, or the JSON of a message's parts, as a spreadsheet's cell holds them."""
    if text.lstrip().startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            return any("image_url" in part for part in _image_parts(msgspec.json.decode(text)))
    return bool(_DATA_URL.match(text.lstrip()))


def _checked_url(part: dict[str, Any], name: str) -> str:
    url = part.get("image_url")
    url = url.get("url") if isinstance(url, dict) else url
    if not isinstance(url, str) or not (url := url.strip()):
        raise RowError("input", f"{name} has no URL. Write it as {_PART}.")
    if _ABSOLUTE_URL.fullmatch(url):
        return str(url)
    if not (opening := _DATA_URL.match(url)):
        raise RowError(
            "input",
            f"{name} must be an absolute http(s) URL or data:image/png;base64,... "
            "A path is never read.",
        )
    encoded = "".join(url[opening.end() :].split())
    try:
        content = base64.b64decode(encoded, validate=True)
    except ValueError:
        raise RowError("input", f"{name} is not valid base64. Encode the file again.") from None
    # Its first bytes name its format, since providers refuse "image/jpg" and a wrong name alike.
    for kind, signature in _SIGNATURES.items():
        if content.startswith(signature):
            return f"data:image/{kind};base64,{encoded}"
    raise RowError("input", f"{name} is not a JPEG, PNG or GIF. Convert it to one.")
