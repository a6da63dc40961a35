"""The one spelling of a class's label."""

import re

from gradewell._core.values import as_text, digest
from gradewell._text.equality import plain_text

_LONGEST = 80
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")  # as a table with a gap in the column saves it


def label_of(value: object) -> str:
    """Case, outer space and final punctuation aside. 1, 1.0 and "1" are one label."""
    text = plain_text("" if value is None else as_text(value))
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return text if len(text) <= _LONGEST else f"{text[:60]}… {digest(text)[:8]}"
