"""Which rows a file keeps, and how much of their text, so that it stays small enough to send."""

import random
from collections.abc import Callable, Iterable, Iterator

from gradewell._reports.html.records import Record

MOST_ROWS = 5_000
MOST_CHARACTERS = 15_000_000

_LEAST_TEXT = 200


class Selection:
    """Every row if they fit. Otherwise the worst fill up to half, and a random sample the rest."""

    def __init__(self, total: int, worst: Callable[[int], Iterable[int]], sharing: int = 1) -> None:
        """`worst(n)` gives the n worst rows in order. `sharing` lists of rows are in the file."""
        room = max(MOST_ROWS // sharing, 2)
        self.total = total
        self.kept = min(total, room)
        self.shortened = 0  # texts, so far
        self._characters = MOST_CHARACTERS // sharing
        ranked = dict.fromkeys(worst(room if total <= room else room // 2))
        self._ranks = {index: rank for rank, index in enumerate(ranked)}
        self.worst = len(ranked)
        rest = [index for index in range(total) if index not in ranked]
        self._sample = set(random.Random(0).sample(rest, self.kept - self.worst))

    def __contains__(self, index: int) -> bool:
        return index in self._ranks or index in self._sample

    def rank(self, index: int) -> int:
        return self._ranks.get(index, self.worst)

    def fitted(self, records: Iterable[Record]) -> Iterator[Record]:
        """Each row has an equal share of the characters, and what the rows before it left over."""
        spare = 0
        for record in records:
            spare += self._characters // self.kept
            parts = sorted(record.long_parts(), key=lambda part: len(part.text))
            for done, part in enumerate(parts):
                room = max(spare // (len(parts) - done), _LEAST_TEXT)
                spare -= min(len(part.text), room)
                if (extra := len(part.text) - room) > _LEAST_TEXT:
                    part.text = f"{part.text[:room]}… [shortened by {extra:,} characters]"
                    self.shortened += 1
            yield record
