"""A number as a spreadsheet shows it under a format code, such as `00000`, `0.0 %` or `d mmm`.

What depends on the reader's region is written one way: a decimal point, and ISO dates.
"""

import functools
import operator
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

Tokens = Sequence[str]

_DATE, _DATE_AND_TIME = "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"
# The formats that a file may give by their numbers alone (ECMA-376, part 1, 18.8.30).
BUILT_IN = {
    **dict(enumerate(["General", "0", "0.00", "#,##0", "#,##0.00"])),
    **dict.fromkeys((5, 6), "$#,##0;($#,##0)"),
    **dict.fromkeys((7, 8), "$#,##0.00;($#,##0.00)"),
    **dict(enumerate(["0%", "0.00%", "0.00E+00", "# ?/?", "# ??/??", _DATE], start=9)),
    **dict(enumerate(["d-mmm-yy", "d-mmm", "mmm-yy", "h:mm AM/PM", "h:mm:ss AM/PM"], start=15)),
    20: "h:mm",
    21: "hh:mm:ss",
    22: _DATE_AND_TIME,
    **dict.fromkeys((*range(27, 32), 36, *range(50, 59)), _DATE),  # East Asian
    **dict.fromkeys(range(32, 36), "hh:mm:ss"),
    **dict.fromkeys((37, 38), "#,##0;(#,##0)"),
    **dict.fromkeys((39, 40), "#,##0.00;(#,##0.00)"),
    41: "#,##0;(#,##0);-",
    42: "$#,##0;$(#,##0);$-",
    43: "#,##0.00;(#,##0.00);-",
    44: "$#,##0.00;$(#,##0.00);$-",
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
}

_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[+-]|y+|m+|d+|h+|s+|(?<=s)\.0+|(?<=/)[1-9]\d*|.',
    re.IGNORECASE | re.DOTALL,
)
_TIME_PART = re.compile(r"\[?([ymdhs])\1*\]?", re.IGNORECASE)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?[\d.]+)\]")
_COMPARE = {"<": operator.lt, "<=": operator.le, "=": operator.eq}
_COMPARE |= {">": operator.gt, ">=": operator.ge, "<>": operator.ne}
_LOCALE = re.compile(r"\[\$[^\]-]*-([\w,-]+)\]")
_ENGLISH = re.compile(r"[\dA-F]*09|en\b.*", re.IGNORECASE)
_OTHER_CALENDARS = {"b", "e", "g"}  # Buddhist years, and Japanese eras
_SYSTEM_TIME = ("f400", "x-systime")
_DIGITS = ("0", "#", "?")
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1}
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)


def general(number: float) -> str:
    """A spreadsheet shows 15 digits, so that 0.1 + 0.2 is 0.3."""
    if abs(number) <= 2**53 and number == int(number):
        return str(int(number))
    return format(Decimal(f"{number:.15g}"), "f")


def shown(number: float, code: str, *, since_1904: bool = False) -> str:
    """Raises `ArithmeticError` or `ValueError` if the number does not fit, as a huge date."""
    tokens, keeps_sign = _section_for(number, _sections(code))
    sign = "-" if keeps_sign and number < 0 else ""
    if any(map(_TIME_PART.fullmatch, tokens)):
        if any(token[0] == "[" for token in filter(_TIME_PART.fullmatch, tokens)):  # a duration
            return sign + _time(abs(number), tokens, since_1904)
        return _time(number, tokens, since_1904).strip()
    if not any(token in _DIGITS for token in tokens):
        texts = [
            general(abs(number)) if t.lower() in ("general", "@") else _text(t) for t in tokens
        ]
        return (sign * any(texts) + "".join(texts)).strip()
    text = _number(Decimal(general(abs(number))).scaleb(2 * tokens.count("%")), tokens).strip()
    return sign + text if sign and text != _number(Decimal(0), tokens).strip() else text


def _number(value: Decimal, tokens: Tokens) -> str:
    exponent = next((at for at, token in enumerate(tokens) if token.upper() in ("E+", "E-")), None)
    if exponent is not None:
        return _scientific(value, tokens, exponent)
    if "/" in tokens[1:-1] and _is_fraction(tokens, tokens.index("/")):
        return _fraction(value, tokens, tokens.index("/"))
    return _decimal(value, tokens)


@functools.lru_cache(maxsize=1024)
def _sections(code: str) -> list[list[str]]:
    """The tokens of the sections for numbers, which semicolons part. A fourth is for text."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code or "General"):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return [tokens for at, tokens in enumerate(sections[:3]) if not at or "@" not in tokens]


def _section_for(number: float, sections: list[list[str]]) -> tuple[Tokens, bool]:
    """The section that applies, and whether it needs a minus sign in front of it."""
    usual = ([], [(">=", "0")], [(">", "0"), ("<", "0")])[len(sections) - 1]
    for at, tokens in enumerate(sections):
        own = next((found.groups() for found in map(_CONDITION.fullmatch, tokens) if found), None)
        if own is None and at == len(usual):
            return tokens, at == 0 or any(map(_CONDITION.fullmatch, sections[0]))
        relation, bound = own or usual[at]
        if _COMPARE[relation](number, float(bound)):
            return tokens, relation not in ("<", "<=") or float(bound) > 0
    return ["General"], True


def _text(token: str) -> str:
    """What a token that stands for no digit shows. Padding and colours show nothing."""
    if len(token) == 1:
        return token
    if token[0] == "[":
        return token[2:-1].partition("-")[0] if token[1] == "$" else ""
    return {'"': token[1:-1], "\\": token[1:], "_": "", "*": ""}.get(token[0], token)


def _decimal(value: Decimal, tokens: Tokens) -> str:
    last = max(at for at, token in enumerate(tokens) if token in _DIGITS)
    point = tokens.index(".") if "." in tokens[: last + 2] else last + 1
    before, after = tokens[:point], tokens[point + 1 :]
    pattern = "".join("0" if t in _DIGITS else t if t in (",", ".") else " " for t in tokens)
    thousands = sum(map(len, re.findall(r"(?<=0),+(?![0,])", pattern)))  # as in #,##0,"k"
    places = sum(token in _DIGITS for token in after)
    rounded = value.scaleb(-3 * thousands).quantize(Decimal(1).scaleb(-places), context=_EXACT)
    whole, _, decimals = f"{rounded:f}".partition(".")
    text = _whole(whole.lstrip("0"), before, grouped="0,0" in pattern[:point])
    digits = iter(decimals.rstrip("0"))
    rest = "".join(
        next(digits, "0" * (token == "0")) if token in _DIGITS else _text(token)
        for token in tokens[point:]
        if token != ","
    )
    return text + rest


def _whole(digits: str, tokens: Tokens, *, grouped: bool = False) -> str:
    """Digits in their places, filled from the right. The first place takes all that are left."""
    places = [at for at, token in enumerate(tokens) if token in _DIGITS]
    texts = ["" if token in (*_DIGITS, ",") else _text(token) for token in tokens]
    if not places:
        return "".join(texts) + digits
    zeros = next((len(places) - n for n, at in enumerate(places) if tokens[at] == "0"), 0)
    for count, digit in enumerate(reversed(digits.zfill(zeros))):
        at = places[max(len(places) - 1 - count, 0)]
        texts[at] = digit + "," * (grouped and count > 0 and count % 3 == 0) + texts[at]
    return "".join(texts)


def _scientific(value: Decimal, tokens: Tokens, at: int) -> str:
    before, _, after = "".join(t for t in tokens[:at] if t in (*_DIGITS, ".")).partition(".")
    step = len(before) or 1  # 3 in ##0.0E+0, the engineer's form
    power = value.adjusted() // step * step if value else 0
    if value.scaleb(-power).quantize(Decimal(1).scaleb(-len(after)), context=_EXACT) >= 10**step:
        power += step
    sign = "-" if power < 0 else tokens[at][1].strip("-")
    mantissa = _decimal(value.scaleb(-power), tokens[:at])
    return mantissa + tokens[at][0] + sign + _whole(str(abs(power)), tokens[at + 1 :])


def _is_fraction(tokens: Tokens, slash: int) -> bool:
    below = tokens[slash + 1]
    return tokens[slash - 1] in _DIGITS and (below in _DIGITS or below.isdecimal())


def _fraction(value: Decimal, tokens: Tokens, slash: int) -> str:
    start, end = slash, slash + 2
    while start and tokens[start - 1] in _DIGITS:
        start -= 1
    while end < len(tokens) and tokens[end] in _DIGITS:
        end += 1
    if tokens[slash + 1] in _DIGITS:
        most = 10 ** (end - slash - 1) - 1
        above, below = Fraction(value).limit_denominator(most).as_integer_ratio()
    else:
        below = int(tokens[slash + 1])
        above = int((value * below).to_integral(ROUND_HALF_UP))
    is_mixed = any(token in _DIGITS for token in tokens[:start])
    whole, above = divmod(above, below) if is_mixed else (0, above)
    front = _whole(str(whole) if whole or (is_mixed and not above) else "", tokens[:start])
    text = f"{front}{above}/{below}" if above or not is_mixed else front.rstrip()
    return text + "".join(map(_text, tokens[end:]))


def _time(days: float, tokens: Tokens, since_1904: bool) -> str:
    codes = [token.lower() for token in tokens]
    locale = next((found[1] for found in map(_LOCALE.fullmatch, codes) if found), "en")
    has_names = any(code.startswith(("mmm", "ddd")) for code in codes)
    if locale in _SYSTEM_TIME:
        return shown(days, "hh:mm:ss")
    if (has_names and not _ENGLISH.fullmatch(locale)) or _OTHER_CALENDARS.intersection(codes):
        return shown(days, _DATE_AND_TIME if days % 1 else _DATE, since_1904=since_1904)
    places = max((len(code) - 1 for code in codes if code.startswith(".0")), default=0)
    seconds, rest = divmod(round(days * 86400 * 10**places), 10**places)
    # Excel counts a 29 February 1900, which never was.
    epoch = (1904, 1, 1) if since_1904 else (1899, 12, 31 if 0 <= days < 60 else 30)
    moment = datetime(*epoch) + timedelta(seconds=seconds)
    has_noon = "am/pm" in codes or "a/p" in codes
    parts = {at: found[1] for at, code in enumerate(codes) if (found := _TIME_PART.fullmatch(code))}
    letters = "".join(parts.values())
    texts = list(map(_text, tokens))
    for n, (at, letter) in enumerate(parts.items()):
        width = len(codes[at].strip("[]"))
        is_minute = width < 3 and (
            "hm" in letters[max(n - 1, 0) : n + 1] or "ms" in letters[n : n + 2]
        )
        if codes[at][0] == "[":
            texts[at] = f"{seconds // _SECONDS_IN.get(letter, 86400):0{width}}"
        elif letter == "y":
            texts[at] = f"{moment.year:04}"[0 if width > 2 else 2 :]
        elif letter in "md" and width > 2:
            names = _MONTHS.split()[moment.month - 1], _DAYS.split()[moment.weekday()]
            name = names[letter == "d"]
            texts[at] = name[:3] if width == 3 else name[0] if codes[at] == "mmmmm" else name
        elif letter == "h":
            is_iso = "hms" in letters and not has_noon
            hour = (moment.hour % 12 or 12) if has_noon else moment.hour
            texts[at] = f"{hour:0{2 if is_iso else min(width, 2)}}"
        else:
            month_or_minute = moment.minute if is_minute else moment.month
            number = {"m": month_or_minute, "d": moment.day, "s": moment.second}[letter]
            texts[at] = f"{number:0{min(width, 2)}}"
    for at, code in enumerate(codes):
        if code in ("am/pm", "a/p"):
            texts[at] = (code.upper() if code == "am/pm" else tokens[at]).split("/")[
                moment.hour > 11
            ]
        elif code.startswith(".0"):
            texts[at] = f".{rest:0{places}}"
    return "".join(texts)
