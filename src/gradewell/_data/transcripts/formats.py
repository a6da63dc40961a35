"""Finding the messages in a value, and the format of each message and part.

Formats are told apart message by message, and part by part, because they come mixed: LangChain
keeps a provider's parts in its own messages, and a target may answer in another format than the
conversation's.
"""

import re
from typing import Any, NamedTuple, Protocol

from msgspec import structs

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, as_text, one_line
from gradewell._data import tools
from gradewell._data.paths import MISSING, value_at
from gradewell._data.transcripts import (
    anthropic,
    azure,
    bedrock,
    gemini,
    langchain,
    openai_chat,
    openai_responses,
    opentelemetry,
    pydantic_ai,
    sharegpt,
)
from gradewell._data.transcripts.message import (
    ROLES,
    Message,
    Omitted,
    Part,
    ReadParts,
    Unknown,
    as_list,
    described,
    filled,
    unknown_part,
)


class Format(Protocol):
    def is_message(self, item: Fields) -> bool: ...

    def read(self, item: Fields, read_parts: ReadParts) -> list[Message]: ...


# In both, the first that fits is taken, so the looser shapes come last.
_FORMATS: tuple[Format, ...] = (
    *(langchain, pydantic_ai, opentelemetry, gemini, sharegpt, openai_chat, openai_responses),
)
_PART_READERS = (
    openai_chat.read_part,
    azure.read_part,
    opentelemetry.read_part,
    bedrock.read_part,
    gemini.read_part,
    anthropic.read_part,
    langchain.read_part,
    openai_responses.read_part,
)

# A message of any format has one of these keys, which is all that a dataset's outline can show.
MESSAGE_KEYS = frozenset(("role", "parts", "from", "type", "lc"))

# Where a request, a saved conversation or a whole reply of an API keeps its messages.
_LISTS = ("messages", "contents", "conversations", "turns")
_REPLIES = (("choices", 0, "message"), ("candidates", 0, "content"), ("output", "message"))
INSTRUCTIONS = ("system", "system_instruction", "systemInstruction", "system_instructions")

_OPENS_AS_LIST = re.compile(rf"""\s*(?:\{{\s*["'](?:{"|".join(_LISTS)})["']\s*:\s*)?\[\s*\{{""")
_SIGN_OF_MESSAGES = re.compile(
    rf"""["'](?:(?:role|from)["']\s*:\s*["'](?:{"|".join(ROLES)}|function|model|human|gpt)"""
    rf"""|type["']\s*:\s*["'](?:reasoning|human|ai|{"|".join(openai_responses.TELLING_TYPES)})"""
    r"""|part_kind|additional_kwargs|langchain)["']"""
)


class Held(NamedTuple):
    """The items that may be messages in a value."""

    items: list[Any]
    key: str | None = None  # of their list, if the value is a conversation's object
    instructions: Any = None  # a system message that stands beside the list

    def read(self) -> list[Message]:
        """Nothing is refused here: what cannot be read becomes an `Unknown` part."""
        messages: list[Message] = []
        standing = answer = None
        if given := self.instructions:
            parts = read_parts(filled(given).get("parts", given))
            messages.append(Message("system", parts, is_doubtful=True, at=-1))
        for at, item in enumerate(self.items):
            for message in read_item(item) or [_unknown_message(item)]:
                if message.is_standing:
                    if message.parts == standing:
                        continue
                    standing = message.parts
                if message.refuses_answer and answer:
                    answer.parts = [Omitted(p) if isinstance(p, str) else p for p in answer.parts]
                answer = message if message.role == "assistant" else answer
                message.written, message.at = item, at
                messages.append(message)
        if messages:
            messages[-1] = _with_pending_call(messages[-1])
        return messages


def held_in(value: Any) -> Held:
    if not isinstance(value, dict):
        return Held(value if isinstance(value, list) else [])
    for key in _LISTS:
        if isinstance(value.get(key), list):
            return Held(value[key], key, tools.first(value, *INSTRUCTIONS))
    if value.get("object") == "response":
        return Held(as_list(value.get("output")))
    replies = (value_at(value, path) for path in _REPLIES)
    return Held([next((reply for reply in replies if reply is not MISSING), value)])


def messages_in(value: Any, name: str) -> list[Message] | None:
    """None if the value, or the JSON in it, is not meant as messages. Broken JSON raises."""
    if isinstance(value, str) and _OPENS_AS_LIST.match(value) and _SIGN_OF_MESSAGES.search(value):
        listed = tools.listed(value, name)  # which says where JSON that was cut short ends
        value = listed if value.lstrip().startswith("[") else listed[0]
    held = held_in(tools.decoded(value))
    if not any(isinstance(item, dict) for item in held.items):
        return None
    messages = held.read()
    if are_surely_messages(messages) and all(is_message(each) for each in messages):
        return messages
    if (content := as_one_reply(held.items)) is not None:
        return [Message("assistant", content)]
    return messages if are_surely_messages(messages) else None


def as_one_reply(items: list[Any]) -> list[Part] | None:
    """The parts, if the items are the content of a reply that holds a call or thinking."""
    if any("role" in filled(item) for item in items):
        return None
    parts = read_parts(items)
    has_step = any(is_surely_step(item) for item in items)
    return parts if has_step and any(isinstance(part, str) for part in parts) else None


def is_surely_step(item: Any) -> bool:
    """Whether it is a call, a result or thinking that stands alone, outside any message."""
    return "role" not in filled(item) and are_surely_messages(read_item(item))


def are_surely_messages(messages: list[Message]) -> bool:
    """An application's own JSON may have a `role` or a `type` too."""
    return any(each.role in ROLES and not each.is_doubtful for each in messages)


def is_message(message: Message) -> bool:
    """Whether its item had the shape of one, in some format."""
    return bool(message.role)


def read_item(item: Any) -> list[Message]:
    """The messages in one item of a list. Empty if it is of no format."""
    if not isinstance(item, dict):
        return []
    for each in _FORMATS:
        if each.is_message(item):
            return each.read(item, read_parts)
    part = read_part(item)  # Gemini's and Bedrock's calls have no type
    return [Message("assistant", [part])] if isinstance(part, tools.ToolCall) else []


def read_parts(content: Any) -> list[Part]:
    """An object that is the whole content, and no part, is a structured answer."""
    if isinstance(content, list):
        return [_listed_part(item) for item in content if item is not None]
    if isinstance(content, dict) and (part := read_part(content)) is not None:
        return [part]
    return [] if content is None else [tools.content_text(content)]


def _listed_part(item: Any) -> Part:
    if not isinstance(item, dict | list):
        return as_text(item)
    part = read_part(item) if isinstance(item, dict) else None
    return unknown_part(item) if part is None else part


def read_part(item: Fields) -> Part | None:
    return next((part for read in _PART_READERS if (part := read(item)) is not None), None)


def _unknown_message(item: Any) -> Message:
    problem = f'has no "role", and is in no format that can be read ({described(item)})'
    return Message("", [Unknown(item, problem)])


def _with_pending_call(last: Message) -> Message:
    """A call that waits for approval is one that the agent made, if nothing has come of it."""
    match last.parts:
        case [Omitted({"type": openai_responses.APPROVAL} as request)]:
            return structs.replace(last, parts=[tools.call_of(request)])
    return last


def require_understood(messages: list[Message], name: str) -> None:
    for message in messages:
        problems = [part.problem for part in message.parts if isinstance(part, Unknown)]
        if message.role not in ("", *ROLES):
            problems.insert(0, f'has the unknown role "{one_line(message.role, 60)}"')
        if problems:
            where = f"message {message.at + 1}" if message.at >= 0 else "the system message"
            raise RowError(
                "input",
                f"{name}: {where} {problems[0]}. Write it as an OpenAI chat message, or remove it",
            )
