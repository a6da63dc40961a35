"""A response's claims, and the sentences of a context that bear on each, found with no model."""

import math
import re
import unicodedata
from collections import Counter
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from gradewell._text.porter import stem
from gradewell._text.sentences import split_sentences

_LONGEST_CLAIM = 80  # words; a longer sentence is checked in parts
_LONGEST_FRAGMENT = 3  # words; so short an answer means something only beside its question
_LONGEST_HEADING = 5

_SOURCE = (
    r"(?:(?:the|these|this|those|your) )?(?:(?:given|provided|above|available|three|news) )*"
    r"(?:passages?|context|articles?|documents?|texts?|sources?|information)"
    r"(?: \d+(?:(?:,? and|,| &) (?:passage )?\d+)*)?(?: (?:provided|given|above))?"
)
_MARKUP = re.compile(r"^\s*(?:[-*•+>]\s|•|#+\s|\d{1,2}[.)]\s|step \d+[:.])|\*\*|`|\[\w*\d+\]", re.I)
_FRAMING = re.compile(
    rf"\((?:see |from |source: )?{_SOURCE}\)"
    rf"|\b(?:based on|according to|as (?:per|\w+ed in)) {_SOURCE}(?: in {_SOURCE})?\b,?"
    rf"|^{_SOURCE} (?:also )?(?:state|say|mention|note|suggest|explain|report)s? that"
    r"|^(?:sure|certainly|of course|however|additionally|overall|therefore|in summary|finally)[,!]"
    r"|^(?:(?:oh|ah|yeah|yep|well(?= ?,)|yes(?= ?,? \w))\b[ ,]*)*"
    r"(?:i know (?:that )?(?!a |of |about ))?",
    re.I,
)
_NOT = r"(?:\bnot|n['’]t|\bcannot|\bnever)"
_TOLD = (
    r"(?:say|said|mention|specif(?:y|ie)|state|provide|contain|include|give|cover|list|address"
    r"|offer|discuss|indicate|explain|describe|answer|tell|have|found)(?:s|d|n|ed)?\b"
)
_DECLINES = re.compile(
    rf"\b{_SOURCE} (?:also |you \w+ )?(?:do|does|did)? ?{_NOT} (?:\w+ )?{_TOLD}"
    rf"|{_NOT} (?:\w+ )?(?:{_TOLD}|available) (?:in|by) {_SOURCE}"
    rf"|{_NOT} (?:\w+ly )?(?:mentioned|specified|stated)\b|\bnone of {_SOURCE}"
    rf"|\b{_SOURCE} says? nothing|\b(?:no|not enough|insufficient) (?:\w+ )?(?:information|mention)"
    rf"|(?:\bunable to|\b(?:i|we) ?(?:\w+ ?)?{_NOT}(?: able to)?)"
    r" (?:answer|determine|find|say|tell)"
    rf"|\bi(?: am|['’]m| do| can| ca)? ?{_NOT} (?:know|sure|provide|help|have (?:\w+ )?information)"
    rf"|{_NOT} be (?:determined|answered)",
    re.I,
)
_COURTESY = re.compile(
    r"(?:please |just )?(?:let (?:me|us) know|feel free|(?:do not|don['’]t) hesitate)"
    r"|(?:i |we )?hope (?:this|that|these|it|you)|thanks? (?:you )?for"
    r"|if you (?:have|need) (?:\w+ ){0,2}(?:questions|help|assistance)"
    r"|good (?:morning|afternoon|evening)|have an? \w+ (?:day|trip)|(?:best|kind) regards"
    r"|no problem|(?:i apologi[sz]e|(?:i['’]m |i am )?sorry) (?:for|about|to hear)"
    r"|let me (?:check|look|see|explain|help)"
    r"|please (?:contact|consult|ask)[a-z ]+ for (?:more|further) \w+\.?$",
    re.I,
)
_PLEASANT_WORDS = """absolutely afraid again agree amazing answer anything apologies apologize ask
    assist awesome bye certainly cheers cool correct course definitely else enjoy excellent exactly
    glad good goodbye great happy hello help helpful hey hi hope indeed interesting know luck nice
    oh ok okay please pleasure question right sorry summary sure thank thanks true unfortunately
    welcome wonderful wow yeah yep"""
_LEAD_IN = re.compile(r"\b(?:here|following|follows?|below|steps|includes?)\b", re.I)
_FIGURE = re.compile(r"[$€£]\d|\d%")
_TURN = re.compile(r"(?:[,;]|(?= but )) (?:but|however,?|though|although|yet|and it|so) |; ", re.I)
_YES_OR_NO = re.compile(
    r"(yes|no|true|false|correct)(?:,? (?:it|they|he|she|there|you|we) \w+(?:['’]t| not)?)?[.!]?",
    re.I,
)
_CLOSED_QUESTION = re.compile(r"(?:is|are|was|were|do|does|did|has|have|can|will) .*\?$", re.I)
_CLAUSE = re.compile(r"\b(?:i|it|he|she|they|is|are|was|were|has|have)\b", re.I)

_LONGEST_PASSAGE = 60  # words
_EVIDENCE_WORDS = 100
_CLOSE = 0.5  # the share of a claim's words in one passage
_REPEAT_WORTH = 0.25  # of a word that the evidence already holds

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


class Claim(NamedTuple):
    sentence: str  # as the response has it
    text: str  # the words of it that assert something
    question: str = ""  # which a fragment answers

    @property
    def statement(self) -> str:
        return f'The answer to "{self.question}" is {self.text}' if self.question else self.text


def claims_of(query: str, response: str) -> list[Claim]:
    """What a response asserts, without its courtesies, questions and framing."""
    said = sentences(response)
    claims = [
        Claim(sentence, part)
        for sentence in said
        for part in pieces(_asserted(sentence), _LONGEST_CLAIM)
    ]
    question = _question(query)
    answer = _YES_OR_NO.fullmatch(said[0]) if said else None
    if answer and (not claims or _CLOSED_QUESTION.match(question)):
        return [Claim(said[0], f"{answer[1]}.", question), *claims]
    if len(claims) == 1 and _is_fragment(claims[0].text):
        return [claims[0]._replace(question=question)]
    return claims


def _is_fragment(text: str) -> bool:
    return len(words(text)) <= _LONGEST_FRAGMENT and not _CLAUSE.search(text)


def _question(query: str) -> str:
    asked = sentences(query) or [""]
    last = next((s for s in reversed(asked) if s.endswith("?")), asked[-1])
    return " ".join(last.split()[-_LONGEST_CLAIM:])


def _asserted(sentence: str) -> str:
    text = " ".join(_MARKUP.sub("", sentence).split())
    if _introduces(text) or _YES_OR_NO.fullmatch(text):
        return ""
    if text.endswith(("?", "？")):
        text = ", ".join(_TURN.split(text)[:-1])  # "It costs $5, but is that too much?"
    if _COURTESY.match(text):
        text = text.partition(", ")[2]  # "Thanks for asking, it costs $5."
    if _DECLINES.search(text) or _COURTESY.match(text):
        # "The text does not say, but it costs $5."
        clauses = _TURN.split(text)
        text = ", ".join(c for c in clauses if not (_DECLINES.search(c) or _COURTESY.match(c)))
    text = " ".join(_FRAMING.sub("", text).split())
    return text if set(content(text)) - _PLEASANTRIES else ""


def _introduces(text: str) -> bool:
    if not text.endswith(":"):
        return False
    is_heading = len(words(text)) <= _LONGEST_HEADING
    return is_heading or bool(_LEAD_IN.search(text) and not _FIGURE.search(_FRAMING.sub("", text)))


class Context:
    """A context cut into passages, to find the few that bear on a claim."""

    def __init__(self, text: str) -> None:
        self.passages = [p for s in sentences(text) for p in pieces(s, _LONGEST_PASSAGE)]
        self.passage_roots = [set(content(passage)) for passage in self.passages]
        in_order = [root(word) for word in words(text)]
        self.roots = set(in_order)
        self.pairs = set(pairwise(in_order))
        self._sizes = [len(passage.split()) for passage in self.passages]
        self.is_short = sum(self._sizes) <= _EVIDENCE_WORDS  # so all of it is the evidence
        self._counts = Counter(root for roots in self.passage_roots for root in roots)

    def evidence(self, claim: str) -> str:
        """The passages that together cover most of the claim's rarer words, in their own order."""
        if self.is_short:
            return " ".join(self.passages)
        worth = {
            root: math.log(1 + len(self.passages) / self._counts[root])
            for root in content(claim)
            if root in self._counts
        }
        shared = {i: sorted(roots & worth.keys()) for i, roots in enumerate(self.passage_roots)}
        chosen: list[int] = []
        room = _EVIDENCE_WORDS
        while fitting := [i for i in shared if self._sizes[i] <= room and shared[i]]:
            best = max(fitting, key=lambda i: sum(worth[root] for root in shared[i]))
            chosen.append(best)
            room -= self._sizes[best]
            for covered in shared.pop(best):
                worth[covered] *= _REPEAT_WORTH
        return " ".join(self.passages[index] for index in sorted(chosen or [0]))

    def best_of(self, ranking: list[int]) -> str:
        """As many of the first passages in `ranking` as fit, in their own order."""
        totals = accumulate(self._sizes[index] for index in ranking)
        count = sum(total <= _EVIDENCE_WORDS for total in totals)
        return " ".join(self.passages[index] for index in sorted(ranking[:count]))

    def closest(self, claim: str) -> str:
        """The one passage that holds most of the claim's words, if any holds half."""
        roots = set(content(claim))
        shared = [len(roots & passage) for passage in self.passage_roots]
        most = max(shared, default=0)
        return self.passages[shared.index(most)] if most and most >= _CLOSE * len(roots) else ""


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


_PLEASANTRIES = frozenset(content(_PLEASANT_WORDS))
