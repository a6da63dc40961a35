"""The three ways in which the metrics cut a text up, under each tokenizer."""

import re
import unicodedata
from itertools import filterfalse, pairwise
from typing import Literal, get_args

from gradewell._text.folding import blank_punctuation, fold, is_unspaced
from gradewell._text.memo import Memo
from gradewell._text.numbers import with_marks_kept, without_zero_fractions
from gradewell._text.treebank import treebank_tokens

Tokenizer = Literal["default", "azure"]
TOKENIZERS: tuple[Tokenizer, ...] = get_args(Tokenizer)

_ARTICLES = frozenset(("a", "an", "the"))
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
# No article stands before a mark or one of these words, so this is a choice or a grade.
# "A:" is left out, since it labels an answer in prose.
_LETTER_A = re.compile(r"""A(?<![^\s(\[*"']A)(?=[.,;!?)\]*"']+(?!\S)|\s*\Z| (?:is|and|or)\b)""")
# Tables for UTF-8 bytes, which translate several times faster than characters.
_PUNCTUATION = rb"""!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~"""
_ALPHANUMERIC = bytes(byte if bytes([byte]).isalnum() else 32 for byte in range(256))
_ALPHANUMERIC_OR_WIDE = _ALPHANUMERIC[:128] + bytes(range(128, 256))

_ENTITIES = {
    "&lt;": "<",
    "&gt;": ">",
    "&apos;": "'",
    "&quot;": '"',
    "&#124;": "|",
    "&#91;": "[",
    "&#93;": "]",
    "&amp;": "&",  # last, so that nothing is unescaped twice
}
_ASCII_RUN = re.compile(r"([\x00-\x7f]+)")
_WORD_THEN_MARK = re.compile("[wps]p")
_MARK_THEN_WORD = re.compile("p[wps]")
_SYMBOL = re.compile("s")


def translation_tokens(text: str, tokenizer: Tokenizer) -> list[str]:
    """Words and punctuation, case kept, for BLEU, GLEU and METEOR."""
    if tokenizer == "azure":
        return treebank_tokens(text) if text.isascii() else _nist_tokens(text)
    return treebank_tokens(without_zero_fractions(fold(text)))


def answer_words(text: str, tokenizer: Tokenizer) -> list[str]:
    """Lower-case words without punctuation or English articles, in any order, for F1."""
    if tokenizer == "default":
        words = _translate(_PLAIN[text], None, _PUNCTUATION).split()
        kept = [word for word in words if word not in _ARTICLES]
        if "A" in text:
            kept += ["a"] * len(_LETTER_A.findall(text))
        return kept or words or fold(text).split()  # an answer may be "a", or "<"
    text = _translate(text.lower(), None, _PUNCTUATION)
    words = text.split()
    if not "".join(words).isalnum():
        return _ARTICLE.sub(" ", text).split()  # the SDK also finds an article beside a symbol
    return list(filterfalse(_ARTICLES.__contains__, words))


def summary_words(text: str, tokenizer: Tokenizer) -> list[str]:
    """Lower-case runs of letters and digits, for ROUGE."""
    if tokenizer == "azure":
        return _translate(text.lower(), _ALPHANUMERIC).split()
    return _translate(_PLAIN[text], _ALPHANUMERIC_OR_WIDE).split() or fold(text).split()


def bare_words(text: str) -> list[str]:
    """Lower-case runs of letters and digits, which even the marks of a number split."""
    return _translate(blank_punctuation(fold(text)).lower(), _ALPHANUMERIC_OR_WIDE).split()


def topic_words(text: str) -> list[str]:
    """Each bare word once. In a script without spaces, two characters in a row are a word too."""
    words = bare_words(text)
    if not text.isascii():
        words += [a + b for a, b in pairwise(words) if is_unspaced(a) and is_unspaced(b)]
    return list(dict.fromkeys(words))


def _plain(text: str) -> str:
    return with_marks_kept((text if text.isascii() else blank_punctuation(fold(text))).lower())


_PLAIN = Memo(_plain, budget=50_000, size=len)  # F1 and ROUGE ask for one row in turn


def _translate(text: str, table: bytes | None, delete: bytes = b"") -> str:
    # JSON can carry half of a surrogate pair.
    encoded = text.encode("utf-8", "surrogatepass")
    return encoded.translate(table, delete).decode("utf-8", "surrogatepass")


def _kind(code: int) -> str:
    """`w` for a letter or combining mark, `p` for punctuation, `s` for a symbol, else a space."""
    is_han_or_hangul = (
        0x3400 <= code <= 0x4DBF or 0x4E00 <= code <= 0x9FFF or 0xAC00 <= code <= 0xD7A3
    )
    if code > 0xFFFF or is_han_or_hangul:
        return " "
    return {"L": "w", "M": "w", "P": "p", "S": "s"}.get(unicodedata.category(chr(code))[0], " ")


_KINDS = Memo(_kind, budget=500_000, size=lambda _: 1)


def _nist_tokens(text: str) -> list[str]:
    """NLTK's NIST international rules, which the Azure SDK applies to text that is not ASCII."""
    text = text.replace("<skipped>", "").replace("\u2028", " ")
    if "&" in text:
        for entity, character in _ENTITIES.items():
            text = text.replace(entity, character)
    text = " ".join(_ASCII_RUN.split(text))
    text = _cut(text, _WORD_THEN_MARK, (1, 2))
    text = _cut(text, _MARK_THEN_WORD, (0, 1))
    return _cut(text, _SYMBOL, (0, 1)).split()


def _cut(text: str, kinds: re.Pattern[str], offsets: tuple[int, int]) -> str:
    """Put spaces at two offsets from each place where the characters' kinds match."""
    found = kinds.finditer(text.translate(_KINDS))
    cuts = [match.start() + offset for match in found for offset in offsets]
    return " ".join([text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)])
