"""Finding the few sentences of a context, however long, that bear on a claim."""

import math
from collections import Counter
from itertools import accumulate, pairwise

from gradewell._evaluators.safety.local_grounding_words import (
    content,
    pieces,
    root,
    sentences,
    words,
)

_LONGEST_PASSAGE = 60  # words
_EVIDENCE_WORDS = 100
_CLOSE = 0.5  # the share of a claim's words in one passage
_REPEAT_WORTH = 0.25  # of a word that the evidence already holds


class Context:
    def __init__(self, text: str) -> None:
        self.passages = [p for s in sentences(text) for p in pieces(s, _LONGEST_PASSAGE)]
        self.passage_roots = [set(content(passage)) for passage in self.passages]
        in_order = [root(word) for word in words(text)]
        self.roots = set(in_order)
        self.pairs = set(pairwise(in_order))
        self._sizes = [len(passage.split()) for passage in self.passages]
        self.is_short = sum(self._sizes) <= _EVIDENCE_WORDS  # so all of it is the evidence
        self._counts = Counter(root for roots in self.passage_roots for root in roots)

    def evidence(self, claim: str) -> str:
        """The passages that together cover most of the claim's rarer words, in their own order."""
        if self.is_short:
            return " ".join(self.passages)
        worth = {
            root: math.log(1 + len(self.passages) / self._counts[root])
            for root in content(claim)
            if root in self._counts
        }
        shared = {i: sorted(roots & worth.keys()) for i, roots in enumerate(self.passage_roots)}
        chosen: list[int] = []
        room = _EVIDENCE_WORDS
        while fitting := [i for i in shared if self._sizes[i] <= room and shared[i]]:
            best = max(fitting, key=lambda i: sum(worth[root] for root in shared[i]))
            chosen.append(best)
            room -= self._sizes[best]
            for covered in shared.pop(best):
                worth[covered] *= _REPEAT_WORTH
        return " ".join(self.passages[index] for index in sorted(chosen or [0]))

    def best_of(self, ranking: list[int]) -> str:
        """As many of the first passages in `ranking` as fit, in their own order."""
        totals = accumulate(self._sizes[index] for index in ranking)
        count = sum(total <= _EVIDENCE_WORDS for total in totals)
        return " ".join(self.passages[index] for index in sorted(ranking[:count]))

    def closest(self, claim: str) -> str:
        """The one passage that holds most of the claim's words, if any holds half."""
        roots = set(content(claim))
        shared = [len(roots & passage) for passage in self.passage_roots]
        most = max(shared, default=0)
        return self.passages[shared.index(most)] if most and most >= _CLOSE * len(roots) else ""
