"""The images in messages, checked for a judge or a page. No URL is fetched, and no path is read."""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from gradewell._core.errors import RowError
from gradewell._data.tools import AN_IMAGE, IMAGE_PARTS, decoded, is_result

MOST_BYTES = 10 * 1024 * 1024

_ABSOLUTE_URL = re.compile(r"https?://[^\s/?#]+\S*", re.IGNORECASE)
_AT_A_PLAIN_HOST = re.compile(
    r"(https?://(?:[a-z0-9-]{1,63}\.){0,8}[a-z0-9-]{1,63}(?::\d{1,5})?)(?:[/?#]\S*)?",
    re.IGNORECASE | re.ASCII,
)
_DATA_URL = re.compile(r"data:image/[\w.+-]+;base64,", re.IGNORECASE)
_IMAGE_DATA = re.compile(rf"{_DATA_URL.pattern}[\w+/=]+", re.IGNORECASE)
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


class Picture(NamedTuple):
    """An image as a page may show it."""

    url: str = ""  # empty if it cannot be shown
    origin: str = ""  # of one at another host; fit to stand in a content security policy


def picture_of(value: Any) -> Picture | None:
    """None unless the value is a message's image part or a data URL. SVG is never shown."""
    if isinstance(value, dict) and value.get("type") in IMAGE_PARTS:
        url = _url_in(value)
    elif isinstance(value, str) and _DATA_URL.match(value.lstrip()):
        url = value.strip()
    else:
        return None
    if found := _AT_A_PLAIN_HOST.fullmatch(url):
        return Picture(url, found[1].lower())
    if opening := _DATA_URL.match(url):
        with suppress(RowError):
            return Picture(_checked_data(url[opening.end() :], "the image"))
    return Picture()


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
    return checked(images_in(messages))


def images_in(messages: Iterable[dict[str, Any]], *, of_tools: bool = True) -> list[Image]:
    """The images as they are written. A message's content may be a data URL, or JSON in a cell."""
    messages = (each for each in messages if of_tools or each["role"] != "tool")
    opened = [message | {"content": _opened(message.get("content"))} for message in messages]
    return [Image(role, _url_in(part)) for role, part in _image_parts(opened, "", of_tools)]


def checked(images: Sequence[Image]) -> list[Image]:
    """The images as a judge is sent them, or else a RowError."""
    if (size := sum(len(image.url) for image in images)) >= MOST_BYTES:
        raise RowError(
            "input",
            f"a row's images must be under 10 MB, and these are {size / 2**20:.1f} MB. "
            "Make them smaller, or give their URLs.",
        )
    return [
        Image(role, _checked_url(url, f"image {number} ({role})"))
        for number, (role, url) in enumerate(images, 1)
    ]


def without_image_data(value: Any) -> Any:
    return _IMAGE_DATA.sub(AN_IMAGE, value) if isinstance(value, str) else value


def _opened(content: Any) -> Any:
    if isinstance(content, str) and _DATA_URL.match(content.lstrip()):
        return {"type": "image_url", "image_url": content}
    return decoded(content) if isinstance(content, str) and _is_image(content) else content


def _image_parts(
    value: Any, role: str = "", of_tools: bool = True
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with the role of the nearest message round it. A tool's result is the tool's."""
    if isinstance(value, list):
        for item in value:
            yield from _image_parts(item, role, of_tools)
    elif isinstance(value, dict) and value.get("type") in IMAGE_PARTS:
        yield role, value
    elif isinstance(value, dict) and value.get("type") in _UNSEEN_PARTS:
        raise RowError("input", f"no back end can judge {value['type']}. Give text, or {_PART}.")
    elif isinstance(value, dict):
        role = "tool" if is_result(str(value.get("type"))) else str(value.get("role", role)).lower()
        if of_tools or role != "tool":
            held = [value.get(key) for key in ("content", "context", "messages")]
            yield from _image_parts(held, role, of_tools)
    elif isinstance(value, str) and _is_image(value):  # it would be judged as text
        raise RowError("input", f"an image was given as text. Give it as [{_PART}].")


def _is_image(text: str) -> bool:
    """A data URL, or the JSON of a message's parts, as a spreadsheet's cell holds them."""
    if text.lstrip().startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            return any(_url_in(part) for _, part in _image_parts(msgspec.json.decode(text)))
    return bool(_DATA_URL.match(text.lstrip()))


def _url_in(part: dict[str, Any]) -> str:
    url = part.get("image_url") or part.get("source")  # the second is Anthropic's
    if isinstance(url, dict):
        url = (
            f"data:{url.get('media_type')};base64,{url['data']}"
            if "data" in url
            else url.get("url")
        )
    return url.strip() if isinstance(url, str) else ""


def _checked_url(url: str, name: str) -> str:
    if not url:
        raise RowError("input", f"{name} has no URL. Write it as {_PART}.")
    if _ABSOLUTE_URL.fullmatch(url):
        return url
    if not (opening := _DATA_URL.match(url)):
        raise RowError(
            "input",
            f"{name} must be an absolute http(s) URL or data:image/png;base64,... "
            "A path is never read.",
        )
    return _checked_data(url[opening.end() :], name)


def _checked_data(written: str, name: str) -> str:
    encoded = "".join(written.split())
    try:
        content = base64.b64decode(encoded, validate=True)
    except ValueError:
        raise RowError("input", f"{name} is not valid base64. Encode the file again.") from None
    # Its first bytes name its format, since providers refuse "image/jpg" and a wrong name alike.
    for kind, signature in _SIGNATURES.items():
        if content.startswith(signature):
            return f"data:image/{kind};base64,{encoded}"
    raise RowError("input", f"{name} is not a JPEG, PNG or GIF. Convert it to one.")
