"""Notices a server that cuts long prompts without saying so, as Ollama does."""

from gradewell._core.chat import ChatReply, ChatRequest
from gradewell._core.errors import warn
from gradewell._models.tokens import estimate_prompt_tokens

_SMALLEST_CONTEXT = 1000  # a lower count is a placeholder; Ollama may keep half of 2,048
_SUSPECT_SHARE = 0.6  # of the estimate; tokenizers differ by less


class TruncationWatch:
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
