"""The usual inputs, and the other names that they go by."""

from typing import Any

SPELLINGS = {
    "response": ("response", "answer"),
    "answer": ("answer", "response"),
    "query": ("query", "question"),
    "question": ("question", "query"),
    "conversation": ("conversation", "messages"),
}
LIKELY_COLUMNS = {
    "ground_truth": ("expected", "reference", "truth", "gold", "label", "ideal", "correct"),
    "response": ("output", "prediction", "completion", "reply", "actual", "generated"),
    "query": ("prompt", "input", "queries", "request"),
    "context": ("document", "passage", "source", "retrieved", "chunk"),
}
_TRUTH_WORDS = ("truth", "expected", "reference", "gold", "ideal")
# The app under test is never presumed to supply the truth that it is checked against.
NEVER_FROM_TARGET = ("ground_truth", "baseline", "expected_tool_calls", "retrieval_ground_truth")


def spellings_of(key: str) -> tuple[str, ...]:
    return SPELLINGS.get(key, (key,))


def is_truth(key: str) -> bool:
    """Whether an input's name says that it is what the response is checked against."""
    return any(hint in key.casefold() for hint in _TRUTH_WORDS)


def holds_conversations(columns: Any) -> bool:
    return any(name in columns for name in SPELLINGS["conversation"])
