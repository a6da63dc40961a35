"""METEOR's pairing of response words with reference words."""

from gradewell._text.memo import Memo
from gradewell._text.porter import stem


def _synonyms(word: str) -> tuple[str, ...]:
    from gradewell._text.wordnet import synonyms  # only METEOR pays for this import

    return synonyms(word)


_STEMS = Memo(stem, budget=2_000_000, size=len)  # about 50,000 words each
_SYNONYMS = Memo(_synonyms, budget=2_000_000, size=len)

_UNPAIRED = -2  # no position follows it


def align(response: list[str], reference: list[str]) -> tuple[int, int]:
    """The number of paired words, and of the chunks (runs adjacent on both sides) that they form.

    Words pair when equal, then by stem, then as synonyms. Each pass walks the response backwards
    and takes the last free reference word that fits.
    """
    partners = [_UNPAIRED] * len(response)
    free: dict[str, list[int]] = {}
    for position, word in enumerate(map(str.lower, reference)):
        if word in free:
            free[word].append(position)
        else:
            free[word] = [position]

    left = []
    index = len(response)
    for word in map(str.lower, reversed(response)):
        index -= 1
        if positions := free.get(word):
            partners[index] = positions.pop()
        else:
            left.append((index, _STEMS[word]))
    if left:
        _pair_related(left, _by_stem(free), partners)

    continued = 0
    previous = _UNPAIRED
    for partner in partners:
        if partner == previous + 1:
            continued += 1
        previous = partner
    paired = len(partners) - partners.count(_UNPAIRED)
    return paired, paired - continued


def _by_stem(free: dict[str, list[int]]) -> dict[str, list[int]]:
    merged: dict[str, list[int]] = {}
    for word, positions in free.items():
        if positions:
            root = _STEMS[word]
            merged[root] = sorted(merged[root] + positions) if root in merged else positions
    return merged


def _pair_related(
    left: list[tuple[int, str]], free: dict[str, list[int]], partners: list[int]
) -> None:
    strangers = []
    for index, root in left:
        if positions := free.get(root):
            partners[index] = positions.pop()
        else:
            strangers.append((index, root))
    # As in NLTK, synonyms are sought between stems, so "big" misses "large" (stem "larg").
    roots = free.keys()
    for index, root in strangers:
        related = _SYNONYMS[root]
        if related and not roots.isdisjoint(related):
            options = [positions for word in related if (positions := free.get(word))]
            if options:
                partners[index] = max(options, key=lambda positions: positions[-1]).pop()
