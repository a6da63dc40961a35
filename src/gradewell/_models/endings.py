"""Why a reply ended. Only an ending that is known to be complete makes its text an answer."""

from gradewell._core.errors import RowError

_SYNONYMS = {
    "stop": "end_turn stop_sequence eos eos_token end endoftext complete completed finished normal",
    "tool_calls": "tool_call tool_use",
    "length": "max_tokens max_output_tokens model_length model_context_window_exceeded",
    "content_filter": "content_filtered guardrail_intervened safety recitation blocklist "
    "prohibited_content spii model_armor image_safety sensitive",
}
_IN_OPENAIS_WORDS = {word: ours for ours, words in _SYNONYMS.items() for word in words.split()}
# A reply at its token limit and a refusal are answers of a kind: each caller decides on them.
_ANSWERS = (None, "stop", "tool_calls", "function_call", "length", "refusal")


def ending_of(reason: str | None) -> str | None:
    """A server's reason in OpenAI's words, where it has any. Some give no reason at all."""
    word = (reason or "").partition(":")[0].strip().lower()  # as in "content_filter: RECITATION"
    return _IN_OPENAIS_WORDS.get(word, word) or None


def require_answer(ending: str | None, subject: str, text: str | None = None) -> None:
    """Raises unless the reply ended in a known way. `subject` is such as "the stream"."""
    if ending == "content_filter":
        raise RowError("content_filter", f"The provider's content filter blocked {subject}.", text)
    if ending not in _ANSWERS:
        message = f'The provider ended {subject} with the reason "{ending}", so it may be partial.'
        raise RowError("cut_off", message, text)
