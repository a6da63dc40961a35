"""Chat requests and replies as bytes."""

import itertools
import json
import math
import re
from typing import Any

import msgspec
from msgspec import Struct

from gradewell._core.chat import ChatReply
from gradewell._core.values import to_json_value


class _Message(Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    tool_calls: list[dict[str, Any]] | None = None


class _Token(Struct):
    token: str = ""
    logprob: float | None = None  # None was -Infinity
    utf8: list[int] | None = msgspec.field(default=None, name="bytes")  # maybe half a character
    top_logprobs: list["_Token"] | None = None

    def encoded(self) -> bytes:
        return bytes(self.utf8) if self.utf8 else self.token.encode("utf-8", "replace")


class _Logprobs(Struct):
    content: list[_Token]


class _Choice(Struct):
    message: _Message | None = None
    finish_reason: str | None = None
    logprobs: Any = None  # read apart, so that an odd form does not cost the reply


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


_DIGIT = re.compile(rb"\d")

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
        logprobs=_pieces(choice.logprobs) if choice.logprobs else None,
    )


def _pieces(logprobs: Any) -> list[dict[str, Any]] | None:
    """All that was written, as pieces of `text`. Only a token with a digit keeps its `odds`.

    Scores need no more, and the whole list is hundreds of times the size of the reply.
    """
    pieces: list[dict[str, Any]] = []
    try:
        tokens = msgspec.convert(logprobs, _Logprobs, strict=False).content
        for has_odds, run in itertools.groupby(tokens, _is_number_with_alternatives):
            if has_odds:
                pieces += [{"text": _spelled(token), "odds": _odds(token)} for token in run]
            else:
                pieces.append({"text": _spelled(*run)})
    except (msgspec.ValidationError, ValueError):
        return None
    return pieces


def _is_number_with_alternatives(token: _Token) -> bool:
    return bool(token.top_logprobs and _DIGIT.search(token.encoded()))


def _spelled(*tokens: _Token) -> str:
    return b"".join(token.encoded() for token in tokens).decode("utf-8", "replace")


def _odds(chosen: _Token) -> dict[str, float]:
    """The probability of each token with a digit that could have stood in this one's place."""
    rivals = chosen.top_logprobs or []
    is_listed = any(rival.encoded() == chosen.encoded() for rival in rivals)
    odds: dict[str, float] = {}
    for token in rivals if is_listed else [*rivals, chosen]:
        if token.logprob is not None and _DIGIT.search(token.encoded()):
            text = _spelled(token)
            odds[text] = odds.get(text, 0.0) + math.exp(min(token.logprob, 0.0))
    return odds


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
