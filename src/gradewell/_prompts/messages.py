"""Messages in the form of OpenAI's chat API or of its Responses API, made ready for a request."""

from collections.abc import Callable
from typing import Any

from gradewell._core.chat import ChatMessage
from gradewell._core.errors import InputError, RowError, did_you_mean
from gradewell._core.values import Fields
from gradewell._prompts.item_template import ItemTemplate

# Many compatible servers lack "developer", and those that have it take "system" for the same.
_ROLES = {"developer": "system"} | {role: role for role in ("system", "user", "assistant", "tool")}
_PASSED_ON = ("name", "tool_calls", "tool_call_id")

_Fill = Callable[[str], str]


class MessageTemplates:
    """Roles come from the definition, and data fills only the content. `field` names it."""

    def __init__(self, given: object, field: str, parse: Callable[[str], ItemTemplate]) -> None:
        self._given, self._field = given, field
        self._templates: dict[str, ItemTemplate] = {}

        def keep(text: str) -> str:
            self._templates[text] = parse(text)
            return text

        _chat(given, field, keep)
        self.paths = tuple(path for each in self._templates.values() for path in each.paths)

    def render(self, row: Fields) -> list[ChatMessage]:
        filled = _chat(self._given, self._field, lambda text: self._templates[text].render(row))
        return _with_images_checked(filled)


def messages_in_data(given: object, field: str) -> list[ChatMessage]:
    """A row's own messages, which are never read as templates."""
    try:
        return _with_images_checked(_chat(given, field, str))
    except InputError as error:
        raise RowError("input", str(error)) from None


def _chat(given: object, field: str, fill: _Fill) -> list[ChatMessage]:
    if not isinstance(given, list) or not given:
        raise InputError(f"{field} must be a list of messages, each with a role and content.")
    return [_message(each, f"{field}[{index}]", fill) for index, each in enumerate(given)]


def _message(given: Any, where: str, fill: _Fill) -> ChatMessage:
    role = given.get("role") if isinstance(given, dict) else None
    if not isinstance(role, str) or role not in _ROLES:
        hint = did_you_mean(str(role), _ROLES)
        raise InputError(f"{where}.role must be one of {', '.join(_ROLES)}, not {role!r}.{hint}")
    message = {"role": _ROLES[role]} | {key: given[key] for key in _PASSED_ON if key in given}
    content = given.get("content")
    if not content and "tool_calls" in message:
        return message | {"content": None}
    listed = content if isinstance(content, list) and content else [content]
    try:
        parts = [_part(each, fill) for each in listed]
    except InputError as error:
        raise InputError(f"{where}.content: {error}") from None
    is_plain = len(parts) == 1 and "text" in parts[0]
    return message | {"content": parts[0]["text"] if is_plain else parts}


def _part(given: object, fill: _Fill) -> Fields:
    match given:
        case str(text) | {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return {"type": "text", "text": fill(text)}
        case {"type": "input_image", "image_url": str(url), **rest} | {
            "type": "image_url",
            "image_url": {"url": str(url), **rest},
        }:
            detail = {"detail": rest["detail"]} if rest.get("detail") else {}
            return {"type": "image_url", "image_url": {"url": fill(url), **detail}}
    raise InputError(
        'give text, or parts such as {"type": "input_text", "text": ...} and '
        '{"type": "input_image", "image_url": ...}.'
    )


def _with_images_checked(messages: list[ChatMessage]) -> list[ChatMessage]:
    """A local server might open any other address as a file."""
    lists = (each["content"] for each in messages if isinstance(each["content"], list))
    for url in (part["image_url"]["url"] for each in lists for part in each if "text" not in part):
        if not url[:11].lower().startswith(("https://", "http://", "data:image/")):
            raise RowError("input", "image_url must start with https://, http:// or data:image/")
    return messages
