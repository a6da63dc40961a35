"""The protocol that each vendor's API is spoken through."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import msgspec

from gradewell._core.chat import ChatReply
from gradewell._core.settings import ConnectionOptions
from gradewell._core.values import to_json_value
from gradewell._models import addresses
from gradewell._models.problems import Problem, classify

Body = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class Endpoint:
    """Where a model's requests go, and the key that goes with them."""

    url: str
    model: str
    options: ConnectionOptions = field(hash=False)  # with the environment's address filled in
    api_key: str | None = None


class Provider(Protocol):
    """One vendor's API. It holds no state: limits, retries, the cache and accounting are shared.

    Requests come to it in OpenAI's chat format, less what the model is known to refuse.
    """

    title: str
    prefix: str | None = None  # of a MODEL string, as in ollama:NAME
    key_variables: tuple[str, ...] = ()  # the vendor's own; the first that is set counts
    least_judge_cap: int = 0  # tokens, where models think unasked, and that counts as output

    def homes(self) -> list[str]:
        """The addresses to which the keys in `key_variables` may be sent."""
        return []

    def serves(self, url: str) -> bool:
        return any(addresses.same_origin(url, home) for home in self.homes())

    def named(self, model: str, base_url: str | None) -> ConnectionOptions:
        """The connection that PREFIX:MODEL stands for."""

    def is_named_in(self, options: ConnectionOptions) -> bool:
        """Beside an address, PREFIX:MODEL is a name for a gateway with OpenAI's API to route by."""
        if options.type or options.base_url or options.azure_endpoint or options.azure_deployment:
            return False
        return bool(self.prefix) and (options.model or "").startswith(f"{self.prefix}:")

    def address(self, options: ConnectionOptions) -> Endpoint: ...

    def without_key(self, endpoint: Endpoint) -> Any:
        """The machine's own credential, if it serves. Raises if the address must have a key."""
        return None

    def encode(self, body: Body) -> Body: ...

    async def sign(self, endpoint: Endpoint, payload: bytes) -> dict[str, str]:
        """The headers of one request, with names in lower case."""
        return {"authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}

    def decode(self, body: bytes) -> ChatReply | None:
        """The reply, with its ending in OpenAI's words. None if the body holds no reply."""

    def classify(
        self,
        status: int,
        headers: Mapping[str, str],
        text: str,
        *,
        has_worked: bool,
        signs_in: bool,
    ) -> Problem:
        return classify(status, headers, text, has_worked=has_worked, signs_in=signs_in)


def env(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def to_json(body: Body) -> bytes:
    try:
        return msgspec.json.encode(body)
    except (UnicodeEncodeError, TypeError):  # half a surrogate pair, or a NumPy number
        return msgspec.json.encode(to_json_value(body))


def from_json(body: bytes, shape: type[T]) -> T | None:
    """A reply's body in this shape, or None if it has another."""
    try:
        return msgspec.json.decode(body, type=shape, strict=False)
    except (msgspec.DecodeError, ValueError, RecursionError):
        pass
    try:  # servers do send broken UTF-8, half a surrogate pair, and -Infinity as a logprob
        lenient = to_json_value(json.loads(body.decode("utf-8-sig", "replace")))
        return msgspec.convert(lenient, shape, strict=False)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
