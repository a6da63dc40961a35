"""The claims that a response makes, without its courtesies, questions and framing."""

import re
from typing import NamedTuple

from gradewell._evaluators.safety.local_grounding_words import content, pieces, sentences, words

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
_PLEASANTRIES = frozenset(
    content(
        """absolutely afraid again agree amazing answer anything apologies apologize ask assist
        awesome bye certainly cheers cool correct course definitely else enjoy excellent exactly
        glad good goodbye great happy hello help helpful hey hi hope indeed interesting know luck
        nice oh ok okay please pleasure question right sorry summary sure thank thanks true
        unfortunately welcome wonderful wow yeah yep"""
    )
)
_LEAD_IN = re.compile(r"\b(?:here|following|follows?|below|steps|includes?)\b", re.I)
_FIGURE = re.compile(r"[$€£]\d|\d%")
_TURN = re.compile(r"(?:[,;]|(?= but )) (?:but|however,?|though|although|yet|and it|so) |; ", re.I)
_YES_OR_NO = re.compile(
    r"(yes|no|true|false|correct)(?:,? (?:it|they|he|she|there|you|we) \w+(?:['’]t| not)?)?[.!]?",
    re.I,
)
_CLOSED_QUESTION = re.compile(r"(?:is|are|was|were|do|does|did|has|have|can|will) .*\?$", re.I)
_CLAUSE = re.compile(r"\b(?:i|it|he|she|they|is|are|was|were|has|have)\b", re.I)


class Claim(NamedTuple):
    sentence: str  # as the response has it
    text: str  # the words of it that assert something
    question: str = ""  # which a fragment answers

    @property
    def statement(self) -> str:
        return f'The answer to "{self.question}" is {self.text}' if self.question else self.text


def claims_of(query: str, response: str) -> list[Claim]:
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
