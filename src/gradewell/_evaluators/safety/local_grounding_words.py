"""Cutting text into sentences and words, for comparing a response with its context."""

import re
import unicodedata
from functools import lru_cache

from gradewell._text.porter import stem
from gradewell._text.sentences import split_sentences

# A line that goes on in lower case was only wrapped.
_LINE_END = re.compile(r"\n(?![ \t]*[a-z])|(?<=\n)\n")
_LIST_NUMBER = re.compile(r"\d{1,2}[.)]")
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+")
_NUMBER_NAMES = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {name: str(value) for value, name in enumerate(_NUMBER_NAMES.split())}
_FUNCTION_WORDS = """a about after all also am an and any are as at be because been before being
    between both but by can could d did do does during each for from had has have having he her here
    him his how i if in including into is it its just ll m may me might more most my n no not of on
    once or other our out over re s she should so some such t than that the their them then there
    these they this those through to too up us ve very was we well were what when where which while
    who whom why will with would yes you your"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())


def sentences(text: str) -> list[str]:
    """As written. Unlike in running prose, each item of a list stands alone."""
    found = (sentence for line in _LINE_END.split(text) for sentence in _of_line(line))
    return [sentence for sentence in found if sentence]


def _of_line(line: str) -> list[str]:
    parts = [part.strip() for part in split_sentences(line)]
    return parts[1:] if len(parts) > 1 and _LIST_NUMBER.fullmatch(parts[0]) else parts


def pieces(text: str, most_words: int) -> list[str]:
    """Even parts that together hold all of the text."""
    spaced = text.split()
    count = -(-len(spaced) // most_words)
    cuts = [index * len(spaced) // count for index in range(count)]
    return [" ".join(spaced[a:b]) for a, b in zip(cuts, [*cuts[1:], len(spaced)], strict=False)]


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text))


@lru_cache(maxsize=65_536)
def root(word: str) -> str:
    """The same for "Costs" and "cost", for "1,200.00" and "1200", and for "two" and "2"."""
    if word[0].isdigit():
        number = word.replace(",", "")
        return number.rstrip("0").rstrip(".") if "." in number else number
    return _DIGITS.get(word.lower()) or stem(word.lower())


def content(text: str) -> list[str]:
    """The roots of the words that carry meaning."""
    return [root(word) for word in words(text) if word.lower() not in FUNCTION_WORDS]
