"""The usual inputs, the other names that they go by, and guessing which columns hold them."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gradewell._core.values import is_blank
from gradewell._data.lists import items_in
from gradewell._data.paths import find_name

SPELLINGS = {
    "response": ("response", "answer"),
    "answer": ("answer", "response"),
    "query": ("query", "question"),
    "question": ("question", "query"),
    "conversation": ("conversation", "messages", "conversations"),
    "expected_actions": ("expected_actions", "ground_truth"),  # Foundry's name, and its SDK's
}
HISTORIES = ("history", "chat_history", "messages", "conversation")  # in a live conversation
# What an app may call the passages that it retrieved.
RETRIEVED = (
    *("retrieved_contexts", "retrieved_context", "retrieval_context", "contexts"),
    *("retrieved_passages", "retrieved_chunks", "retrieved_docs", "retrieved_documents"),
    *("source_documents", "passages", "chunks", "documents", "docs"),
)
_MAY_BE_IDS = {name for name in RETRIEVED if "context" not in name}
# A file's name, or ASCII with no spaces (Chinese has none either) that does not end as a sentence.
_ID = r"(?>[^,;\n]{1,120}\.(?:pdf|docx?|md|txt|html?)(?![^,;])|[!-+\--:<-~]++(?<![.!?]))"
_IDS = re.compile(rf"{_ID}(?:[,;] ?{_ID})*+")
# What Ragas, DeepEval and others call them.
# Such a column serves where there is none of the input's name.
KNOWN_COLUMNS = {
    "query": ("user_input", "input"),
    "response": ("actual_output",),
    "ground_truth": ("reference", "expected_output", "ground_truths"),
    "context": RETRIEVED,
    "retrieved_ids": ("retrieved_context_ids",),
    "relevant_ids": ("reference_context_ids",),
    "tool_calls": ("tools_called",),
    "expected_tool_calls": ("reference_tool_calls", "expected_tools"),
}
# Where DeepEval, Gemini and Ragas keep a conversation. Each may hold something else too.
MESSAGE_COLUMNS = ("turns", "contents", "user_input")
_ANSWER_NAMES = ("output", "prediction", "completion", "reply", "actual", "generated")
# Words that only suggest a role, so a person must confirm it.
LIKELY_COLUMNS = {
    "ground_truth": ("expected", "reference", "truth", "gold", "ideal", "correct", "true", "label"),
    "response": (*_ANSWER_NAMES, "bot", "chatbot", "assistant", "result"),
    "query": ("prompt", "input", "queries", "request"),
    "context": ("document", "passage", "source", "retrieved", "chunk"),
}
_TRUTH_WORDS = ("truth", "expected", "reference", "gold", "ideal")
# The app under test is never presumed to supply the truth that it is checked against.
NEVER_FROM_TARGET = (
    *("ground_truth", "baseline", "retrieval_ground_truth", "relevant_ids"),
    *("expected_tool_calls", "expected_actions", "assert"),
)

# The target's answer itself, for which the data's old one never stands in.
ONLY_FROM_TARGET = ("response", "tool_calls")

TRUE_PASSAGE = "reference_context"
# The true answer of a question that the app must decline. Files hold it, so it cannot be reworded.
NO_ANSWER = "The documents do not answer this question."

# A column gives an answer away if its name has one of these words, ends in one, or is one.
_TELLING_WORDS = {"expected", "reference", "gold", "golden", "ideal", "correct", "relevant"}
_TELLING_WORDS |= {"assert", "assertion", "qrel"}
_TELLING_ENDS = {"answer", "response", "reply", "output", "prediction", "completion"}
_TELLING_ENDS |= {"label", "solution"}
_TELLING_NAMES = ("target", "targets", "baseline", "sample", "tool_calls", "output_text")

# In the order in which they claim a column: "expected answer" is the truth, and no response.
ROLES = ("context", "ground_truth", "query", "response")

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NO_TEXT = {"id", "tokens", "score", "count", "time", "length", "url", "type", "system", "is"}
_NO_TEXT |= {"name", "version", "ids"}
_NO_TEXT |= {"tool", "tools"}  # expected_tool_calls is no true answer
_RETRIEVAL_LABELS = {"retrieval", "truth"}
_TOO_VAGUE = ("source",)


def spellings_of(key: str) -> tuple[str, ...]:
    return SPELLINGS.get(key, (key,))


def known_columns(key: str, *, with_outputs: bool = True) -> list[str]:
    """The columns that may stand for an input: those of our own exported rows, and other tools'."""
    own = spellings_of(key)
    others = [name for each in own for name in KNOWN_COLUMNS.get(each, ())]
    made = [*own, "output"] if "response" in own else [*own, *others]
    made = made if with_outputs and key not in NEVER_FROM_TARGET else []
    given = [prefix + name for name in (*own, *others) for prefix in ("inputs.", "inputs.item.")]
    return [*(f"outputs.{name}" for name in made), *others, *given]


def is_doubtful(role: str, column: str, columns: Sequence[str]) -> bool:
    """Whether a column was only guessed from its words. A lone `answer` may be the true one."""
    if role == "response" and find_name(column, ["answer"]):
        return "ground_truth" not in guess_roles(columns, has_responses=True)
    return not find_name(column.removeprefix("item."), [*spellings_of(role), *known_columns(role)])


def is_truth(key: str) -> bool:
    """Whether an input's name says that it is what the response is checked against."""
    return key in ("assert", "relevant_ids") or any(hint in key.casefold() for hint in _TRUTH_WORDS)


@functools.lru_cache(maxsize=4096)
def gives_answer_away(name: str) -> bool:
    """Whether a column's name says that it holds a true answer, or one that was given before."""
    words = [word.removesuffix("s") for word in _words(name)]
    is_telling = _TELLING_WORDS.intersection(words) or _TELLING_ENDS.intersection(words[-1:])
    if is_telling or name.startswith("outputs."):  # as in an earlier run's rows
        return True
    return "truth" in name.casefold() or bool(find_name(name, _TELLING_NAMES))


def is_unanswerable(row: Mapping[str, Any]) -> bool:
    """Whether a row, by its kind or its true answer, asks what the documents cannot answer."""
    kind = row.get("kind") or row.get("inputs.kind")
    truth = row.get("ground_truth") or row.get("inputs.ground_truth")
    if isinstance(kind, str) and kind.strip().casefold() == "unanswerable":
        return True
    return isinstance(truth, str) and truth.strip() == NO_ANSWER


def lists_ids(name: str, value: Any) -> bool:
    """Whether what goes by a name such as `docs` only points to passages, and holds no text."""
    if name.casefold() not in _MAY_BE_IDS:
        return False
    items = [value] if (listed := items_in(value)) is None else listed
    parts = [part for each in items for part in _values_in(each) if not is_blank(part)]
    return bool(parts) and all(not isinstance(p, str) or _IDS.fullmatch(p.strip()) for p in parts)


def _values_in(item: Any) -> Iterator[Any]:
    if isinstance(item, dict | list):
        for each in item.values() if isinstance(item, dict) else item:
            yield from _values_in(each)
    else:
        yield item


def is_answer(key: str) -> bool:
    """Whether an input's name says that it is the app's answer."""
    return key in (*ONLY_FROM_TARGET, *SPELLINGS["response"], *_ANSWER_NAMES)


def holds_conversations(columns: Any) -> bool:
    return any(name in columns for name in SPELLINGS["conversation"])


def guess_roles(columns: Sequence[str], *, has_responses: bool) -> dict[str, str]:
    """Each role's likely column, for a person to confirm. No column gets two roles."""
    found: dict[str, str] = {}

    def claim(role: str, column: str | None) -> None:
        if column is not None and role not in found and column not in found.values():
            found[role] = column

    for role in ROLES:
        claim(role, find_name(role, columns))
    for role in ROLES:
        for name in (*spellings_of(role), *known_columns(role, with_outputs=has_responses)):
            claim(role, find_name(name, columns) if has_responses or role != "response" else None)
    for role in ROLES:
        if role == "response" and not has_responses:
            break
        hints = [*spellings_of(role), *LIKELY_COLUMNS[role]]
        for hint in (each for each in hints if each not in _TOO_VAGUE):
            claim(role, find_name(hint, columns))
            for column in columns:
                claim(role, column if _mentions(column, hint) else None)
    for column in columns:  # an answer that is not the one under test is the true one
        is_answer = [word.removesuffix("s") for word in _words(column)] == ["answer"]
        claim("ground_truth", column if is_answer else None)
    if not has_responses:
        found.pop("response", None)
    return found


def role_of(name: str) -> str | None:
    """The role that a flow's or a template's input plays, such as the query for "question"."""
    return next(iter(guess_roles([name], has_responses=True)), None)


def _mentions(column: str, hint: str) -> bool:
    words = set(_words(column))
    is_text = not words & _NO_TEXT and not words >= _RETRIEVAL_LABELS
    return is_text and bool(words & {hint, f"{hint}s"})


def _words(column: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(column.removeprefix("inputs."))]
