"""Counting what two token sequences share."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence


def shared_count(first: Iterable[Hashable], second: Iterable[Hashable]) -> int:
    """The size of the multiset intersection."""
    unused = dict(Counter(second))  # a plain dict is much faster to index
    shared = 0
    for item in first:
        if count := unused.get(item):
            unused[item] = count - 1
            shared += 1
    return shared


def shared_ngrams(first: list[str], second: list[str], order: int) -> int:
    """How many n-grams the two share, counting each as often as both have it."""
    if order == 1:
        return shared_count(first, second)
    ours, theirs = _ngrams(first, order), _ngrams(second, order)
    distinct = set(ours)
    common = distinct.intersection(theirs)
    if not common or len(distinct) == len(ours):
        return len(common)
    return shared_count(filter(common.__contains__, ours), filter(common.__contains__, theirs))


def ngram_count(length: int, order: int) -> int:
    return length - order + 1 if length >= order else 0


def _ngrams(tokens: list[str], order: int) -> Sequence[tuple[str, ...]]:
    return list(zip(*[tokens[start:] for start in range(order)], strict=False))
