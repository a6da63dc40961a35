"""The images in messages, checked for a judge or a page. No URL is fetched, and no path is read."""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from gradewell._core.errors import RowError
from gradewell._data.tools import AN_IMAGE, decoded
from gradewell._data.transcripts import openai_chat
from gradewell._data.transcripts.formats import held_in, read_item, read_part
from gradewell._data.transcripts.message import ImagePart, Message, Returned, Unknown, role_of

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
    if isinstance(value, dict) and isinstance(part := read_part(value), ImagePart):
        value = part
    if isinstance(value, ImagePart):
        url = value.url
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
    messages = (each for each in messages if not _is_plain_text(each))  # most are, and it is quick
    opened = [message | {"content": _opened(message.get("content"))} for message in messages]
    return list(_image_parts(opened, "", of_tools))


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


def _is_plain_text(message: dict[str, Any]) -> bool:
    content = message.get("content") or ""
    is_text = message.keys() <= {"role", "content"} and isinstance(content, str)
    return is_text and not _is_image(content)


def _opened(content: Any) -> Any:
    if isinstance(content, str) and _DATA_URL.match(content.lstrip()):
        return {"type": "image_url", "image_url": content}
    return decoded(content) if isinstance(content, str) and _is_image(content) else content


def _image_parts(value: Any, role: str = "", of_tools: bool = True) -> Iterator[Image]:
    """Each with the role of the nearest message round it. A tool's result is the tool's."""
    match _read(value) if isinstance(value, dict) else value:
        case list(items):
            for item in items:
                yield from _image_parts(item, role, of_tools)
        case ImagePart(url) if of_tools or role != "tool":
            yield Image(role, url)
        case Returned(content) if of_tools:
            yield from _image_parts(content, "tool", of_tools)
        case Message(role=speaker, parts=parts):
            yield from _image_parts(parts, speaker, of_tools)
        case Unknown(problem=problem) if isinstance(value, dict):
            raise RowError("input", f"the row {problem}, which no back end can judge")
        case dict(fields):
            role = role_of(fields.get("role", role))
            if of_tools or role != "tool":
                held = [fields.get("content"), fields.get("context")]
                yield from _image_parts(held, role, of_tools)
        case str(text) if _is_image(text):  # it would be judged as text
            raise RowError("input", f"an image was given as text. Give it as [{_PART}].")


def _read(value: dict[str, Any]) -> Any:
    """A part, or messages. A chat message stays, as its content may be any value of a row."""
    if (held := held_in(value)).items != [value]:
        return [*held.items, value.get("context")]
    if openai_chat.is_message(value) and "content" in value:
        return value
    part = read_part(value)
    return part if part is not None else read_item(value) or value


def _is_image(text: str) -> bool:
    """A data URL, or the JSON of a message's parts, as a spreadsheet's cell holds them."""
    if text.lstrip().startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            return any(image.url for image in _image_parts(msgspec.json.decode(text)))
    return bool(_DATA_URL.match(text.lstrip()))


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
