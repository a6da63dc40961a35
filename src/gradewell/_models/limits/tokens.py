"""Token counts before a request is sent. Each model has its own tokenizer, so they are rough."""

import re

from gradewell._core.chat import ChatRequest

_BYTES_PER_TOKEN = 4  # of UTF-8, which also suits scripts that take more tokens than English
_PER_MESSAGE = 4
_PER_IMAGE = 800
_ASSUMED_CAP = 1024
_TOKENS_PER_WORD = 0.9  # at the least; English takes about 1.3
_UNSPACED = re.compile("[\u3040-\u30ff\u4e00-\u9fff]{3}")  # a long word of Chinese or Japanese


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


def fewest_prompt_tokens(request: ChatRequest) -> int:
    """A floor under any tokenizer's count. Bytes give none: a run of spaces may be one token."""
    words = 0
    for message in request.messages:
        content = message.get("content") or ""
        for part in content if isinstance(content, list) else [{"text": content}]:
            text = part.get("text", "")
            words += len((text if text.isascii() else _UNSPACED.sub("a ", text)).split())
    return int(words * _TOKENS_PER_WORD)


def output_cap(request: ChatRequest) -> int:
    """The most tokens that the reply may have, or a guess where that is left to the server."""
    caps = (request.parameters.get(name) for name in ("max_tokens", "max_completion_tokens"))
    return next((cap for cap in caps if isinstance(cap, int)), _ASSUMED_CAP)
