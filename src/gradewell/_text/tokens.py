"""The three ways in which the metrics cut a text up, under each tokenizer."""

import re
from itertools import filterfalse
from typing import Literal

from gradewell._text.folding import blank_punctuation, fold
from gradewell._text.nist import nist_tokens
from gradewell._text.treebank import treebank_tokens

Tokenizer = Literal["default", "azure"]

_ARTICLES = frozenset(("a", "an", "the"))
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
# Tables for UTF-8 bytes, which translate several times faster than characters.
_PUNCTUATION = rb"""!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~"""
_ALPHANUMERIC = bytes(byte if bytes([byte]).isalnum() else 32 for byte in range(256))
_ALPHANUMERIC_OR_WIDE = _ALPHANUMERIC[:128] + bytes(range(128, 256))


def translation_tokens(text: str, tokenizer: Tokenizer) -> list[str]:
    """Words and punctuation, case kept, for BLEU, GLEU and METEOR."""
    if tokenizer == "azure" and not text.isascii():
        return nist_tokens(text)
    return treebank_tokens(fold(text))


def answer_words(text: str, tokenizer: Tokenizer) -> list[str]:
    """Lower-case words without punctuation or English articles, for F1."""
    if tokenizer == "default":
        text = blank_punctuation(fold(text))
    text = _translate(text.lower(), None, _PUNCTUATION)
    words = text.split()
    if not "".join(words).isalnum() and (tokenizer == "azure" or text.isascii()):
        return _ARTICLE.sub(" ", text).split()  # the SDK also finds an article beside a symbol
    return list(filterfalse(_ARTICLES.__contains__, words))


def summary_words(text: str, tokenizer: Tokenizer) -> list[str]:
    """Lower-case runs of letters and digits, for ROUGE."""
    if tokenizer == "azure":
        return _translate(text.lower(), _ALPHANUMERIC).split()
    return _translate(blank_punctuation(fold(text)).lower(), _ALPHANUMERIC_OR_WIDE).split()


def _translate(text: str, table: bytes | None, delete: bytes = b"") -> str:
    # JSON can carry half of a surrogate pair.
    encoded = text.encode("utf-8", "surrogatepass")
    return encoded.translate(table, delete).decode("utf-8", "surrogatepass")
