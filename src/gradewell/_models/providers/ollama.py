"""Ollama. A connection holds its OpenAI address, but only its own API can be told not to cut."""

import dataclasses
import ipaddress
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gradewell._core.chat import ChatMessage, ChatReply
from gradewell._core.errors import RowError
from gradewell._core.settings import ConnectionOptions
from gradewell._core.values import as_text
from gradewell._models.problems import Problem, excerpt
from gradewell._models.providers.base import Body, Endpoint, env, from_json
from gradewell._models.providers.openai import OpenAI, logprob_pieces

PORT = 11434
LARGER_CONTEXT = (
    "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or raise num_ctx if the model's Modelfile "
    "sets it, or shorten the row."
)

_HOST_AND_PORT = re.compile(r"(?:\[(.*)\]|([^:]*)):([^:\]]*)")
_DEFAULTS = {"temperature": 1.0, "top_p": 1.0}  # as at its OpenAI address
_OPTIONS = (*_DEFAULTS, "seed", "stop", "frequency_penalty", "presence_penalty")
_AS_THEY_ARE = ("model", "tools", "logprobs", "top_logprobs", "think", "keep_alive")
_THINK: dict[str, Any] = {"none": False, "minimal": "low", "xhigh": "max"}  # by reasoning_effort


class _Function(Struct):
    name: str
    arguments: dict[str, Any] | None = None


class _ToolCall(Struct):
    function: _Function
    id: str | None = None


class _Message(Struct):
    content: str = ""
    tool_calls: list[_ToolCall] | None = None


class _Reply(Struct):
    model: str | None = None
    message: _Message | None = None
    embeddings: list[list[float]] | None = None
    done: bool = False
    done_reason: str | None = None
    prompt_eval_count: int = 0
    eval_count: int = 0
    logprobs: Any = None


class Ollama(OpenAI):
    """Its OpenAI address, which names a model and serves the versions before 0.12.6."""

    title = "Ollama"
    prefix = "ollama"
    key_variables = ()

    def homes(self) -> list[str]:
        return [_host_url(env("OLLAMA_HOST") or "") + "/v1"]

    def named(self, model: str, base_url: str | None) -> ConnectionOptions:
        return ConnectionOptions(type="ollama", model=model, base_url=base_url)

    def without_key(self, endpoint: Endpoint) -> None:
        return None

    def classify(self, status: int, headers: Mapping[str, str], text: str, **known: Any) -> Problem:
        problem = super().classify(status, headers, text, **known)
        answered = f"answered {status}: {excerpt(problem.said)}."
        if problem.kind == "context_overflow":
            return dataclasses.replace(problem, message=f"{answered} {LARGER_CONTEXT}")
        if status == 404 and re.search(r"model .* not found", problem.said):
            cure = "Check the model's name with `ollama list`, or get it with `ollama pull`."
        elif "requires more system memory" in problem.said:
            cure = "Use a smaller model or context."
        else:
            return problem
        return dataclasses.replace(problem, remedy="stop", message=f"{answered} {cure}")


class OllamaChat(Ollama):
    """/api/chat."""

    def encode(self, body: Body) -> Body:
        options = _DEFAULTS | {name: body[name] for name in _OPTIONS if name in body}
        if isinstance(options.get("stop"), str):
            options["stop"] = [body["stop"]]
        if cap := body.get("max_tokens") or body.get("max_completion_tokens"):
            options["num_predict"] = cap
        encoded = {name: body[name] for name in _AS_THEY_ARE if name in body}
        if effort := body.get("reasoning_effort"):
            encoded["think"] = _THINK.get(effort, effort)
        wanted = body.get("response_format") or {}
        if wanted.get("type") in ("json_schema", "json_object"):
            encoded["format"] = (wanted.get("json_schema") or {}).get("schema") or "json"
        return encoded | {
            "messages": list(_messages(body["messages"])),
            "options": options | body.get("options", {}),
            "stream": False,
            "truncate": False,  # or it drops old messages, and then the start of the prompt
            "shift": False,  # or it forgets the prompt to make room for the reply
        }

    def decode(self, body: bytes) -> ChatReply | None:
        reply = from_json(body, _Reply)
        if reply is None or reply.message is None:
            return None
        calls = [_decoded_call(*each) for each in enumerate(reply.message.tool_calls or ())]
        # It is not done if it gave up on a model that repeats one token.
        ending = reply.done_reason if reply.done else "abort"
        return ChatReply(
            text=reply.message.content,
            finish_reason="tool_calls" if calls and ending == "stop" else ending,
            model=reply.model,
            prompt_tokens=reply.prompt_eval_count,
            completion_tokens=reply.eval_count,
            tool_calls=calls or None,
            logprobs=logprob_pieces({"content": reply.logprobs}) if reply.logprobs else None,
        )


class OllamaEmbeddings(Ollama):
    """/api/embed."""

    def encode(self, body: Body) -> Body:
        texts = [each["content"] for each in body["messages"]]
        return {"model": body["model"], "input": texts, "truncate": False}

    def decode(self, body: bytes) -> ChatReply | None:
        if not (reply := from_json(body, _Reply)) or not reply.embeddings:
            return None
        counted = ChatReply("", model=reply.model, prompt_tokens=reply.prompt_eval_count)
        return replace(counted, vectors=reply.embeddings)


def _messages(messages: list[ChatMessage]) -> Iterator[Body]:
    """Each part is a message of its own, which keeps an image in its place. Ollama joins them."""
    tools: dict[str, str] = {}  # by the ids of their calls
    for message in messages:
        role, content = message["role"], message.get("content") or ""
        parts = content if isinstance(content, list) else [{"text": content}]
        encoded = [{"role": "system" if role == "developer" else role, **_part(p)} for p in parts]
        if calls := message.get("tool_calls"):
            tools |= {call.get("id"): call["function"]["name"] for call in calls}
            encoded[-1]["tool_calls"] = [_encoded_call(call) for call in calls]
        if role == "tool":
            call_id = message.get("tool_call_id", "")
            name = message.get("name") or tools.get(call_id, "")
            encoded[-1] |= {"tool_name": name, "tool_call_id": call_id}
        yield from encoded


def _part(part: Body) -> Body:
    if "text" in part:
        return {"content": part["text"]}
    if audio := part.get("input_audio"):
        return {"content": "", "images": [audio["data"]]}
    image = part.get("image_url", "")
    url = image["url"] if isinstance(image, dict) else image
    if not url.startswith("data:"):
        raise RowError("input", "Ollama takes text, and images as files or data: URLs, not links.")
    return {"content": "", "images": [url.partition(",")[2]]}


def _encoded_call(call: Body) -> Body:
    name = call["function"]["name"]
    arguments: Any = call["function"].get("arguments") or {}
    with suppress(TypeError, ValueError):
        arguments = json.loads(arguments)
    if not isinstance(arguments, dict):
        raise RowError("input", f"The arguments of a call of {name} are not a JSON object.")
    return {"id": call.get("id", ""), "function": {"name": name, "arguments": arguments}}


def _decoded_call(index: int, call: _ToolCall) -> Body:
    function = {"name": call.function.name, "arguments": as_text(call.function.arguments or {})}
    return {"id": call.id or f"call_{index}", "type": "function", "function": function}


def _host_url(variable: str) -> str:
    """OLLAMA_HOST as Ollama reads it: each of the scheme, host, port and path may be absent."""
    text = variable.strip("\"'").strip()
    scheme, has_scheme, rest = text.partition("://")
    if not has_scheme:
        scheme, rest = "https" if text == "ollama.com" else "http", text
    place, _, path = rest.partition("/")
    host, port = place.strip("[]"), ""
    if both := _HOST_AND_PORT.fullmatch(place):
        host, port = both[1] or both[2], both[3]
    if not (port.isdecimal() and int(port) < 2**16):
        port = "" if has_scheme or scheme == "https" else str(PORT)
    with suppress(ValueError):
        if ipaddress.ip_address(host).version == 6:
            host = f"[{host}]"
    url = f"{scheme}://{host or '127.0.0.1'}{port and ':'}{port}/{path}"
    return url.rstrip("/").removesuffix("/v1")
