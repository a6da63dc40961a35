"""Seeing that a model reads all of a prompt. Ollama cuts a long one, and does not say so."""

import asyncio
import random
import re
from typing import Any, Protocol
from urllib.parse import urlsplit

from gradewell._core.chat import GREETING, ChatMessage, ChatReply, ChatRequest, joined
from gradewell._models.connection import Connection
from gradewell._models.dialect import CAP_NAMES
from gradewell._models.limits.tokens import estimate_prompt_tokens, fewest_prompt_tokens
from gradewell._models.problems import Problem
from gradewell._models.providers import ollama
from gradewell._models.providers.base import Body, Provider, from_json
from gradewell._models.providers.openai import Embeddings, OpenAI

_FIRST_TO_REFUSE = (0, 12, 6)  # older versions of Ollama ignore `truncate` and `shift`
_SMALLEST_CONTEXT = 120  # tokens; a lower count is a placeholder. Ollama may keep half of 256
_SMALLEST_DEFAULT = 1000  # Ollama may keep half of 2,048, the smallest context that it chooses
_SLACK = 8  # tokens by which two counts may differ, and still be the same
_OPENAI_PATH = re.compile(r"/v1/(chat/completions|embeddings)$")


def may_have_been_cut(connection: Connection, request: ChatRequest, stored: ChatReply) -> bool:
    """Whether a reply that was cached without these checks may be to a cut prompt."""
    if stored.is_checked or not _may_cut(connection):
        return False
    if _is_named_ollama(connection):  # asking again is free
        return True
    if (count := stored.prompt_tokens) <= _SMALLEST_CONTEXT:
        return estimate_prompt_tokens(request) > _SMALLEST_DEFAULT
    return count < fewest_prompt_tokens(request) or _is_a_context_size(count)


def _may_cut(connection: Connection) -> bool:
    """The vendors refuse a long prompt."""
    is_compatible = isinstance(connection.provider, OpenAI) and not connection.is_hosted
    return is_compatible or _is_named_ollama(connection)


def _is_a_context_size(tokens: int) -> bool:
    """A power of two, give or take the tokens that a server keeps from a prompt's start."""
    return any((tokens + offset).bit_count() == 1 for offset in range(-4, 2))


def _is_named_ollama(connection: Connection) -> bool:
    has_its_port = f":{ollama.PORT}/" in connection.url
    return connection.options.type == "ollama" or has_its_port


class Sender(Protocol):
    """One try of a call. Its requests go to the connection's server, and by default to its URL."""

    async def exchange(
        self, provider: Provider, body: Body, url: str | None = None
    ) -> ChatReply | Problem: ...

    async def look_up(self, url: str, body: Body | None) -> bytes | Problem:
        """The body of the answer to a GET or a POST, whatever its status."""


class CutGuard:
    """Lets no reply to a cut prompt through, as far as its server can be made to show a cut.

    Ollama's own API is used, and told not to cut. Where that is too old, or behind a gateway, each
    reply is checked by a second request. Other servers are checked only if a count is suspect.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._may_cut = _may_cut(connection)
        self._is_named = _is_named_ollama(connection)
        self._is_ollama = False
        self._low_means_cut: bool | None = None  # of a count that is too low for its prompt
        self._greeting_tokens: int | None = None
        self._facts: dict[str, dict[str, Any]] = {}  # by the path that gave them
        self._asking = asyncio.Lock()

    async def reply(self, sender: Sender, body: Body, is_target: bool) -> ChatReply | Problem:
        provider = self._connection.provider
        if self._is_ollama or self._may_be_ollama(body):
            about = await self._fact(sender, "version")
            if isinstance(about, Problem):
                return about
            version = tuple(map(int, re.findall(r"\d{1,9}", str(about.get("version")))[:3]))
            if version and isinstance(provider, Embeddings):
                return await sender.exchange(ollama.OllamaEmbeddings(), body, self._url("embed"))
            if version and (problem := await self._blindness(sender, body)):
                return problem
            if version >= _FIRST_TO_REFUSE:
                reply = await sender.exchange(ollama.OllamaChat(), body, self._url("chat"))
                reply = await self._unless_cut(sender, body, reply, is_told=True)
                # A target that talks until its context is full has given a bad answer.
                return _overflow("the reply") if _ran_out(body, reply) and not is_target else reply
        reply = await sender.exchange(provider, body)
        if isinstance(reply, Problem) or not reply.is_from_ollama:
            return await self._unless_cut(sender, body, reply) if self._may_cut else reply
        self._is_ollama = True
        return await self._blindness(sender, body) or await self._checked(sender, body, reply)

    def _may_be_ollama(self, body: Body) -> bool:
        """Its embeddings bear no mark, so any server that is given a long text is asked, once."""
        connection = self._connection
        if isinstance(connection.provider, Embeddings) and connection.url.startswith("http:"):
            is_long = estimate_prompt_tokens(ChatRequest(body["messages"])) > _SMALLEST_CONTEXT
            return is_long or self._is_named
        return self._is_named

    async def _checked(self, sender: Sender, body: Body, reply: ChatReply) -> ChatReply | Problem:
        """The reply, if a prompt that is longer by as much as the reply counts that much more."""
        room = max(reply.completion_tokens, 1)
        counted = await self._count(sender, body, self._longer(body, " the" * (room + 1)))
        if isinstance(counted, Problem):
            return counted
        if counted >= reply.prompt_tokens + room:
            return reply
        if estimate_prompt_tokens(ChatRequest(body["messages"])) > 2 * _SMALLEST_DEFAULT:
            return _overflow("the prompt and the reply")
        is_true = await self._is_true_count(sender, body, reply.prompt_tokens)
        if isinstance(is_true, Problem):
            return is_true
        return _overflow("the prompt and the reply") if is_true else reply

    async def _unless_cut(
        self, sender: Sender, body: Body, reply: ChatReply | Problem, is_told: bool = False
    ) -> ChatReply | Problem:
        """A low count alone proves nothing: it may leave out cached tokens, be a placeholder, or
        follow a gateway's compression. `is_told` says that the server was told not to cut."""
        if isinstance(reply, Problem) or self._low_means_cut is False:
            return reply
        count, request = reply.prompt_tokens, ChatRequest(body["messages"])
        is_suspect = not is_told and (self._is_named or _is_a_context_size(count))
        is_cut: bool | Problem = False
        if _SMALLEST_CONTEXT < count < fewest_prompt_tokens(request):
            async with self._asking:
                is_cut = self._low_means_cut or False
                if self._low_means_cut is None:
                    is_cut = await self._is_ceiling(sender, body, count)
                    self._low_means_cut = None if isinstance(is_cut, Problem) else is_cut
        elif count > max(_SMALLEST_DEFAULT, self._greeting_tokens or 0) and is_suspect:
            is_cut = await self._is_ceiling(sender, body, count)
        if is_cut is not True:
            return is_cut or reply
        message = (
            f"read only {count:,} tokens of a prompt of about {estimate_prompt_tokens(request):,}. "
            "Raise its context length, or shorten the row."
        )
        return Problem("fail", "context_overflow", message)

    async def _is_ceiling(self, sender: Sender, body: Body, count: int) -> bool | Problem:
        """Whether a longer prompt counts no more than this, though a short one counts less."""
        unseen = random.Random().sample(range(100, 1000), 40)  # so not cached, nor compressed away
        counted = await self._count(sender, body, self._longer(body, " ".join(map(str, unseen))))
        if isinstance(counted, Problem):  # a server that refuses a long prompt does not cut it
            return counted.kind != "context_overflow" and counted
        return counted < count + _SLACK and await self._is_true_count(sender, body, count)

    async def _is_true_count(self, sender: Sender, body: Body, count: int) -> bool | Problem:
        """A placeholder is the same for a greeting."""
        if self._greeting_tokens is None:
            counted = await self._count(sender, body, GREETING.messages)
            if isinstance(counted, Problem):
                return counted
            self._greeting_tokens = counted
        return count != self._greeting_tokens

    async def _count(
        self, sender: Sender, body: Body, messages: list[ChatMessage]
    ) -> int | Problem:
        cap = next((name for name in CAP_NAMES if name in body), CAP_NAMES[0])
        trial = body | {"messages": messages, cap: 1}
        counted = await sender.exchange(self._connection.provider, trial)
        return counted if isinstance(counted, Problem) else counted.prompt_tokens

    def _longer(self, body: Body, words: str) -> list[ChatMessage]:
        """With words before the message that is cut first: the oldest but the system's, or the
        longest text to embed."""
        messages = list(body["messages"])
        first = next((i for i, each in enumerate(messages) if each["role"] != "system"), 0)
        if isinstance(self._connection.provider, Embeddings):
            first = max(range(len(messages)), key=lambda i: len(messages[i]["content"]))
        content = joined(words, messages[first].get("content") or "")
        messages[first] = {**messages[first], "content": content}
        return messages

    async def _blindness(self, sender: Sender, body: Body) -> Problem | None:
        """Ollama also drops the images for a model that cannot see, and lets it answer."""
        lists = (m["content"] for m in body["messages"] if isinstance(m.get("content"), list))
        if not any("image_url" in part for parts in lists for part in parts):
            return None
        model = await self._fact(sender, "show", {"model": body["model"]})
        if isinstance(model, Problem):
            return model
        if "vision" in (model.get("capabilities") or ["vision"]):
            return None
        return Problem("fail", "rejected", "cannot see images. Use a vision model for this row.")

    async def _fact(self, sender: Sender, path: str, body: Body | None = None) -> Body | Problem:
        """What Ollama's own API says at a path, asked once. Empty if that API is not there."""
        async with self._asking:
            if path not in self._facts and (url := self._url(path)):
                if isinstance(answer := await sender.look_up(url, body), Problem):
                    return answer
                self._facts[path] = from_json(answer, dict[str, Any]) or {}
        return self._facts.get(path, {})

    def _url(self, path: str) -> str | None:
        parts = urlsplit(self._connection.url)
        beside, is_found = _OPENAI_PATH.subn(f"/api/{path}", parts.path)
        return parts._replace(path=beside).geturl() if is_found else None


def _ran_out(body: Body, reply: ChatReply | Problem) -> bool:
    """Whether a reply stopped short of its cap for want of room."""
    if isinstance(reply, Problem) or reply.finish_reason != "length":
        return False
    return all(reply.completion_tokens < body[cap] for cap in CAP_NAMES if cap in body)


def _overflow(what: str) -> Problem:
    message = f"has no room in its context for {what}. {ollama.LARGER_CONTEXT}"
    return Problem("fail", "context_overflow", message)
