"""Token counts before a request is sent. Each model has its own tokenizer, so they are rough."""

from gradewell._core.chat import ChatReply, ChatRequest
from gradewell._core.errors import warn

_BYTES_PER_TOKEN = 4  # of UTF-8, which also suits scripts that take more tokens than English
_PER_MESSAGE = 4
_PER_IMAGE = 800
_ASSUMED_CAP = 1024
_SMALLEST_CONTEXT = 1000  # a lower count is a placeholder; Ollama may keep half of 2,048
_SUSPECT_SHARE = 0.6  # of the estimate; tokenizers differ by less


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


class TruncationWatch:
    """Notices a server that cuts long prompts without saying so, as Ollama does."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._has_warned = False

    def check(self, request: ChatRequest, reply: ChatReply) -> None:
        if self._has_warned or reply.prompt_tokens <= _SMALLEST_CONTEXT:
            return
        estimate = estimate_prompt_tokens(request)
        if reply.prompt_tokens < _SUSPECT_SHARE * estimate:
            self._has_warned = True
            warn(
                f"{self._label} read {reply.prompt_tokens:,} tokens of a prompt of about "
                f"{estimate:,}, so it may be cutting long rows. Raise its context length "
                "(for Ollama, OLLAMA_CONTEXT_LENGTH)."
            )
