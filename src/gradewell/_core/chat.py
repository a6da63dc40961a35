"""A request to a chat model and its reply, independent of the provider."""

from typing import Any

from msgspec import Struct

ChatMessage = dict[str, Any]  # in OpenAI's chat format: a role, and text or a list of parts
Instructions = dict[str, list[ChatMessage]]  # the system messages of a rubric, by their hash


class ChatRequest(Struct, frozen=True):
    messages: list[ChatMessage]
    # By OpenAI's names: temperature, response_format, seed... The output cap is `max_tokens`,
    # and the client sends it under whichever name the provider reads.
    parameters: dict[str, Any] = {}


class ChatReply(Struct, frozen=True, omit_defaults=True):
    text: str
    finish_reason: str | None = None
    model: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    tool_calls: list[dict[str, Any]] | None = None
    logprobs: list[dict[str, Any]] | None = None  # the text in pieces, with the odds of digits
    vectors: list[list[float]] | None = None  # an embedding model's, one for each message
    seconds: float = 0.0  # of the request that succeeded, without any wait or retry before it
