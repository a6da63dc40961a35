"""Having a model write questions with their answers, in rounds, until there are enough."""

import asyncio
import random
from collections.abc import Callable
from pathlib import Path

from gradewell._core.chat import ChatRequest
from gradewell._core.errors import RowError, RunStoppedError
from gradewell._core.values import Fields
from gradewell._models.model import Model
from gradewell._prompts.prompty import load_prompty
from gradewell.simulator._coverage import BATCH_SIZE, Coverage, Part
from gradewell.simulator._questions import REPLY_FORMAT, DistinctQuestions, Pair, read_pairs

_PROMPTS = Path(__file__).with_name("prompts")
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
        angles = _ANGLES[: max(_MOST_BARREN_ROUNDS, -(-count // BATCH_SIZE))]
        self._coverage = Coverage(documents or {"": angles}, self._chance)
        self._prompt = load_prompty(_PROMPTS / f"{'passage' if documents else 'topic'}.prompty")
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
        allowance = _TRIES_PER_QUESTION * (self.count + BATCH_SIZE)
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
        request.parameters["response_format"] = REPLY_FORMAT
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
                    row |= {"context": part.text, "source": part.source}
                self.rows.append(row)
        part.misses += len(part.questions) == before
