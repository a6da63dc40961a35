"""Counting what two token sequences share. An item counts as often as both sides have it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

_LONGEST_BIT_ROW = 1024  # past this, wide integers cost more than counting tuples


def shared_count(first: Iterable[Hashable], second: Iterable[Hashable]) -> int:
    unused = dict(Counter(second))  # a plain dict is much faster to index
    shared = 0
    for item in first:
        if count := unused.get(item):
            unused[item] = count - 1
            shared += 1
    return shared


def shared_ngrams(first: list[str], second: list[str], order: int) -> int:
    return shared_count(_ngrams(first, order), _ngrams(second, order))


def shared_ngrams_to_four(first: list[str], second: list[str]) -> list[int]:
    """`shared_ngrams` of orders 1 to 4, in one pass and twice as fast on texts of usual length.

    Each position of `second` is a bit. `ends_n` marks where the n-gram that ends at the current
    token also ends in `second`, and each match uses up one bit of `free_n`.
    """
    if len(second) > _LONGEST_BIT_ROW:
        return [shared_ngrams(first, second, order) for order in (1, 2, 3, 4)]
    places = _places(second)
    free_1 = free_2 = free_3 = free_4 = (1 << len(second)) - 1
    ends_1 = ends_2 = ends_3 = 0
    for here in map(places.get, first):
        if not here:
            ends_1 = 0
            continue
        if usable := here & free_1:
            free_1 ^= usable & -usable
        if pairs := ends_1 and here & (ends_1 << 1):
            if usable := pairs & free_2:
                free_2 ^= usable & -usable
            if triples := here & (ends_2 << 1):
                if usable := triples & free_3:
                    free_3 ^= usable & -usable
                if usable := here & (ends_3 << 1) & free_4:
                    free_4 ^= usable & -usable
            ends_3 = triples
        ends_1, ends_2 = here, pairs
    return [len(second) - free.bit_count() for free in (free_1, free_2, free_3, free_4)]


def ngram_count(length: int, order: int) -> int:
    return length - order + 1 if length >= order else 0


def _ngrams(tokens: list[str], order: int) -> Iterator[tuple[str, ...]]:
    return zip(*[tokens[start:] for start in range(order)], strict=False)


def _places(tokens: list[str]) -> dict[str, int]:
    places: dict[str, int] = {}
    bit = 1
    for token in tokens:
        places[token] = places[token] | bit if token in places else bit
        bit += bit
    return places
