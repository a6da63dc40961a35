"""Anthropic's Messages API."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from gradewell._core.chat import ChatReply
from gradewell._models.problems import Problem
from gradewell._models.providers.base import Body, Endpoint, env, from_json
from gradewell._models.providers.native import Native, present, renamed
from gradewell._models.providers.turns import Call, Chat, Image, ImageLink, Part, Result, tool_call

API_VERSION = "2023-06-01"  # the later one refuses a temperature, even for models that take it
_DEFAULT_CAP = 8192  # the API wants one

ENDINGS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}
# Claude's words, which Bedrock passes on.
ERROR_CODES = {
    r"exceed context limit": "context_length_exceeded",
    r"blocked by content filtering": "content_filter",
}
REFUSALS = {
    r"output_config\.format|output_config: Extra": "response_format",
    r"top_p.{0,3} cannot both": "top_p",
    r"(?:^|: )(\w+): Extra inputs": r"\1",
}

_KEPT = {
    "type",
    "enum",
    "const",
    "description",
    "title",
    "required",
    "additionalProperties",
    "$ref",
}
_FORMATS = "date-time time date duration email hostname uri ipv4 ipv6 uuid".split()  # noqa: SIM905


class _Block(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _Usage(Struct):
    input_tokens: int | None = None  # without the two cached kinds
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Message(Struct):
    content: list[_Block]
    stop_reason: str | None = None
    model: str | None = None
    usage: _Usage | None = None


class Anthropic(Native):
    title = "Anthropic"
    prefix = "anthropic"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    base_url = "https://api.anthropic.com"
    url_variables = ("ANTHROPIC_BASE_URL",)
    least_judge_cap = _DEFAULT_CAP
    error_codes = ERROR_CODES
    refusals = REFUSALS

    def path(self, base: str, model: str) -> str:
        return re.sub(r"/v1(/messages)?$", "", base) + "/v1/messages"

    def encode(self, body: Body) -> Body:
        chat = Chat(body)
        own = renamed(chat.parameters, {"stop": "stop_sequences"})
        in_turn = own.pop("parallel_tool_calls", True) is False
        if chat.schema:
            wanted = {"type": "json_schema", "schema": enforceable(chat.schema)}
            own["output_config"] = {**own.get("output_config", {}), "format": wanted}
        messages = [
            {"role": role, "content": list(map(_block, parts))} for role, parts in chat.turns
        ]
        tools = [
            tool.described
            | {"input_schema": enforceable(tool.schema) if tool.is_strict else tool.schema}
            | present(strict=tool.is_strict)
            for tool in chat.tools
        ]
        return {
            "model": body["model"],
            "max_tokens": _DEFAULT_CAP,
            "messages": messages,
            **present(
                system=chat.system_asking_for_json(),
                tools=tools,
                tool_choice=tools and _tool_choice(chat, in_turn),
            ),
            **own,
        }

    async def sign(self, endpoint: Endpoint, payload: bytes) -> dict[str, str]:
        key, headers = endpoint.api_key, {"anthropic-version": API_VERSION}
        if key and (key == env("ANTHROPIC_API_KEY") or key != env("ANTHROPIC_AUTH_TOKEN")):
            return headers | {"x-api-key": key}
        return headers | await super().sign(endpoint, payload)

    def decode(self, body: bytes) -> ChatReply | None:
        if (message := from_json(body, _Message)) is None:
            return None
        usage, blocks = message.usage or _Usage(), message.content
        read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        calls = [tool_call(b.id, b.name, b.input) for b in blocks if b.type == "tool_use"]
        return ChatReply(
            text="".join(block.text for block in blocks if block.type == "text"),
            finish_reason=ENDINGS.get(message.stop_reason or "", message.stop_reason),
            model=message.model,
            prompt_tokens=(usage.input_tokens or 0) + read + written,
            completion_tokens=usage.output_tokens or 0,
            tool_calls=calls or None,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )

    def classify(
        self, status: int, headers: Mapping[str, str], text: str, **known: bool
    ) -> Problem:
        problem = super().classify(status, headers, text, **known)
        match headers.get("x-should-retry"), problem.remedy:
            case "true", "adapt":
                return dataclasses.replace(problem, remedy="retry")
            case "false", "retry":
                return dataclasses.replace(problem, remedy="fail")
        return problem


def _block(part: Part) -> Body:
    match part:
        case Image(media_type, data):
            source = {"type": "base64", "media_type": media_type, "data": data}
            return {"type": "image", "source": source}
        case ImageLink(url):
            return {"type": "image", "source": {"type": "url", "url": url}}
        case Call(id, name, arguments):
            return {"type": "tool_use", "id": id, "name": name, "input": arguments}
        case Result(call, text):
            return {"type": "tool_result", "tool_use_id": call.id, **present(content=text)}
    return {"type": "text", "text": part}


def _tool_choice(chat: Chat, in_turn: bool) -> Body | None:
    if chat.tool_choice == "none":
        return {"type": "none"}
    if not (chat.tool_choice or in_turn):
        return None
    kind = "tool" if chat.chosen_tool else "any" if chat.tool_choice == "required" else "auto"
    return present(type=kind, name=chat.chosen_tool, disable_parallel_tool_use=in_turn)


def enforceable(schema: Any) -> Any:
    """A schema in the subset that Claude and Bedrock enforce. The rest goes into descriptions."""
    if not isinstance(schema, dict):
        return schema
    kept: Body = {}
    told = []
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions") and isinstance(value, dict):
            kept[key] = {name: enforceable(each) for name, each in value.items()}
        elif key in ("anyOf", "oneOf", "allOf") and isinstance(value, list):
            kept["allOf" if key == "allOf" else "anyOf"] = list(map(enforceable, value))
        elif key == "items":
            kept[key] = enforceable(value)
        elif key in _KEPT or value in {"format": _FORMATS, "minItems": (0, 1)}.get(key, ()):
            kept[key] = value
        else:
            told.append(f"{key}: {value}")
    if "enum" in kept or "const" in kept:
        kept.pop("type", None)
    if "properties" in kept:  # an object of any keys stays open: it is refused, and not emptied
        kept.setdefault("additionalProperties", False)
    if told:
        kept["description"] = f"{kept.get('description', '')}\n\n{{{', '.join(told)}}}".lstrip()
    return kept
