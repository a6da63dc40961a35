"""The arithmetic of a ranking. A gain is what a result is worth, and 0 if it is not relevant."""

import math
from collections.abc import Iterable, Sequence

MOST_DOCUMENTS = 10_000  # in one row's list


def share(part: float, whole: float) -> float:
    return min(part / whole, 1.0) if whole else 0.0


def ndcg(gains: Sequence[float], available: Iterable[float], k: int | None) -> float:
    """The discounted gain of the first k, as a share of that of the best possible ranking."""
    return share(_dcg(gains[:k]), _dcg(sorted(available, reverse=True)[:k]))


def _dcg(gains: Sequence[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


def relevant_ranks(gains: Sequence[float]) -> list[int]:
    """Counted from 1."""
    return [rank for rank, gain in enumerate(gains, 1) if gain > 0]


def average_precision(gains: Sequence[float]) -> float:
    """The mean of the precisions at each relevant result, so 1 if those all come first."""
    ranks = relevant_ranks(gains)
    return share(sum(hits / rank for hits, rank in enumerate(ranks, 1)), len(ranks))
