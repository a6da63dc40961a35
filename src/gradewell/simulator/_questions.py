"""Finding questions in a model's reply, and telling new ones from repeats."""

import json
import re
from collections import defaultdict
from typing import Any, NamedTuple

from rapidfuzz import fuzz, process

from gradewell._core.chat import ChatReply
from gradewell._core.errors import RowError
from gradewell._core.values import as_text, to_json_value
from gradewell._models.replies import json_schema_format, without_thinking
from gradewell._text.folding import blank_punctuation, fold

_SAME = 90  # RapidFuzz's similarity out of 100, whatever the order of the words
_MOST_OBJECTS = 200  # each may read to the end of the reply, so a limit keeps the time linear
_OBJECT_START = re.compile(r'\{(?=\s*")')
_NONE_TO_ASK = re.compile(r'"questions"\s*:\s*\[\s*\]')
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
_NUMBERING = re.compile(r"^(?:Q?\d{1,3}[.):]|Q:)\s+")

_TEXT = {"type": "string"}
_PAIR = json_schema_format("pair", {"question": _TEXT, "answer": _TEXT})["json_schema"]["schema"]
REPLY_FORMAT = json_schema_format("questions", {"questions": {"type": "array", "items": _PAIR}})

_decoder = json.JSONDecoder(strict=False)


class Pair(NamedTuple):
    question: str
    answer: str


def read_pairs(reply: ChatReply) -> list[Pair]:
    """Every object with a question and an answer, whatever list, fence or prose is around it."""
    text = without_thinking(reply.text)
    pairs = []
    for start in list(_OBJECT_START.finditer(text))[:_MOST_OBJECTS]:
        try:
            found = to_json_value(_decoder.raw_decode(text, start.start())[0])
        except (ValueError, RecursionError):
            continue
        fields = {key.strip().lower(): value for key, value in found.items()}
        question = _NUMBERING.sub("", _first(fields, "question", "query", "q"))
        answer = _first(fields, "answer", "ground_truth", "response", "r")
        if _normalised(question) and answer:
            pairs.append(Pair(question, answer))
    if not pairs and not _NONE_TO_ASK.search(text):
        raise RowError("unreadable", 'The reply has no JSON object with "question" and "answer".')
    return pairs


def _first(fields: dict[str, Any], *names: str) -> str:
    values = (fields.get(name) for name in names)
    return next((as_text(v).strip() for v in values if isinstance(v, str | int | float)), "")


class DistinctQuestions:
    def __init__(self) -> None:
        # Questions about 2019 and about 2020 differ, however alike they look.
        self._by_numbers: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)

    def add(self, question: str) -> bool:
        """Keep the question unless it nearly repeats an earlier one. Returns whether it was new."""
        words = _normalised(question)
        earlier = self._by_numbers[tuple(sorted(re.findall(r"\d+", words)))]
        if process.extractOne(words, earlier, scorer=fuzz.token_sort_ratio, score_cutoff=_SAME):
            return False
        earlier.append(words)
        return True


def _normalised(question: str) -> str:
    return " ".join(_PUNCTUATION.sub(" ", blank_punctuation(fold(question))).casefold().split())
