"""Chat requests and replies as bytes."""

import json
from typing import Any

import msgspec
from msgspec import Struct

from gradewell.core.chat import ChatReply
from gradewell.core.values import to_json_value


class _Message(Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    tool_calls: list[dict[str, Any]] | None = None


class _Logprobs(Struct):
    content: list[dict[str, Any]] | None = None


class _Choice(Struct):
    message: _Message | None = None
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0


class _Completion(Struct):
    choices: list[_Choice] = []
    data: Any = None  # the reply of the embeddings API
    model: str | None = None
    usage: _Usage | None = None


_decoder = msgspec.json.Decoder(_Completion, strict=False)


def encode_request(body: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(body)
    except (UnicodeEncodeError, TypeError):  # half a surrogate pair, or a NumPy number
        return msgspec.json.encode(to_json_value(body))


def decode_reply(body: bytes) -> ChatReply | None:
    """The reply, or None if the body is no chat completion. A refusal finishes as "refusal"."""
    completion = _completion(body)
    if completion is None:
        return None
    if not completion.choices:
        return _embeddings(completion)
    choice = completion.choices[0]
    finish_reason = choice.finish_reason
    if finish_reason == "error" or (choice.message is None and finish_reason != "content_filter"):
        return None
    message = choice.message or _Message()
    usage = completion.usage or _Usage()
    return ChatReply(
        text=message.refusal or _text(message.content),
        finish_reason="refusal" if message.refusal else finish_reason,
        model=completion.model,
        prompt_tokens=usage.prompt_tokens or 0,
        completion_tokens=usage.completion_tokens or 0,
        tool_calls=message.tool_calls or None,
        logprobs=choice.logprobs.content if choice.logprobs else None,
    )


def _embeddings(reply: _Completion) -> ChatReply | None:
    try:
        data = msgspec.convert(reply.data, list[_Embedding])
    except msgspec.ValidationError:
        return None
    vectors = [each.embedding for each in sorted(data, key=lambda each: each.index)]
    tokens = (reply.usage or _Usage()).prompt_tokens or 0
    return ChatReply("", model=reply.model, prompt_tokens=tokens, vectors=vectors) if data else None


def _completion(body: bytes) -> _Completion | None:
    try:
        return _decoder.decode(body)
    except (msgspec.DecodeError, ValueError, RecursionError):
        pass
    try:  # servers do send broken UTF-8, half a surrogate pair, and -Infinity as a logprob
        lenient = to_json_value(json.loads(body.decode("utf-8-sig", "replace")))
        return msgspec.convert(lenient, _Completion, strict=False)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


def _text(content: str | list[dict[str, Any]] | None) -> str:
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if part.get("type") == "text")
    return content or ""
