"""Having a model write questions with their answers, in rounds, until there are enough."""

import asyncio
import heapq
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rapidfuzz import fuzz, process

from gradewell._core.chat import ChatReply, ChatRequest, json_schema_format, object_schema
from gradewell._core.errors import InputError, RowError, RunStoppedError, did_you_mean
from gradewell._core.values import Fields, as_text, to_json_value
from gradewell._data.input_names import NO_ANSWER, TRUE_PASSAGE
from gradewell._models.model import Model
from gradewell._models.replies import read_json_object, without_thinking
from gradewell._prompts.prompty import load_prompty
from gradewell._text.folding import blank_punctuation, fold
from gradewell.simulator._documents import Passage, PassageIndex

T = TypeVar("T")

_BATCH_SIZE = 5  # questions asked for in one request
_REQUESTS_PER_ROUND = 32
_MOST_MISSES = 2
_PASSAGES_CHECKED = 4  # for an answer to an unanswerable question, beside its own

_SAME = 90  # RapidFuzz's similarity out of 100, whatever the order of the words
_MOST_OBJECTS = 200  # each may read to the end of the reply, so a limit keeps the time linear
_OBJECT_START = re.compile(r'\{(?=\s*")')
_NONE_TO_ASK = re.compile(r'"questions"\s*:\s*\[\s*\]')
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
_NUMBERING = re.compile(r"^(?:Q?\d{1,3}[.):]|Q:)\s+")

_TEXT = {"type": "string"}
_CHECK_FORMAT = json_schema_format("check", {"reason": _TEXT, "answered": {"type": "boolean"}})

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


@dataclass(frozen=True)
class Kind:
    """A kind of question."""

    name: str
    prompt: str
    fields: tuple[str, ...]  # what the model writes for each question, in order
    synonyms: tuple[str, ...] = ()  # in letters and digits only


SIMPLE = Kind("simple", "passage", ("question", "answer"), ("answerable", "plain", "singlehop"))
UNANSWERABLE = Kind("unanswerable", "unanswerable", ("question",), ("noanswer",))
MULTI_HOP = Kind("multi-hop", "multi_hop", ("question", "answer"), ("twopassage", "twohop"))
FOLLOW_UP = Kind("follow-up", "follow_up", ("opening", "follow_up", "answer"), ("multiturn",))
_KINDS = (SIMPLE, UNANSWERABLE, MULTI_HOP, FOLLOW_UP)


def kinds_named(given: str | Iterable[str] | None) -> list[Kind]:
    """Simple questions and the kinds that are named. Each name may be several, between commas."""
    if given is None:
        return [SIMPLE]
    texts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    spellings = {
        spelling: [kind]
        for kind in _KINDS
        for spelling in (kind.name.replace("-", ""), *kind.synonyms)
    } | {"all": list(_KINDS)}
    chosen = {SIMPLE}
    for name in (name.strip() for text in texts for name in str(text).split(",")):
        if kinds := spellings.get(re.sub(r"[\W_]", "", name.lower()).removesuffix("s")):
            chosen.update(kinds)
        elif name:
            names = [kind.name for kind in _KINDS[1:]]
            raise InputError(
                f'There is no kind of question "{name}".{did_you_mean(name, names)} '
                f"The kinds are {', '.join(names)}, or all."
            )
    return [kind for kind in _KINDS if kind in chosen]


@dataclass(eq=False)
class Part:
    """A passage of a document, or one angle on a topic."""

    passage: Passage
    questions: list[str] = field(default_factory=list)
    misses: int = 0  # requests that gave no new question
    related: Passage | None = None  # the second passage of a multi-hop question


class Coverage:
    """Decides what to ask about next, so that questions spread evenly over the material."""

    def __init__(self, sources: dict[str, list[Passage]], chance: random.Random) -> None:
        self._sources = [
            _spread([Part(passage) for passage in sources[name]], chance)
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


class Draft(NamedTuple):
    turns: tuple[str, ...]  # the question, after the one that it follows up on
    answer: str

    @property
    def text(self) -> str:
        return " ".join(self.turns)


def read_pairs(reply: ChatReply) -> list[Pair]:
    return [Pair(draft.text, draft.answer) for draft in _read_drafts(SIMPLE, reply)]


def _read_drafts(kind: Kind, reply: ChatReply) -> list[Draft]:
    """Every object with the kind's fields, whatever list, fence or prose is around it."""
    text = without_thinking(reply.text)
    drafts = []
    for start in list(_OBJECT_START.finditer(text))[:_MOST_OBJECTS]:
        try:
            found = to_json_value(_decoder.raw_decode(text, start.start())[0])
        except (ValueError, RecursionError):
            continue
        fields = {key.strip().lower(): value for key, value in found.items()}
        asked = [_first(fields, "question", "query", "q")]
        if kind is FOLLOW_UP:
            asked = [_first(fields, "opening") or asked[0], _first(fields, "follow_up")]
        turns = tuple(_NUMBERING.sub("", each) for each in asked)
        answer = _first(fields, "answer", "ground_truth", "response", "r")
        answer = NO_ANSWER if kind is UNANSWERABLE else answer
        if all(map(_normalised, turns)) and answer:
            drafts.append(Draft(turns, answer))
    if not drafts and not _NONE_TO_ASK.search(text):
        keys = " and ".join(f'"{key}"' for key in kind.fields)
        raise RowError("unreadable", f"The reply has no JSON object with {keys}.")
    return drafts


def _read_answered(reply: ChatReply) -> bool:
    answered = read_json_object(reply.text, required=["answered"])["answered"]
    if not isinstance(answered, bool):
        raise RowError("unreadable", '"answered" must be true or false.')
    return answered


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

    With `documents`, their passages by path, a topic only narrows what is asked. Without, the
    questions are simple ones.
    """

    def __init__(
        self,
        model: Model,
        count: int,
        topic: str | None,
        documents: dict[str, list[Passage]] | None,
        seed: int | None,
        kinds: Sequence[Kind] = (SIMPLE,),
    ) -> None:
        self.rows: list[Fields] = []
        self.count = count
        self._model = model
        self._topic = topic
        self._documents = documents or {}
        self._is_seeded = seed is not None
        self._chance = random.Random(seed)
        # A few questions need few angles, and so few requests.
        angles = _ANGLES[: max(_MOST_BARREN_ROUNDS, -(-count // _BATCH_SIZE))]
        material = documents or {"": [Passage(angle, "") for angle in angles]}
        self._coverage = {kind: Coverage(material, self._chance) for kind in kinds}
        # Equal shares. What is left over goes to the last kinds, which the user named.
        self._lacking = {kind: (count + rank) // len(kinds) for rank, kind in enumerate(kinds)}
        names = [*(kind.prompt for kind in kinds), "answered"] if documents else ["topic"]
        self._prompts = {name: load_prompty(PROMPTS / f"{name}.prompty") for name in names}
        self._distinct = DistinctQuestions()
        self._shown: list[str] = []  # every distinct question, those that were dropped too
        self._obstacle = ""
        if MULTI_HOP in kinds and len(self._index.passages) < 2:
            raise InputError(
                "A multi-hop question needs two passages, but the documents hold only one. "
                "Give more documents, or leave that kind out."
            )

    @cached_property
    def _index(self) -> PassageIndex:
        return PassageIndex(passage for each in self._documents.values() for passage in each)

    @property
    def shortfall(self) -> str | None:
        """Why there are fewer rows than were asked for, if so."""
        if len(self.rows) == self.count:
            return None
        written = f"Only {len(self.rows):,} of {self.count:,} distinct questions were written"
        if len(self._lacking) > 1:
            lacking = (f"{count:,} {kind.name}" for kind, count in self._lacking.items() if count)
            written += f" (missing: {', '.join(lacking)})"
        cause = self._obstacle or (
            "The model found nothing new to ask. Ask for fewer, or give it more to go on."
        )
        return f"{written}. {cause}"

    async def run(self, on_round: Callable[[], None] = lambda: None) -> None:
        """Raises RunStoppedError if not one question could be written."""
        allowance = _TRIES_PER_QUESTION * (self.count + _BATCH_SIZE)
        barren_rounds = 0
        try:
            while allowance > 0 and barren_rounds < _MOST_BARREN_ROUNDS:
                before = len(self.rows)
                plan = {k: each.next_round(self._lacking[k]) for k, each in self._coverage.items()}
                if not any(plan.values()):
                    break
                self._obstacle = ""
                for kind, batches in plan.items():
                    await self._round(kind, batches)
                    allowance -= batches.total()
                barren_rounds = 0 if len(self.rows) > before else barren_rounds + 1
                on_round()
        except RunStoppedError as error:
            if not self.rows:
                raise
            self._obstacle = str(error)
        if not self.rows:
            raise RunStoppedError(f"No question was written. {self._obstacle}".strip())

    async def _round(self, kind: Kind, batches: dict[Part, int]) -> None:
        had = {part: len(part.questions) for part in batches}
        parts = [part for part in batches if kind is not MULTI_HOP or self._pair_up(part)]
        read = partial(_read_drafts, kind)
        writing = [self._model.ask(self._request(kind, p, batches[p]), read) for p in parts]
        unchecked = []
        for part, drafts in self._replies(parts, await _settled(writing)):
            for draft in self._new(drafts, batches[part]):
                if kind is UNANSWERABLE:
                    unchecked.append((part, draft))
                else:
                    self._keep(kind, part, draft)
        checking = [self._model.ask(self._check(*each), _read_answered) for each in unchecked]
        for (part, draft), is_answered in self._replies(unchecked, await _settled(checking)):
            if is_answered:
                self._obstacle = "The documents answer what the model wrote as unanswerable."
            else:
                self._keep(kind, part, draft)
        for part, count in had.items():
            part.misses += len(part.questions) == count

    def _replies(self, asked: Sequence[T], results: Sequence[Any]) -> Iterator[tuple[T, Any]]:
        """The readable replies, and then any fatal error, so that those beside it are kept.

        They come in the order of asking, not of arrival, so the same replies give the same rows.
        """
        fatal = None
        for each, result in zip(asked, results, strict=True):
            if isinstance(result, RowError):
                self._obstacle = f"The last failure was: {result.message}"
            elif isinstance(result, BaseException):
                fatal = fatal or result
            else:
                yield each, result[0]
        if fatal:
            raise fatal

    def _pair_up(self, part: Part) -> bool:
        """Give it the closest other passage, or after a miss the next. Returns whether one is."""
        found = self._index.closest(part.passage.text, part.misses + 1, besides=part.passage)
        if not found:
            self._obstacle = "Some passages have no word in common with any other."
            return False
        part.related = found[-1]
        return True

    def _request(self, kind: Kind, part: Part, size: int) -> ChatRequest:
        latest = self._shown[-_QUESTIONS_SHOWN:]
        shown = list(dict.fromkeys([*part.questions[::-1], *latest[::-1]]))[:_QUESTIONS_SHOWN]
        values = {
            "passage" if self._documents else "angle": part.passage.text,
            **({"related": part.related.text} if part.related else {}),
            "topic": self._topic,
            "count": size,
            "existing": "\n".join(shown),
        }
        items = object_schema(dict.fromkeys(kind.fields, _TEXT))
        form = json_schema_format("questions", {"questions": {"type": "array", "items": items}})
        return self._filled(kind.prompt if self._documents else "topic", values, form)

    def _check(self, part: Part, draft: Draft) -> ChatRequest:
        """Asks whether a question that is meant to have no answer has one after all."""
        others = self._index.closest(draft.text, _PASSAGES_CHECKED, besides=part.passage)
        passages = "\n\n".join(each.text for each in (part.passage, *others))
        values = {"passages": passages, "question": draft.text}
        return self._filled("answered", values, _CHECK_FORMAT)

    def _filled(self, prompt: str, values: Fields, reply_format: Fields) -> ChatRequest:
        request = self._prompts[prompt].request(values)
        request.parameters["response_format"] = reply_format
        if self._is_seeded:  # a new one each time, or a second try would repeat the first
            request.parameters["seed"] = self._chance.randrange(2**31)
        return request

    def _new(self, drafts: list[Draft], most: int) -> list[Draft]:
        new: list[Draft] = []
        for draft in drafts:
            if len(new) < most and self._distinct.add(draft.text):
                new.append(draft)
                self._shown.append(draft.text)
        return new

    def _keep(self, kind: Kind, part: Part, draft: Draft) -> None:
        part.questions.append(draft.text)
        self._lacking[kind] -= 1
        row: Fields = {"id": f"q{len(self.rows) + 1}", "query": draft.turns[-1]}
        row["ground_truth"] = draft.answer
        if self._documents:
            passages = [part.passage, *filter(None, [part.related])]
            sources = list(dict.fromkeys(each.source for each in passages))
            row[TRUE_PASSAGE] = "\n\n".join(each.text for each in passages)
            row |= {"source": sources if sources[1:] else sources[0], "kind": kind.name}
        if kind is FOLLOW_UP:
            row["turns"] = list(draft.turns)
        self.rows.append(row)


async def _settled(calls: Iterable[Awaitable[T]]) -> list[T | BaseException]:
    return await asyncio.gather(*calls, return_exceptions=True)
