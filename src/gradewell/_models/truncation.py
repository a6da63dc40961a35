"""Seeing that a model reads all of a prompt. Ollama cuts a long one, and does not say so."""

import asyncio
import re
from typing import Any, Protocol
from urllib.parse import urlsplit

from gradewell._core.chat import ChatReply, ChatRequest, joined
from gradewell._core.errors import RowError
from gradewell._models.connection import Connection
from gradewell._models.dialect import CAP_NAMES
from gradewell._models.limits.tokens import estimate_prompt_tokens, fewest_prompt_tokens
from gradewell._models.problems import Problem
from gradewell._models.providers import ollama
from gradewell._models.providers.base import Body, Provider, from_json
from gradewell._models.providers.openai import Embeddings

_FIRST_TO_REFUSE = (0, 12, 6)  # older versions of Ollama ignore `truncate` and `shift`
_SMALLEST_CONTEXT = 120  # tokens; a lower count is a placeholder. Ollama may keep half of 256
_SMALLEST_DEFAULT = 1000  # Ollama may keep half of 2,048, the smallest context that it chooses
_OPENAI_PATH = re.compile(r"/v1/(chat/completions|embeddings)$")


def refuse_if_cut(connection: Connection, request: ChatRequest, reply: ChatReply) -> None:
    """Any server has cut a prompt if it counts fewer tokens than a tokenizer could make of it."""
    if _SMALLEST_CONTEXT < reply.prompt_tokens < fewest_prompt_tokens(request):
        raise RowError(
            "context_overflow",
            f"{connection.label} read only {reply.prompt_tokens:,} tokens of a prompt of about "
            f"{estimate_prompt_tokens(request):,}. Raise its context length, or shorten the row.",
        )


def may_have_been_cut(connection: Connection, request: ChatRequest, stored: ChatReply) -> bool:
    """Whether a reply that was cached without these checks may be Ollama's to a cut prompt.

    It does not say who gave it. Ollama speaks plain HTTP, so a server with HTTPS is more likely
    one that charges, and is asked again only what a default context may not have held.
    """
    if stored.is_checked or connection.is_hosted:
        return False
    if _is_named_ollama(connection):
        return True
    if connection.url.startswith("http:"):
        return stored.prompt_tokens > _SMALLEST_CONTEXT
    counted = max(stored.prompt_tokens, estimate_prompt_tokens(request))
    return counted + stored.completion_tokens > _SMALLEST_DEFAULT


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


class OllamaGuard:
    """Finds out whether a server is Ollama, and then lets no reply to a cut prompt through.

    Ollama's own API is used, and told not to cut. Where that is too old, or behind a gateway, each
    reply is checked by a second request. Other servers are sent what they would be sent anyway.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._is_ollama = False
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
                # A target that talks until its context is full has given a bad answer.
                return _overflow("the reply") if _ran_out(body, reply) and not is_target else reply
        reply = await sender.exchange(provider, body)
        if isinstance(reply, Problem) or not reply.is_from_ollama:
            return reply
        self._is_ollama = True
        return await self._blindness(sender, body) or await self._checked(sender, body, reply)

    def _may_be_ollama(self, body: Body) -> bool:
        """Its embeddings bear no mark, so any server that is given a long text is asked, once."""
        connection = self._connection
        if isinstance(connection.provider, Embeddings) and connection.url.startswith("http:"):
            is_long = estimate_prompt_tokens(ChatRequest(body["messages"])) > _SMALLEST_CONTEXT
            return is_long or _is_named_ollama(connection)
        return _is_named_ollama(connection)

    async def _checked(self, sender: Sender, body: Body, reply: ChatReply) -> ChatReply | Problem:
        """The reply, if a prompt that is longer by as much as the reply counts that much more.

        The words are added to the oldest message but the system's, which is the first to go.
        """
        messages, room = list(body["messages"]), max(reply.completion_tokens, 1)
        oldest = next((i for i, each in enumerate(messages) if each["role"] != "system"), 0)
        content, words = messages[oldest].get("content") or "", " a" * (room + 1)
        # Each part is a message to Ollama.
        longer = joined(content, words) if isinstance(content, str) else joined(words, content)
        messages[oldest] = {**messages[oldest], "content": longer}
        trial = body | {"messages": messages, "max_tokens": 1}
        counted = await sender.exchange(self._connection.provider, trial)
        if isinstance(counted, Problem):
            return counted
        fits = counted.prompt_tokens >= reply.prompt_tokens + room
        return reply if fits else _overflow("the prompt and the reply")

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
