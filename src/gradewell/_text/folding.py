"""Rewrite text of any script so that the rules made for ASCII text apply to it."""

import re
import unicodedata
from functools import cache

from gradewell._text.memo import Memo

_ASCII_KIN = {
    "'": "‘’‚‛‹›′ʼ",
    '"': "“”„‟«»″「」『』〝〞〟｢｣《》〈〉",
    "-": "‐‑‒–−־",
    "--": "—―",
    "...": "…",
    ".": "।॥۔։።။។٫",
    ",": "،٬",
    ";": "؛",
    "?": "؟",
    "%": "٪",
    "[": "【〔",
    "]": "】〕",
    # East Asian marks carry their own space.
    ". ": "。｡",
    ", ": "，、､",
    "; ": "；",
    "? ": "？",
    "! ": "！",
    " ": "\u200b",
    "": "\u0640",  # the Arabic tatweel only stretches a word
}
_FOLDED = {character: kin for kin, group in _ASCII_KIN.items() for character in group}
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")
_MARK_RUN = re.compile(r"([^\w\x00-\x7f]{32})")

# Scripts written without spaces: Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED_LETTERS = (
    "\u0e01-\u0e30\u0e32\u0e33\u0e40-\u0e46\u0e81-\u0eb0\u0eb2\u0eb3\u0ebd-\u0ec6\u1000-\u102a"
    "\u1780-\u17b3\u3005-\u3007\u3041-\u3096\u309d-\u30ff\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff"
    "\uf900-\ufaff\U00020000-\U0003ffff"
)
_THEIR_MARKS = (
    "\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\u0eb1\u0eb4-\u0ebc\u0ec8-\u0ece\u102b-\u103e\u17b4-\u17d3"
    "\u3099\u309a"
)


def fold(text: str) -> str:
    """NFC text with ASCII punctuation, and spaces round whatever is a token by itself."""
    if text.isascii():
        return text
    text = _NON_ASCII.sub(lambda run: run[0].translate(_FOLDS), _compose(text))
    if text.isascii():
        return text
    # Composed again: folding removes invisible characters that stood between a letter and its mark.
    return " ".join(_unspaced_character().split(_compose(text)))


def blank_punctuation(folded: str) -> str:
    """Turn the punctuation and symbols that have no ASCII kin into spaces."""
    if folded.isascii():
        return folded
    return _NON_ASCII.sub(lambda run: run[0].translate(_BLANKS), folded)


def is_unspaced(token: str) -> bool:
    """Whether a token is a character of a script that is written without spaces."""
    return bool(_unspaced_character().match(token))


def _compose(text: str) -> str:
    """NFC, a piece at a time: sorting one endless run of combining marks takes quadratic time."""
    if unicodedata.is_normalized("NFC", text):
        return text
    return "".join([unicodedata.normalize("NFC", piece) for piece in _MARK_RUN.split(text)])


@cache
def _unspaced_character() -> re.Pattern[str]:
    """Compiled on first use, which takes milliseconds. Punctuation after one needs no space."""
    return re.compile(rf"([{_UNSPACED_LETTERS}][{_THEIR_MARKS}]*)([,:]|\.*)")


def _fold(code: int) -> str:
    character = chr(code)
    if character in _FOLDED:
        return _FOLDED[character]
    if 0xFF01 <= code <= 0xFF9F or 0xFB00 <= code <= 0xFB06:  # width variants, Latin ligatures
        return unicodedata.normalize("NFKC", character)
    category = unicodedata.category(character)
    if category == "Cf" or 0xFE00 <= code <= 0xFE0F or 0xE0100 <= code <= 0xE01EF:
        return ""  # invisible: joiners, direction marks, variation selectors
    if character.isspace():
        return " "
    return f" {character} " if category[0] in "PS" else character


def _blank(code: int) -> str:
    character = chr(code)
    category = unicodedata.category(character)
    is_emoji = category == "So" and code >= 0x2600  # these carry meaning, so they count as words
    return " " if category[0] in "PS" and not is_emoji else character


_FOLDS = Memo(_fold, budget=500_000, size=lambda _: 1)
_BLANKS = Memo(_blank, budget=500_000, size=lambda _: 1)
