"""A request in OpenAI's chat format, taken apart for the APIs that have formats of their own.

These all keep the system text apart, want the two roles in turn, and take a tool's result as a part
of the user's turn.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from gradewell._core.chat import ChatMessage
from gradewell._core.errors import RowError
from gradewell._core.values import as_text
from gradewell._models.providers.base import Body

_DATA_URL = re.compile(r"data:([\w/+.-]+)[^,]*;base64,", re.I)
_READ_HERE = ("model", "messages", "tools", "tool_choice", "response_format")
_LOGPROBS = ("logprobs", "top_logprobs")  # a weighted score does without them
_NO_EFFECT = {"n": 1, "presence_penalty": 0, "frequency_penalty": 0}


class Image(NamedTuple):
    media_type: str
    data: str  # in base64


class ImageLink(NamedTuple):
    url: str


class Call(NamedTuple):
    id: str
    name: str
    arguments: Body
    signature: str | None  # of the thinking that led to it, which Gemini wants back


class Result(NamedTuple):
    call: Call
    text: str


Part = str | Image | ImageLink | Call | Result


class Turn(NamedTuple):
    role: str  # user or assistant
    parts: list[Part]


class Tool(NamedTuple):
    described: Body  # its name, and any description
    schema: Body
    is_strict: bool


class Chat:
    """Raises RowError for what these APIs have no form for, so that nothing is left out unseen."""

    def __init__(self, body: Body) -> None:
        self.system = ""
        self.turns: list[Turn] = []
        self._unanswered: list[tuple[Any, Call]] = []  # each with its id as it was written
        self._ids: set[str] = set()
        for message in body["messages"]:
            self._read(message)
        if not self.turns:  # none of them takes system text alone
            self.turns, self.system = [Turn("user", [self.system])], ""
        self.tools = [_tool(each) for each in body.get("tools") or ()]
        self.tool_choice, self.chosen_tool = _choice(body.get("tool_choice"))
        wanted = body.get("response_format") or {}
        self.wants_json = wanted.get("type") in ("json_object", "json_schema")
        self.schema: Body | None = (wanted.get("json_schema") or {}).get("schema")
        self.parameters = _parameters(body)

    def system_asking_for_json(self) -> str:
        """The system text for an API that takes a schema, but has no mode for any JSON."""
        if not self.wants_json or self.schema or "JSON object" in self.system:
            return self.system
        return f"{self.system}\n\nReply with one JSON object and nothing else.".lstrip()

    def _read(self, message: ChatMessage) -> None:
        role, parts = message.get("role"), list(_content(message.get("content")))
        texts = [part for part in parts if isinstance(part, str)]
        images: list[Part] = [part for part in parts if not isinstance(part, str)]
        if role in ("system", "developer"):
            self.system = "\n\n".join(filter(None, [self.system, *texts]))
            self._add("user", images)
        elif role in ("tool", "function"):
            self._add("user", [Result(self._answered(message), "\n".join(texts)), *images])
        elif role == "assistant":
            older = [{"function": each} for each in [message.get("function_call")] if each]
            self._add(role, [*parts, *map(self._call, message.get("tool_calls") or older)])
        else:
            self._add("user", parts)

    def _add(self, role: str, parts: list[Part]) -> None:
        if self.turns and self.turns[-1].role == role:
            self.turns[-1].parts.extend(parts)
            self.turns[-1].parts.sort(key=lambda part: not isinstance(part, Result))
        elif parts:
            self.turns.append(Turn(role, parts))

    def _call(self, written: Any) -> Call:
        match written:
            case {"function": {"name": str(name), **function}}:
                arguments = _arguments(function.get("arguments"), name)
            case _:
                raise RowError("input", "a tool call in the messages names no function")
        id = str(written.get("id") or "")
        if id in self._ids or not re.fullmatch(r"[\w-]{1,64}", id, re.ASCII):
            id = f"call_{len(self._ids)}_renamed"
        self._ids.add(id)
        signature = None
        match written:
            case {"extra_content": {"google": {"thought_signature": str(given)}}}:
                signature = given
        call = Call(id, name, arguments, signature)
        self._unanswered.append((written.get("id"), call))
        return call

    def _answered(self, result: ChatMessage) -> Call:
        wanted, name = result.get("tool_call_id"), result.get("name")
        for index, (id, call) in enumerate(self._unanswered):
            if id == wanted if id and wanted else name in (None, call.name):
                return self._unanswered.pop(index)[1]
        raise RowError("input", "a tool's result in the messages answers no earlier call")


def _content(content: Any) -> Iterator[Part]:
    for part in content if isinstance(content, list) else [content]:
        match part:
            case None:
                pass
            case str(text) | {"text": str(text)} | {"refusal": str(text)}:
                if text.strip():  # a blank one is refused
                    yield text
            case {"image_url": {"url": str(url)}} | {"image_url": str(url)}:
                yield _image(url)
            case {"type": kind} if isinstance(content, list):
                raise RowError("input", f'this model is sent text and images only, not "{kind}"')
            case _:
                yield as_text(part)


def _image(url: str) -> Image | ImageLink:
    if not (header := _DATA_URL.match(url)):
        return ImageLink(url)
    return Image(header[1].lower().replace("/jpg", "/jpeg"), url[header.end() :])


def _arguments(written: Any, name: str) -> Body:
    try:
        arguments = json.loads(written) if written and isinstance(written, str) else written or {}
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise RowError("input", f'the arguments of an earlier call of "{name}" are no JSON object')
    return arguments


def _tool(written: Any) -> Tool:
    match written:
        case {"function": {"name": str()} as function}:
            described = {key: function[key] for key in ("name", "description") if function.get(key)}
            schema = {"type": "object", **(function.get("parameters") or {"properties": {}})}
            return Tool(described, schema, bool(function.get("strict")))
    raise RowError("input", 'each tool must be {"type": "function", "function": {"name": ...}}')


def _choice(written: Any) -> tuple[str | None, str | None]:
    """One of auto, none and required, and the tool that is required, if one is named."""
    match written:
        case None | "auto" | "none" | "required":
            return written, None
        case {"function": {"name": str(name)}}:
            return "required", name
    raise RowError("input", "tool_choice must be auto, none, required or a function")


def _parameters(body: Body) -> Body:
    """Those that are left. A vendor's own, such as top_k, stay for it to take or refuse."""
    parameters = {
        "max_tokens" if name == "max_completion_tokens" else name: value
        for name, value in body.items()
        if name not in (*_READ_HERE, *_LOGPROBS) and _NO_EFFECT.get(name) != value
    }
    if isinstance(stop := parameters.get("stop"), str):
        parameters["stop"] = [stop]
    return parameters


def tool_call(id: str, name: str, arguments: Any, signature: str | None = None) -> Body:
    """A reply's call in OpenAI's form. A signature stands where Google's own gateway puts it."""
    function = {"name": name, "arguments": json.dumps(arguments or {}, ensure_ascii=False)}
    call: Body = {"id": id, "type": "function", "function": function}
    if signature:
        call["extra_content"] = {"google": {"thought_signature": signature}}
    return call
