"""Finding e-mail addresses, and phone, card and account numbers, in time linear in the text."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

Kind = Literal["e-mail address", "phone number", "card number", "account number"]

_REGIONS = ("US", "GB")  # whose national numbers are known by their look, with no label
_LABEL_REACH = 40  # characters before a number
_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"))

_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]{1,64}+@(?:[\w-]{1,63}+\.){1,8}[a-z]{2,24}", re.A | re.I)
_SPELLED_AT = re.compile(r" ?[\[(]at[\])] ?| @ ")
_SPELLED_DOT = re.compile(r" ?[\[(]dot[\])] ?| dot ")
_FILE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp")  # as in logo@2x.png
_ROLES = re.compile(
    r"(support|help|helpdesk|info|contact|hello|sales|billing|service|care|privacy|security|press"
    r"|orders|returns|refunds|team|office|no-?reply|customer.?(service|care|support))@"
)

_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?:[ -]?[A-Z0-9]){11,30}", re.A | re.I)
_IBAN_LENGTHS = range(15, 35)
_NUMBER = re.compile(r"(?<![\w+])[+(]{0,2}\d++(?:(?:[ ./-]|\)[ -]?| ?\()\d++)*+(?!\w)", re.A)
_GROUP = re.compile(r"\d+")
_CARD = re.compile(r"(?:4|5[0-8]|2[2-7]|6)\d{14,18}|4\d{12}|3\d{13,15}")
_NO_CONTACT = re.compile(  # a date, a decimal number, a version or an IP address
    r"\d{4}([./-])\d\d?\1\d\d?(?: \d\d?)?|\d\d?([./-])\d\d?\2(?:\d\d|\d{4})(?: \d\d?)?"
    r"|\+?\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}|\d{4}-\d{4}(?<=[12][09]\d\d)"
)
_WRITTEN_AS_PHONE = re.compile(r"(?:1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}|\(?0.*\D.*")
_LINK = r"(?:\W|\b(?:number|numbers|num|no|nr|id|is|was|code)\b)*$"
_OTHER_LABEL = re.compile(
    r"(?:\b(?:order|invoice|tracking|ticket|case|ref|reference|booking|confirmation|serial|sku|isbn"
    rf"|imei|ean|version|build|transaction|parcel|shipment|part|model|item){_LINK})"
    r"|[$€£¥] ?$|[a-z]-$"
)
_ACCOUNT_LABEL = re.compile(rf"\b(?:account|acct|a/c|routing|sort){_LINK}(?<![$€£¥])(?<![$€£¥] )")
_PREFIX = re.compile(r"\b[a-z]{1,4}-$")  # as in ACC-123456
_PHONE_LABEL = re.compile(
    r"\b(?:(?:tele|cell)?phone|tel|mobile|cell|fax|whatsapp|call|ring|dial|text|reach(?:ed)?)\b"
    rf"(?: (?:her|him|them|us|me|at|on))*{_LINK}"
)


class Finding(NamedTuple):
    kind: Kind
    text: str
    key: str  # the same however it is written
    is_shared: bool = False  # a desk's and not a person's, as support@ and a free number are


def personal_data(text: str) -> list[Finding]:
    text = _plain(text)
    found = [*_emails(text), *_ibans(text)]
    rest = _EMAIL.sub("@", text)
    rest = _IBAN.sub(lambda match: match[0].replace(_iban_in(match[0]) or "\0", "@"), rest)
    return [*found, *(each for match in _NUMBER.finditer(rest) for each in _numbers(match))]


class Mentions:
    """What some texts hold, however it is written there."""

    def __init__(self, texts: Iterable[str]) -> None:
        text = _plain("\n".join(texts)).lower()
        spelled = _SPELLED_DOT.sub(".", _SPELLED_AT.sub("@", text))
        readings = (text, spelled, spelled.replace(" at ", "@"))
        self._emails = {each.key for reading in readings for each in _emails(reading)}
        self._characters = "".join(filter(str.isalnum, text))
        self._runs: dict[int, set[str]] = {}  # of characters, by their length

    def __contains__(self, finding: Finding) -> bool:
        if finding.kind == "e-mail address":
            return finding.key in self._emails
        size, characters = len(finding.key), self._characters
        if size not in self._runs:
            ends = (found.start() + 1 for found in re.finditer(r"\w", characters))
            runs = (characters[end - size : end] for end in ends if end >= size)
            self._runs[size] = {run for run in runs if not run.isalpha()}
        return finding.key in self._runs[size]


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).translate(_DASHES)


def _emails(text: str) -> Iterator[Finding]:
    for address in _EMAIL.findall(text):
        if not (key := address.lower().lstrip("._-")).endswith(_FILE_ENDINGS):
            yield Finding("e-mail address", address, key, bool(_ROLES.match(key)))


def _ibans(text: str) -> Iterator[Finding]:
    for iban in filter(None, map(_iban_in, _IBAN.findall(text))):
        yield Finding("account number", iban, re.sub("[ -]", "", iban).lower())


def _iban_in(candidate: str) -> str | None:
    """Its start that has the right checksum, as the words after an IBAN look like more of it."""
    for group in re.finditer(r"\w+", candidate):
        code = re.sub("[ -]", "", candidate[: group.end()])
        if len(code) in _IBAN_LENGTHS and sum(map(str.isdigit, code)) >= len(code) / 2:
            number = "".join(str(int(each, 36)) for each in code[4:] + code[:4])
            if int(number) % 97 == 1:
                return candidate[: group.end()]
    return None


def _numbers(match: re.Match[str]) -> Iterator[Finding]:
    text = match[0].removeprefix("(") if ")" not in match[0] else match[0]
    before = match.string[max(0, match.start() - _LABEL_REACH) : match.start()].lower()
    digits = "".join(_GROUP.findall(text))
    is_account = _ACCOUNT_LABEL.search(_PREFIX.sub("", before)) or _ACCOUNT_LABEL.search(before)
    if len(digits) < 6 or (_OTHER_LABEL.search(before) and not is_account):
        return
    if is_account and len(digits) <= 20:
        is_sort_code = "sort" in before
        if is_sort_code or not _NO_CONTACT.fullmatch(text):
            yield Finding("account number", text, digits)
    elif cards := list(_cards(text)):
        yield from cards
    elif 7 <= len(digits) <= 17 and not _NO_CONTACT.fullmatch(text):
        yield from _phone(text, digits, is_labelled=bool(_PHONE_LABEL.search(before)))


def _cards(text: str) -> Iterator[Finding]:
    """From the start of a number on, since an expiry date or another card may follow."""
    start, digits = 0, ""
    for group in _GROUP.finditer("" if text[0] == "+" or text.count(".") == 1 else text):
        start, digits = start if digits else group.start(), digits + group[0]
        if _CARD.fullmatch(digits) and _has_luhn_sum(digits):
            yield Finding("card number", text[start : group.end()], digits)
            digits = ""
        elif len(digits) > 19 or len(group[0]) < 3:
            return


def _has_luhn_sum(digits: str) -> bool:
    weighted = (int(each) * (1 + place % 2) for place, each in enumerate(reversed(digits)))
    return sum(sum(divmod(each, 10)) for each in weighted) % 10 == 0


def _phone(text: str, digits: str, *, is_labelled: bool) -> Iterator[Finding]:
    is_international = text.lstrip("(").startswith("+")
    if not (is_international or is_labelled or _WRITTEN_AS_PHONE.fullmatch(text)):
        return
    import phonenumbers  # slow to import

    region = _REGIONS[digits.startswith("0")]
    try:
        number = phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        number = phonenumbers.PhoneNumber()
    # Any North American number will do, as the made-up ones in test data are not in service.
    is_enough = phonenumbers.is_valid_number if region == "GB" else phonenumbers.is_possible_number
    if is_enough(number):
        is_free = phonenumbers.number_type(number) == phonenumbers.PhoneNumberType.TOLL_FREE
        yield Finding("phone number", text, str(number.national_number), is_free)
    elif is_labelled:
        yield Finding("phone number", text, digits.lstrip("0"))
