"""What two token sequences share: n-grams, and longest common subsequences (LCS)."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache

_LONGEST_BIT_ROW = 1024  # past this, wide integers cost more than counting tuples
_BLOCK = 512  # columns of the LCS table held at once
_MIRRORED_BYTES = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def shared_count(first: Iterable[Hashable], second: Iterable[Hashable]) -> int:
    """An item counts as often as both sides have it."""
    unused = dict(Counter(second))  # a plain dict is much faster to index
    shared = 0
    for item in first:
        if count := unused.get(item):
            unused[item] = count - 1
            shared += 1
    return shared


def shared_ngrams(first: list[str], second: list[str], order: int) -> int:
    return shared_count(ngrams(first, order), ngrams(second, order))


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


def ngrams(tokens: list[str], order: int) -> Iterator[tuple[str, ...]]:
    return zip(*[tokens[start:] for start in range(order)], strict=False)


def _places(tokens: list[str]) -> dict[str, int]:
    places: dict[str, int] = {}
    bit = 1
    for token in tokens:
        places[token] = places[token] | bit if token in places else bit
        bit += bit
    return places


def lcs_length(first: list[str], second: list[str]) -> int:
    import rapidfuzz  # slow to import, and only ROUGE-L needs it

    return rapidfuzz.distance.LCSseq.similarity(first, second)  # by 64-bit hashes of the words


def union_lcs(reference: list[list[str]], response: list[list[str]]) -> list[str]:
    """The reference words that lie on the LCS of their line with any response line."""
    lines = _PackedLines(reference)
    union = 0
    for words in dict.fromkeys(map(tuple, response)):
        union |= lines.trace(words)
    return lines.words_at(union)


class _PackedLines:
    """All reference lines as one row of bits, so that one integer operation serves every line.

    Each word has a bit, and an empty slot before each line stops carries. A column of the LCS table
    (Hyyrö, 2004) has a bit set where the table does not grow. Tracing back moves towards a line's
    start, against the direction of a carry, so it works on mirrored bits.
    """

    def __init__(self, lines: list[list[str]]) -> None:
        self._slots: list[str] = []
        self._positions: dict[str, list[int]] = {}
        ends = []
        for line in filter(None, lines):
            self._slots.append("")
            for word in line:
                self._positions.setdefault(word, []).append(len(self._slots))
                self._slots.append(word)
            ends.append(len(self._slots) - 1)
        self._bytes = len(self._slots) // 8 + 1
        self._all_words = self._bits(at for at, word in enumerate(self._slots) if word)
        self._line_ends = self._mirror(self._bits(ends))
        self._matches = lru_cache(maxsize=2 * _BLOCK)(self._find)

    def trace(self, words: tuple[str, ...]) -> int:
        """Mirrored bits of each line's LCS with `words`, ties broken as rouge-score breaks them."""
        cursors, taken = self._line_ends, 0
        for word, column in self._columns_backwards(words):
            matches, mirrored_matches = self._matches(word)
            passable = self._mirror(column & ~matches)
            cursors = (passable + cursors) & ~passable  # each runs on to a match or a growth
            hits = cursors & mirrored_matches
            taken |= hits
            cursors += hits
        return taken

    def words_at(self, mirrored: int) -> list[str]:
        digits = f"{mirrored:0{self._bytes * 8}b}"
        return [word for word, digit in zip(self._slots, digits, strict=False) if digit == "1"]

    def _columns_backwards(self, words: tuple[str, ...]) -> Iterator[tuple[str, int]]:
        """Keeps one column a block and computes the others again, to bound memory."""
        blocks = [words[start : start + _BLOCK] for start in range(0, len(words), _BLOCK)]
        starts = [self._all_words]
        for block in blocks[:-1]:
            starts.append(self._columns(starts[-1], block)[-1])
        for block in reversed(blocks):
            yield from zip(block[::-1], self._columns(starts.pop(), block)[::-1], strict=True)

    def _columns(self, column: int, words: tuple[str, ...]) -> list[int]:
        columns = []
        for word in words:
            if usable := column & self._matches(word)[0]:
                column = ((column + usable) | (column ^ usable)) & self._all_words
            columns.append(column)
        return columns

    def _find(self, word: str) -> tuple[int, int]:
        if word not in self._positions:
            return 0, 0
        bits = self._bits(self._positions[word])
        return bits, self._mirror(bits)

    def _bits(self, positions: Iterable[int]) -> int:
        row = bytearray(self._bytes)
        for position in positions:
            row[position >> 3] |= 1 << (position & 7)
        return int.from_bytes(row, "little")

    def _mirror(self, bits: int) -> int:
        return int.from_bytes(bits.to_bytes(self._bytes, "little").translate(_MIRRORED_BYTES))
