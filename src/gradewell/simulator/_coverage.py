"""Deciding what to ask about next, so that questions spread evenly over the material."""

import heapq
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

BATCH_SIZE = 5  # questions asked for in one request
_REQUESTS_PER_ROUND = 32
_MOST_MISSES = 2


@dataclass(eq=False)
class Part:
    """A passage of a document, or one angle on a topic."""

    source: str
    text: str
    questions: list[str] = field(default_factory=list)
    misses: int = 0  # requests that gave no new question


class Coverage:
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
        for extra in range(BATCH_SIZE)
    ]
    yield from (parts[rank] for _, rank in sorted(turns))


def _spread(items: Sequence[T], chance: random.Random) -> list[T]:
    """An order in which the first few, however many, come from all over the sequence."""
    count, start = len(items), chance.randrange(len(items))
    ranks = sorted(range(count), key=lambda rank: f"{rank:032b}"[::-1])
    return [items[(start + rank) % count] for rank in ranks]
