"""Sentence boundaries, by the decision rules of Punkt (Kiss and Strunk, 2006) with fixed lists."""

import re
from itertools import pairwise

from gradewell._text.abbreviations import ABBREVIATIONS, COMMON_WORDS, SENTENCE_STARTERS

_EDGE = r"""[?!;:*@'"(){}\[\]‘’“”«»]"""  # never inside a word
_CLOSERS = r"""["')\]}‘’“”«»]"""
# The last possible end in a run of non-spaces, with what follows it.
_CANDIDATE = re.compile(rf"[.?!](?=({_EDGE}|\s++\S++))(?!\S*?[.?!](?:{_EDGE}|\s))")
_TRAILER = re.compile(rf"\s*+(?:{_CLOSERS}++(?:\s++|(?=--)|$))?")
_WORD_END = rf"\s|$|{_EDGE}|--|\.\."
_PIECE = re.compile(
    rf"""--+|\.\.+|[^\s("`{{\[:;&#*@)}}\],-]\S*?(?={_WORD_END}|,(?:{_WORD_END}))|\S"""
)
_NUMBER = re.compile(r"-?[.,]?\d[\d,.-]*+")
# Chinese, Japanese, Indic and Arabic marks that end a sentence wherever they stand.
_FULL_STOP = re.compile(r"""[。！？｡।॥؟۔]++[」』）”’»"')]*+""")


def split_sentences(text: str) -> list[str]:
    """The sentences of `text` as written, without the space around them.

    A line break alone does not end a sentence.
    """
    cuts = [0, *(stop.end() for stop in _FULL_STOP.finditer(text)), len(text)]
    parts = (text[start:end].strip() for start, end in pairwise(cuts))
    return [sentence for part in parts for sentence in punkt_sentences(part)]


def punkt_sentences(text: str) -> list[str]:
    """Split at `.`, `?` and `!` only. The first sentence keeps its leading space."""
    text = text.rstrip()
    sentences = []
    start = seen = 0
    for candidate in _CANDIDATE.finditer(text):
        end = candidate.end()
        word = text[seen:end].rsplit(None, 1)[-1]
        seen = end
        if _ends_sentence(word, candidate[1]) and (trailer := _TRAILER.match(text, end)):
            sentences.append(text[start : trailer.end()].rstrip())
            start = trailer.end()
    if start < len(text):
        sentences.append(text[start:])
    return sentences


def _ends_sentence(word: str, following: str) -> bool:
    if word[-1] != ".":
        return True
    bare = word[:-1]
    if len(bare) > 1 and bare.isalpha() and bare.lower() not in ABBREVIATIONS:
        return True  # the usual case, which needs no look at the next word
    return any(_breaks(*pair) for pair in pairwise(_PIECE.findall(word + following)))


def _breaks(piece: str, following: str) -> bool:
    if piece[-1] != ".":
        return piece in ("?", "!")
    bare = piece[:-1].lower()
    is_initial = len(piece) == 2 and (bare.isalpha() or bare == "_")
    capitalised = following[0].isupper()
    next_word = following.lower().removesuffix(".")
    if bare.endswith(".") or bare in ABBREVIATIONS or bare.rpartition("-")[2] in ABBREVIATIONS:
        return not is_initial and capitalised and next_word in SENTENCE_STARTERS
    if is_initial and capitalised:
        return next_word in COMMON_WORDS
    if is_initial or _NUMBER.fullmatch(bare):
        return not (following[0].islower() or following in (";", ":", ",", ".", "!", "?"))
    return True
