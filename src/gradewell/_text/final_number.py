"""The number that a text gives as its answer: the last one, read as people write numbers."""

import re
import unicodedata
from collections import deque
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

_LONGEST = 100  # characters of a number
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_PLAIN = str.maketrans(
    dict.fromkeys("−–‑－", "-")
    | dict.fromkeys("\xa0\u2009\u202f", " ")
    | {"’": "'", "⁄": "/", "％": "%", "．": "."}
    | {c: " " + unicodedata.normalize("NFKC", c).replace("⁄", "/") for c in "¼½¾⅓⅔⅛⅜⅝⅞"}
)
# Each leaves a plainer spelling of the same number.
_REWRITES = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"[$€£¥]\((\d[\d,.]*+)\)", r"-\1"),  # a loss, in accounts
        # Without a currency, 5K and 5m may be kelvins and metres.
        *(
            (rf"([$€£¥]-?\d[\d,.]*+)(?i:{short})\b", rf"\1 {scale}")
            for short, scale in (("k", "thousand"), ("m", "million"), ("bn?", "billion"))
        ),
        (r"\\?[$€£¥₹₩₽]|\b(?:USD|EUR|GBP|INR|CHF|Rs)(?=-?\d)", ""),
        (r"\{,\}|(?<=\d)(?:\\,|,\\!)(?=\d)", ","),
        (r"(-?)\\[dt]?frac\{(-?\d++)\}\{(\d++)\}", r" \1\2/\3"),
        (r"(?<=\d) ?(?:[x×*]|\\times) ?10\^\{?([-+]?\d++)\}?", r"e\1"),
        (r"\\%", "%"),
    )
]
_MARKED = re.compile(r"^#### *+(-?[\d.,/]++%?)[ \r]*+$|\\boxed\{([^{}]*+)", re.MULTILINE)
_CITATION = re.compile(r"\[\^?\d{1,2}\]")
_TOKEN = re.compile(
    rf"""
    [A-Za-z_]++ (?: (?:-|\^\{{?-?)? \d++ (?:\.\d++)*+ )?  # a word, such as H2, GPT-4 or m^2
    | (?P<sign> (?<![\d)%-]) - )?
      (?P<digits>
        (?: \d++\ (?=\d/\d{{1,2}}(?![\d/])) | [1-9]\d{{0,2}} (?:\ \d{{3}}(?!\d))++ | \d
          | (?<![\w.)])\.\d )
        (?: \d | (?: [.,:/'] | %?- | [eE][-+]? | \^\{{?-? ) (?=\d) )*+
      )
      (?: \ ? (?P<unit> % | (?i: per\ ?cent | {"|".join(_SCALES)} ) \b ) )?
    """,
    re.VERBOSE,
)
_NO_QUANTITY = re.compile(  # a date, a time or a version
    r"\d{4}-\d\d-\d\d|\d\d?([-/.])\d\d?\1\d{2,4}|\d\d?(?::\d\d)+|\d+\.\d\d?(?:\.\d+)+"
)
_FRACTION = re.compile(r"(?:(\d+) )?([^/ ]+)/([^/]+)")
# The first that fits says which marks group the digits, and which is the decimal point.
_SPELLINGS = [
    (re.compile(pattern), str.maketrans(point, ".", grouping))
    for pattern, grouping, point in (
        (r"\d*\.?\d+(?:[eE][-+]?\d{1,3})?", "", "."),
        (r"[1-9]\d{0,2}(?:(?:,\d\d)*,\d{3}|(?:[,' ]\d{3})+)(?:\.\d+)?", ",' ", "."),
        (r"\d+,\d+|[1-9]\d{0,2}(?:[. ]\d{3})+(?:,\d+)?", ". ", ","),
    )
]


class Number(NamedTuple):
    written: str
    value: Fraction | None  # None for what is not one number, such as the range 10-20
    is_percent: bool = False

    def is_near(self, truth: "Number", absolute: Fraction, relative: Fraction) -> bool:
        """Where only one of the two is a percentage, 50% is both 50 and 0.5."""
        if self.value is None or truth.value is None:
            return False
        values = [self.value]
        if self.is_percent != truth.is_percent:
            values.append(self.value / 100 if self.is_percent else self.value * 100)
        most = max(absolute, relative * abs(truth.value))
        return any(abs(value - truth.value) <= most for value in values)


def final_number(text: str) -> Number | None:
    r"""The last number, unless one is marked as the answer, as in `#### 18` or `\boxed{18}`."""
    text = text if text.isascii() else text.translate(_PLAIN)
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)
    if marked := deque(_MARKED.finditer(text), maxlen=1):
        return _last(marked[0][1] or marked[0][2])
    return _last(_CITATION.sub(" ", text)) or _last(text)


def _last(text: str) -> Number | None:
    tokens = (t for t in _TOKEN.finditer(text) if t["digits"])
    if not (last := deque((t for t in tokens if not _NO_QUANTITY.fullmatch(t["digits"])), 1)):
        return None
    token = last[0]
    unit = (token["unit"] or "").lower()
    value = _value(token["digits"]) if len(token["digits"]) <= _LONGEST else None
    if value is not None:
        value *= _SCALES.get(unit, 1) * (-1 if token["sign"] else 1)
    return Number(token[0], value, is_percent=bool(unit) and unit not in _SCALES)


def _value(digits: str) -> Fraction | None:
    if fraction := _FRACTION.fullmatch(digits):
        above, below = _value(fraction[2]), _value(fraction[3])
        return int(fraction[1] or 0) + above / below if above is not None and below else None
    for spelling, to_plain in _SPELLINGS:
        if spelling.fullmatch(digits):
            return Fraction(Decimal(digits.translate(to_plain)))
    return None
