"""Numbers in a text: their signs and points are no punctuation, and 42.0 is 42."""

import re
from decimal import Decimal

_NUMBER = re.compile(
    r"\s*[-+]?(?=\.?\d)(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)?(?:\.\d+)?(?:[eE][-+]?\d{1,3})?\s*"
)
_LONGEST_NUMBER = 40


def _rules(*rules: tuple[str, str, str]) -> list[tuple[str, re.Pattern[str], str]]:
    """Each is a mark, what must stand round it, and what it then becomes."""
    return [(mark, re.compile(re.escape(mark) + where), new) for mark, where, new in rules]


# Patterns start with a literal and look behind afterwards, which lets `re` skip ahead quickly.
_ZERO_FRACTION = re.compile(r"\.00?(?!\w|[.,]\d)(?:(?<=\d\.0)|(?<=\d\.00))(?<!\.\d\.0)")
_IN_NUMBERS = _rules(
    (".", r"(?=\d)(?<=\d.)", "P"),  # 0.75
    (".", r"""(?=\d)(?<![\w.)\]%"'].)""", "0P"),  # .75
    (",", r"(?=\d{3}(?!\d))(?<=\d.)", ""),  # 1,000
    (",", r"(?=\d)(?<=\d.)", "C"),  # 1,5
    ("/", r"(?=\d)(?<=\d.)", "S"),  # 1/2
    (":", r"(?=\d)(?<=\d.)", "T"),  # 10:30
    ("-", r"(?=\d)(?<=\d.)", "\x01"),  # 1-2: F1 keeps this in the word, and ROUGE splits at it
    ("-", r"(?:(?<![\w)\]%-]-)|(?<=\de-))\$?(?=\d)", "M"),  # -3 and 1e-5, but not covid-19
)
_GRADE = r"(?<=\b[a-fo].)\+?(?![\w-])"  # b-, c++, c#
_IN_GRADES = _rules(("-", _GRADE, "M"), ("+", _GRADE, "U"), ("#", _GRADE, "H"))
_IN_EITHER = _IN_NUMBERS + _IN_GRADES


def is_same_number(first: str, second: str) -> bool:
    """Whether both texts are one number, however it is written: 0.50 and .5, or 1e3 and 1,000."""
    if len(second) > _LONGEST_NUMBER or not (
        _NUMBER.fullmatch(second) and _NUMBER.fullmatch(first)
    ):
        return False
    return Decimal(first.replace(",", "")) == Decimal(second.replace(",", ""))


def without_zero_fractions(text: str) -> str:
    return _ZERO_FRACTION.sub("", text) if ".0" in text else text


def with_marks_kept(lower_case: str) -> str:
    """Spell each mark of a number or a grade as a capital, so that it stays part of its word."""
    text, rules = lower_case, _IN_GRADES
    for digit in "1203456789":  # several times faster than a search by `re`
        if digit in text:
            text, rules = without_zero_fractions(text), _IN_EITHER
            break
    for mark, pattern, stand_in in rules:
        if mark in text:
            text = pattern.sub(stand_in, text)
    return text
