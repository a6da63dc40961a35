"""OpenAI's chat and embeddings APIs, which most other servers speak too."""

import itertools
import math
import re
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gradewell._core.chat import ChatReply
from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.settings import ConnectionOptions, load_settings
from gradewell._models import addresses
from gradewell._models.endings import ending_of
from gradewell._models.providers.base import Body, Endpoint, Provider, env, from_json

BASE_URL = "https://api.openai.com/v1"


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
    error: Any = None  # OpenRouter's, for a failure after it has sent its 200
    logprobs: Any = None  # read apart, so that an odd form does not cost the reply


class _PromptDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek's name

    @property
    def written(self) -> int:
        """With the thinking, which Gemini and xAI count in the total alone."""
        beyond_prompt = (self.total_tokens or 0) - (self.prompt_tokens or 0)
        return max(self.completion_tokens or 0, beyond_prompt)


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(Struct):
    data: list[_Embedding]
    model: str | None = None
    usage: _Usage | None = None


class _Completion(Struct):
    choices: list[_Choice] = []
    system_fingerprint: Any = None
    model: str | None = None
    usage: _Usage | None = None


_DIGIT = re.compile(rb"\d")


class OpenAI(Provider):
    title = "OpenAI-compatible"
    key_variables: tuple[str, ...] = ("OPENAI_API_KEY",)

    def homes(self) -> list[str]:
        return [*filter(None, [env("OPENAI_BASE_URL")]), BASE_URL]

    def named(self, model: str, base_url: str | None) -> ConnectionOptions:
        return ConnectionOptions(model=model, base_url=base_url)

    def address(self, options: ConnectionOptions) -> Endpoint:
        if not options.model:
            raise InputError('The connection names no model. Give "model" or "azure_deployment".')
        if options.azure_endpoint and not options.base_url:
            raise InputError('A connection of type "openai" takes base_url, not azure_endpoint.')
        base_url = options.base_url or self.homes()[0]
        parts = addresses.split(base_url, "base_url")
        url = parts._replace(path=(parts.path or "/v1") + addresses.CHAT).geturl()
        return Endpoint(url, options.model, replace(options, base_url=base_url))

    def without_key(self, endpoint: Endpoint) -> Any:
        if is_openai(endpoint.url):
            raise InputError(
                f'The model "{endpoint.model}" needs a key for OpenAI: set OPENAI_API_KEY. For '
                "another server, give base_url (--judge-url for a judge, --model-url for --model), "
                "or start its name with azure:, anthropic:, gemini:, bedrock: or ollama:."
                + did_you_mean(endpoint.model, load_settings().connections)
            )

    def encode(self, body: Body) -> Body:
        return body

    async def sign(self, endpoint: Endpoint, payload: bytes) -> dict[str, str]:
        headers = await super().sign(endpoint, payload)
        if endpoint.options.organization:
            headers["openai-organization"] = endpoint.options.organization
        return headers

    def decode(self, body: bytes) -> ChatReply | None:
        """A refusal finishes as "refusal"."""
        completion = from_json(body, _Completion)
        if completion is None or not completion.choices:
            return None
        choice = completion.choices[0]
        ending = choice.finish_reason
        is_empty = choice.message is None and ending_of(ending) != "content_filter"
        if choice.error or ending == "error" or is_empty:
            return None
        message = choice.message or _Message()
        usage = completion.usage or _Usage()
        cache = usage.prompt_tokens_details or _PromptDetails()
        return ChatReply(
            text=message.refusal or _text(message.content),
            finish_reason="refusal" if message.refusal else ending,
            model=completion.model,
            prompt_tokens=usage.prompt_tokens or 0,
            completion_tokens=usage.written,
            cache_read_tokens=cache.cached_tokens or usage.prompt_cache_hit_tokens or 0,
            cache_write_tokens=cache.cache_write_tokens or 0,
            tool_calls=message.tool_calls or None,
            logprobs=logprob_pieces(choice.logprobs) if choice.logprobs else None,
            is_from_ollama=completion.system_fingerprint == "fp_ollama",
        )


class Embeddings(OpenAI):
    """The embeddings API beside a chat API of this kind. Each message is a text to embed."""

    def __init__(self, chat: OpenAI) -> None:
        self._chat = chat

    def address(self, options: ConnectionOptions) -> Endpoint:
        chat = self._chat.address(options)
        parts = urlsplit(chat.url)
        path = parts.path.removesuffix(addresses.CHAT) + "/embeddings"
        return Endpoint(parts._replace(path=path).geturl(), chat.model, chat.options)

    def encode(self, body: Body) -> Body:
        return {"model": body["model"], "input": [each["content"] for each in body["messages"]]}

    async def sign(self, endpoint: Endpoint, payload: bytes) -> dict[str, str]:
        return await self._chat.sign(endpoint, payload)

    def decode(self, body: bytes) -> ChatReply | None:
        if not (reply := from_json(body, _Embeddings)) or not reply.data:
            return None
        vectors = [each.embedding for each in sorted(reply.data, key=lambda each: each.index)]
        tokens = (reply.usage or _Usage()).prompt_tokens or 0
        return ChatReply("", model=reply.model, prompt_tokens=tokens, vectors=vectors)


def is_openai(url: str) -> bool:
    return addresses.same_origin(url, BASE_URL)


def logprob_pieces(logprobs: Any) -> list[dict[str, Any]] | None:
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


def _text(content: str | list[dict[str, Any]] | None) -> str:
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if part.get("type") == "text")
    return content or ""
