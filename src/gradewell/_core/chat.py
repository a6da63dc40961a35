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


GREETING = ChatRequest([{"role": "user", "content": "Say OK."}], {"max_tokens": 16})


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
    cache_read_tokens: int = 0  # those of `prompt_tokens` that the provider had cached
    cache_write_tokens: int = 0  # and those that it has now cached, for a fee
    is_from_ollama: bool = False  # at its OpenAI address, where it cuts long prompts
    is_checked: bool = False  # for a cut prompt, as the replies that 0.1.0 cached were not

    @property
    def usage(self) -> dict[str, int]:
        read, written = self.prompt_tokens, self.completion_tokens
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def joined(first: Any, second: Any) -> Any:
    """Two messages' contents as one. Each is text, or a list of parts."""
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return [*_parts(first), *_parts(second)]


def _parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of an object with just these properties, in this order."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def json_schema_format(name: str, properties: dict[str, Any]) -> dict[str, Any]:
    """A strict `response_format` for such an object."""
    named = {"name": name, "strict": True, "schema": object_schema(properties)}
    return {"type": "json_schema", "json_schema": named}
