"""The words of a text that its source lacks. In doubt, a word is left out."""

import re
import string

from gradewell._text.folding import fold
from gradewell._text.memo import Memo
from gradewell._text.numbers import without_zero_fractions
from gradewell._text.porter import stem
from gradewell._text.tokens import bare_words

_LONGEST_WORD = 40  # beyond this it is an address, or data such as an image
# A citation, a marker that stands for an image or a secret, or a line break as JSON writes it.
_NOT_WORDS = re.compile(r"\[[^\[\]]{1,40}\]|\\n")


def novel_words(text: str, source: str) -> tuple[str, ...]:
    """Each once, as written. A word is known if the source has the stems of all its parts."""
    return _NOVEL_WORDS[text, source]


def _novel_words(pair: tuple[str, str]) -> tuple[str, ...]:
    text, source = pair
    known = set(map(stem, set(bare_words(source.replace("\\n", " ")))))
    pieces = without_zero_fractions(fold(_NOT_WORDS.sub(" ", text))).split()
    found: dict[str, str] = {}
    for word in dict.fromkeys(piece.strip(string.punctuation) for piece in pieces):
        if len(word) <= _LONGEST_WORD and not known.issuperset(map(stem, bare_words(word))):
            found.setdefault(word.lower(), word)
    return tuple(found.values())


# A prompt asks twice for a row: whether there are any, and then which.
_NOVEL_WORDS = Memo(_novel_words, budget=500_000, size=lambda pair: sum(map(len, pair)))
