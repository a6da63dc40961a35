"""The Azure SDK's tokens for text with any non-ASCII character: NLTK's NIST international rules."""

import re
import unicodedata

from gradewell._text.memo import Memo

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


def _kind(code: int) -> str:
    """`w` for a letter or combining mark, `p` for punctuation, `s` for a symbol, else a space."""
    is_han_or_hangul = (
        0x3400 <= code <= 0x4DBF or 0x4E00 <= code <= 0x9FFF or 0xAC00 <= code <= 0xD7A3
    )
    if code > 0xFFFF or is_han_or_hangul:
        return " "
    return {"L": "w", "M": "w", "P": "p", "S": "s"}.get(unicodedata.category(chr(code))[0], " ")


_KINDS = Memo(_kind, budget=500_000, size=lambda _: 1)


def nist_tokens(text: str) -> list[str]:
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
