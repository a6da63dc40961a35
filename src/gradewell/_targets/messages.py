"""A model target's whole chat, in the form of OpenAI's chat API or of its Responses API."""

from collections.abc import Callable
from typing import Any

from gradewell._core.chat import ChatMessage
from gradewell._core.errors import InputError, RowError
from gradewell._core.values import Fields, to_json_value
from gradewell._targets.templates import RowTemplate

# Many compatible servers lack "developer", and those that have it take "system" for the same.
_ROLES = {"developer": "system"} | {role: role for role in ("system", "user", "assistant", "tool")}
_PASSED_ON = ("name", "tool_calls", "tool_call_id")


class RowMessages:
    """From messages whose texts are templates, or from the path of a row's own list."""

    def __init__(self, given: object) -> None:
        self._given = to_json_value(given)
        self._templates: dict[str, RowTemplate] = {}
        if isinstance(given, str):
            self._parse(given, "{{" + given + "}}" if "{{" not in given else given)
        else:
            _chat(self._given, lambda text: self._parse(text, text))
        self.paths = [path for each in self._templates.values() for path in each.paths]

    def _parse(self, key: str, text: str) -> str:
        self._templates[key] = RowTemplate(text, "messages")
        return text

    def render(self, item: Fields) -> list[ChatMessage]:
        if isinstance(self._given, str):
            own = self._templates[self._given].value(item)
            try:
                messages = _chat(own, str)  # data is never read as a template
            except InputError as error:
                raise RowError("input", f"{self._given}: {error}") from None
        else:
            messages = _chat(self._given, lambda text: self._templates[text].render(item))
        _check_images(messages)
        return messages


def _chat(given: object, fill: Callable[[str], str]) -> list[ChatMessage]:
    if not isinstance(given, list) or not given:
        raise InputError("messages must be a list of messages, each with a role and content.")
    return [_message(each, fill) for each in given]


def _message(given: Any, fill: Callable[[str], str]) -> ChatMessage:
    role = given.get("role") if isinstance(given, dict) else None
    if not isinstance(role, str) or role not in _ROLES:
        raise InputError(f"Each message needs a role, which is one of {', '.join(_ROLES)}.")
    message = {"role": _ROLES[role]} | {key: given[key] for key in _PASSED_ON if key in given}
    content = given.get("content")
    if not content and "tool_calls" in message:
        return message | {"content": None}
    parts = [_part(each, fill) for each in (content if isinstance(content, list) else [content])]
    is_plain = len(parts) == 1 and "text" in parts[0]
    return message | {"content": parts[0]["text"] if is_plain else parts}


def _part(given: object, fill: Callable[[str], str]) -> Fields:
    match given:
        case str(text) | {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return {"type": "text", "text": fill(text)}
        case {"type": "input_image", "image_url": str(url), **rest} | {
            "type": "image_url",
            "image_url": {"url": str(url), **rest},
        }:
            detail = {"detail": rest["detail"]} if rest.get("detail") else {}
            return {"type": "image_url", "image_url": {"url": fill(url), **detail}}
    raise InputError("A message's content must be text, or parts that are text or images.")


def _check_images(messages: list[ChatMessage]) -> None:
    """A local server might open any other address as a file."""
    lists = (each["content"] for each in messages if isinstance(each["content"], list))
    for url in (part["image_url"]["url"] for each in lists for part in each if "text" not in part):
        if not url[:11].lower().startswith(("https://", "http://", "data:image/")):
            raise RowError("input", "image_url must start with https://, http:// or data:image/")
