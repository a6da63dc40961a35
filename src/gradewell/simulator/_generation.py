"""Having a model write questions with their answers, in rounds, until there are enough."""

import asyncio
import heapq
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rapidfuzz import fuzz, process

from gradewell._core.chat import ChatReply, ChatRequest, json_schema_format, object_schema
from gradewell._core.errors import RowError, RunStoppedError
from gradewell._core.values import Fields, as_text, to_json_value
from gradewell._data.input_names import TRUE_PASSAGE
from gradewell._models.model import Model
from gradewell._models.replies import without_thinking
from gradewell._prompts.prompty import load_prompty
from gradewell._text.folding import blank_punctuation, fold

T = TypeVar("T")

_BATCH_SIZE = 5  # questions asked for in one request
_REQUESTS_PER_ROUND = 32
_MOST_MISSES = 2

_SAME = 90  # RapidFuzz's similarity out of 100, whatever the order of the words
_MOST_OBJECTS = 200  # each may read to the end of the reply, so a limit keeps the time linear
_OBJECT_START = re.compile(r'\{(?=\s*")')
_NONE_TO_ASK = re.compile(r'"questions"\s*:\s*\[\s*\]')
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
_NUMBERING = re.compile(r"^(?:Q?\d{1,3}[.):]|Q:)\s+")

_TEXT = {"type": "string"}
_PAIR = object_schema({"question": _TEXT, "answer": _TEXT})
_REPLY_FORMAT = json_schema_format("questions", {"questions": {"type": "array", "items": _PAIR}})

_decoder = json.JSONDecoder(strict=False)

PROMPTS = Path(__file__).with_name("prompts")
_MOST_BARREN_ROUNDS = 4  # in a row
_TRIES_PER_QUESTION = 5
_QUESTIONS_SHOWN = 40

# Requests that run side by side cannot see each other's questions, so each gets its own angle.
_ANGLES = [
    "basic facts and the meaning of terms",
    "how to get a particular thing done",
    "causes and reasons",
    "differences, and choosing between options",
    "things that go wrong, and their remedies",
    "limits, exceptions and unusual cases",
    "beliefs that are common but mistaken",
    "a concrete situation that the asker describes",
]


@dataclass(eq=False)
class Part:
    """A passage of a document, or one angle on a topic."""

    source: str
    text: str
    questions: list[str] = field(default_factory=list)
    misses: int = 0  # requests that gave no new question


class Coverage:
    """Decides what to ask about next, so that questions spread evenly over the material."""

    def __init__(self, sources: dict[str, list[str]], chance: random.Random) -> None:
        self._sources = [
            _spread([Part(name, text) for text in sources[name]], chance)
            for name in _spread(list(sources), chance)
        ]

    def next_round(self, wanted: int) -> Counter[Part]:
        """How many questions to ask of which parts. Each goes to the source that has fewest."""
        batches: Counter[Part] = Counter()
        queue = [(_load(parts), rank, _turns(parts)) for rank, parts in enumerate(self._sources)]
        heapq.heapify(queue)
        while queue and batches.total() < wanted:
            load, rank, turns = heapq.heappop(queue)
            if part := next(turns, None):
                if part not in batches and len(batches) == _REQUESTS_PER_ROUND:
                    break
                batches[part] += 1
                heapq.heappush(queue, (load + 1, rank, turns))
        return batches


def _load(parts: list[Part]) -> int:
    """A source keeps its share after one miss. With more, the others take it over."""
    misses = sum(part.misses for part in parts)
    return sum(len(part.questions) for part in parts) + max(0, misses - 1)


def _turns(parts: list[Part]) -> Iterator[Part]:
    """The part for each further question of a source, the least used first."""
    turns = [
        (len(part.questions) + part.misses + extra, rank)
        for rank, part in enumerate(parts)
        if part.misses < _MOST_MISSES
        for extra in range(_BATCH_SIZE)
    ]
    yield from (parts[rank] for _, rank in sorted(turns))


def _spread(items: Sequence[T], chance: random.Random) -> list[T]:
    """An order in which the first few, however many, come from all over the sequence."""
    count, start = len(items), chance.randrange(len(items))
    ranks = sorted(range(count), key=lambda rank: f"{rank:032b}"[::-1])
    return [items[(start + rank) % count] for rank in ranks]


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


class Generation:
    """`rows` grows as `run` goes on, so it holds what was paid for even after an interruption.

    With `documents`, their passages by path, a topic only narrows what is asked.
    """

    def __init__(
        self,
        model: Model,
        count: int,
        topic: str | None,
        documents: dict[str, list[str]] | None,
        seed: int | None,
    ) -> None:
        self.rows: list[Fields] = []
        self.count = count
        self._model = model
        self._topic = topic
        self._has_documents = documents is not None
        self._is_seeded = seed is not None
        self._chance = random.Random(seed)
        # A few questions need few angles, and so few requests.
        angles = _ANGLES[: max(_MOST_BARREN_ROUNDS, -(-count // _BATCH_SIZE))]
        self._coverage = Coverage(documents or {"": angles}, self._chance)
        self._prompt = load_prompty(PROMPTS / f"{'passage' if documents else 'topic'}.prompty")
        self._distinct = DistinctQuestions()
        self._obstacle = ""

    @property
    def shortfall(self) -> str | None:
        """Why there are fewer rows than were asked for, if so."""
        if len(self.rows) == self.count:
            return None
        cause = self._obstacle or (
            "The model found nothing new to ask. Ask for fewer, or give it more to go on."
        )
        return f"Only {len(self.rows):,} of {self.count:,} distinct questions were written. {cause}"

    async def run(self, on_round: Callable[[], None] = lambda: None) -> None:
        """Raises RunStoppedError if not one question could be written."""
        allowance = _TRIES_PER_QUESTION * (self.count + _BATCH_SIZE)
        barren_rounds = 0
        try:
            while allowance > 0 and barren_rounds < _MOST_BARREN_ROUNDS:
                before = len(self.rows)
                if not (batches := self._coverage.next_round(self.count - before)):
                    break
                await self._round(batches)
                allowance -= batches.total()
                barren_rounds = 0 if len(self.rows) > before else barren_rounds + 1
                on_round()
        except RunStoppedError as error:
            if not self.rows:
                raise
            self._obstacle = str(error)
        if not self.rows:
            raise RunStoppedError(f"No question was written. {self._obstacle}".strip())

    async def _round(self, batches: dict[Part, int]) -> None:
        requests = [self._request(part, size) for part, size in batches.items()]
        asking = (self._model.ask(request, read_pairs) for request in requests)
        results = await asyncio.gather(*asking, return_exceptions=True)
        self._obstacle = ""
        fatal = None
        # In the order of asking, not of arrival, so that the same replies give the same rows.
        for (part, size), result in zip(batches.items(), results, strict=True):
            if isinstance(result, RowError):
                self._obstacle = f"The last failure was: {result.message}"
                part.misses += 1
            elif isinstance(result, BaseException):
                fatal = fatal or result
            else:
                self._keep(part, result[0], size)
        if fatal:
            raise fatal

    def _request(self, part: Part, size: int) -> ChatRequest:
        latest = [row["query"] for row in self.rows[-_QUESTIONS_SHOWN:]]
        shown = list(dict.fromkeys([*part.questions[::-1], *latest[::-1]]))[:_QUESTIONS_SHOWN]
        request = self._prompt.request(
            {
                "passage" if self._has_documents else "angle": part.text,
                "topic": self._topic,
                "count": size,
                "existing": "\n".join(shown),
            }
        )
        request.parameters["response_format"] = _REPLY_FORMAT
        if self._is_seeded:  # a new one each time, or a second try would repeat the first
            request.parameters["seed"] = self._chance.randrange(2**31)
        return request

    def _keep(self, part: Part, pairs: list[Pair], most: int) -> None:
        before = len(part.questions)
        for question, answer in pairs:
            if len(part.questions) - before < most and self._distinct.add(question):
                part.questions.append(question)
                row = {"id": f"q{len(self.rows) + 1}", "query": question, "ground_truth": answer}
                if self._has_documents:
                    row |= {TRUE_PASSAGE: part.text, "source": part.source}
                self.rows.append(row)
        part.misses += len(part.questions) == before
