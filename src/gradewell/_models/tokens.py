"""Token counts before a request is sent. Each model has its own tokenizer, so they are rough."""

from gradewell._core.chat import ChatRequest

_BYTES_PER_TOKEN = 4  # of UTF-8, which also suits scripts that take more tokens than English
_PER_MESSAGE = 4
_PER_IMAGE = 800
_ASSUMED_CAP = 1024


def estimate_tokens(text: str) -> int:
    size = len(text) if text.isascii() else len(text.encode("utf-8", "replace"))
    return -(-size // _BYTES_PER_TOKEN)


def estimate_prompt_tokens(request: ChatRequest) -> int:
    total = 0
    for message in request.messages:
        content = message.get("content") or ""
        parts = content if isinstance(content, list) else [{"text": content}]
        total += _PER_MESSAGE
        total += sum(estimate_tokens(p["text"]) if "text" in p else _PER_IMAGE for p in parts)
    return total


def output_cap(request: ChatRequest) -> int:
    """The most tokens that the reply may have, or a guess where that is left to the server."""
    caps = (request.parameters.get(name) for name in ("max_tokens", "max_completion_tokens"))
    return next((cap for cap in caps if isinstance(cap, int)), _ASSUMED_CAP)
