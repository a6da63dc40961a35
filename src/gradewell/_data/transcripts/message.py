"""The one type that every format's messages are read into, and its parts."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from gradewell._core.values import Fields, as_text, one_line
from gradewell._data.tools import AN_IMAGE, ToolCall, ToolResult, content_text, result_of

ROLES = ("system", "developer", "user", "assistant", "tool")
_OTHER_NAMES = {
    "human": "user",
    **dict.fromkeys(("ai", "model", "gpt", "bot", "chatbot"), "assistant"),
    **dict.fromkeys(("function", "observation", "ipython"), "tool"),
}
_URL_SAFE = str.maketrans("-_", "+/")


class ImagePart(Struct):
    url: str  # empty if the part has none


class Returned(Struct):
    """What a tool returned, not yet matched with its call."""

    content: Any
    call_id: Any = None
    tool: Any = None
    is_error: bool = False

    @property
    def result(self) -> ToolResult:
        return result_of(self.content, is_error=self.is_error)


class Omitted(Struct):
    """A known part that was neither said to the user nor done, such as thinking."""

    written: Any


class Unknown(Struct):
    """What we cannot read. A page shows it, and an evaluator refuses the row."""

    written: Any
    problem: str  # which follows "message 3"


Part = str | ImagePart | ToolCall | Returned | Omitted | Unknown
ReadParts = Callable[[Any], list[Part]]  # a message's content, whichever formats' parts it holds


class Message(Struct):
    role: str  # one of ROLES, unless it is unknown
    parts: list[Part]
    is_doubtful: bool = False  # an application's own JSON could look like it
    is_standing: bool = False  # instructions that the format repeats with every request
    refuses_answer: bool = False  # the words of the message before it never reached the user
    written: Any = None  # the list's item that it was read from, which may give several messages
    at: int = 0  # that item's place

    @property
    def text(self) -> str:
        return words_of(self.parts)

    def noted(self, key: str) -> Any:
        """A value beside the content, such as `context`."""
        return self.written.get(key) if isinstance(self.written, dict) else None


def role_of(name: Any) -> str:
    role = as_text(name).strip().lower()
    return _OTHER_NAMES.get(role, role)


def words_of(parts: list[Part]) -> str:
    """The parts as text, without calls, results and thinking."""
    return content_text(list(map(_words, parts)))


def _words(part: Part) -> str:
    if isinstance(part, Unknown):
        return content_text(part.written)
    if isinstance(part, ImagePart):
        return AN_IMAGE
    return part if isinstance(part, str) else ""


def unknown_part(part: Any) -> Unknown:
    return Unknown(part, f"has a part that cannot be read ({described(part)})")


def described(value: Any) -> str:
    """Enough of a message or a part to find it by: its type, or else its keys."""
    if not isinstance(value, dict):
        return one_line(as_text([value])[1:-1], 60)
    for key in ("type", "part_kind", "kind"):
        if isinstance(value.get(key), str):
            return f'{key} "{one_line(value[key], 60)}"'
    return f"keys: {one_line(', '.join(filled(value)), 100) or 'none'}"


def media(part: Fields, media_type: Any, *, data: Any = None, url: Any = None) -> Part:
    """An image, from base64 or a URL. No judge is sent sound, video or files."""
    if not isinstance(media_type, str) or not media_type.startswith("image"):
        kind = one_line(as_text(media_type), 60) if media_type else described(part)
        return Unknown(part, f"has a part that is neither text nor an image ({kind})")
    if isinstance(data, str):
        named = media_type if "/" in media_type else "image/png"  # its bytes are checked later
        return ImagePart(f"data:{named};base64,{data.translate(_URL_SAFE)}")
    return ImagePart(url.strip() if isinstance(url, str) else "")


def filled(value: Any) -> Fields:
    """An object without its nulls, which SDKs write for every field that is not set."""
    return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
