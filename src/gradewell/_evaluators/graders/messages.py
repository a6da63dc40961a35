"""A model grader's messages. Roles come from the definition, and data fills only their content."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from gradewell._core.chat import ChatMessage
from gradewell._core.errors import InputError, RowError
from gradewell._core.values import Fields
from gradewell._evaluators.graders.rule import blaming, choice, read_fields
from gradewell._prompts.item_template import ItemTemplate

# Many compatible servers lack "developer", and those that have it take "system" for the same.
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_PART_TYPES = ("input_text", "output_text", "text", "input_image")


class _Message(Struct):
    role: str
    content: Any
    type: Literal["message"] = "message"


class _Text(Struct):
    type: str
    text: str


class _Image(Struct):
    type: str
    image_url: str
    detail: Literal["auto", "low", "high"] | None = None


class _Part:
    def __init__(self, given: object) -> None:
        self._image = None
        if isinstance(given, str):
            text = given
        elif not isinstance(given, Mapping):
            raise InputError(f"must be text, a part or a list of parts, not {given!r}.")
        elif choice("type", given.get("type"), _PART_TYPES) == "input_image":
            self._image = read_fields(given, _Image, "the part")
            text = self._image.image_url
        else:
            text = read_fields(given, _Text, "the part").text
        self.template = ItemTemplate(text)

    def render(self, row: Fields) -> dict[str, Any]:
        text = self.template.render(row)
        if self._image is None:
            return {"type": "text", "text": text}
        # A local server might open any other address as a file.
        if not text[:11].lower().startswith(("https://", "http://", "data:image/")):
            raise RowError("input", "image_url must start with https://, http:// or data:image/")
        detail = {"detail": self._image.detail} if self._image.detail else {}
        return {"type": "image_url", "image_url": {"url": text, **detail}}


class Messages:
    def __init__(self, given: list[dict[str, Any]]) -> None:
        if not given:
            raise InputError("input must hold at least one message.")
        self._messages = [_parsed(each, f"input[{index}]") for index, each in enumerate(given)]
        self.paths = tuple(
            path for _, parts in self._messages for part in parts for path in part.template.paths
        )

    def render(self, row: Fields) -> list[ChatMessage]:
        messages = []
        for role, parts in self._messages:
            content = [part.render(row) for part in parts]
            is_plain = len(content) == 1 and "text" in content[0]
            messages.append({"role": role, "content": content[0]["text"] if is_plain else content})
        return messages


def _parsed(given: Mapping[str, Any], where: str) -> tuple[str, list[_Part]]:
    message = read_fields(given, _Message, where)
    role = _ROLES[choice(f"{where}.role", message.role, _ROLES)]
    with blaming(f"{where}.content"):
        parts = message.content if isinstance(message.content, list) else [message.content]
        if not parts:
            raise InputError("the list is empty. Give it text or a part.")
        return role, [_Part(part) for part in parts]


def with_instruction(messages: list[ChatMessage], instruction: str) -> list[ChatMessage]:
    """Some servers need the user to speak last, and some allow a system message only first."""
    first = messages[0]
    if messages[-1]["role"] != "user":
        return [*messages, {"role": "user", "content": instruction}]
    if first["role"] != "system":
        return [{"role": "system", "content": instruction}, *messages]
    own = first["content"]
    part = {"type": "text", "text": instruction}
    content = f"{own}\n\n{instruction}" if isinstance(own, str) else [*own, part]
    return [{"role": "system", "content": content}, *messages[1:]]
