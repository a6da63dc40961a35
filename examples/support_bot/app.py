"""The help desk of Larkspoke, an invented bike-share service.

It finds passages in the help articles and quotes from them, so it needs no model and no key.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ARTICLES = Path(__file__).parent / "articles"
NO_ANSWER = "Sorry, the help articles do not cover that."
PASSAGES_RETRIEVED = 3
SENTENCES_QUOTED = 2

_FILLER = """a about an and any are as at be but by can could did do does for from get had has have
how i if in is it its m me much my of on or s should so t that the there this to was we what when
where which who why will with would you your"""
STOP_WORDS = frozenset(_FILLER.split())


@dataclass(frozen=True)
class Passage:
    heading: str
    text: str

    @property
    def sentences(self) -> list[str]:
        return re.split(r"(?<=[.!?])\s+", self.text)


def read_passages() -> list[Passage]:
    """One passage for each `##` section of each article."""
    passages = []
    for article in sorted(ARTICLES.glob("*.md")):
        for section in article.read_text(encoding="utf-8").split("\n## ")[1:]:
            heading, _, text = section.partition("\n")
            passages.append(Passage(heading, " ".join(text.split())))
    return passages


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def terms(text: str) -> list[str]:
    """The words that carry meaning, cut so that "charge", "charges" and "charged" match."""
    return [
        re.sub(r"(?<=\w{3})(ing|ed|es|e|s)$", "", word)
        for word in words(text)
        if word not in STOP_WORDS
    ]


class Index:
    """Ranks passages by BM25, in which a rare term counts for more than a common one."""

    SATURATION = 1.2
    LENGTH_PENALTY = 0.75

    def __init__(self, passages: list[Passage]) -> None:
        self.counts = {p: Counter(terms(f"{p.heading} {p.text}")) for p in passages}
        self.mean_length = sum(count.total() for count in self.counts.values()) / len(passages)
        spread = Counter(term for count in self.counts.values() for term in count)
        self.rarity = {
            term: math.log(1 + (len(passages) - n + 0.5) / (n + 0.5)) for term, n in spread.items()
        }

    def score(self, wanted: list[str], count: Counter[str]) -> float:
        relative_length = count.total() / self.mean_length
        damping = self.SATURATION * (1 + self.LENGTH_PENALTY * (relative_length - 1))
        return sum(self.rarity[t] * count[t] / (count[t] + damping) for t in wanted if t in count)

    def search(self, wanted: list[str]) -> list[Passage]:
        scores = {passage: self.score(wanted, count) for passage, count in self.counts.items()}
        matches = [passage for passage, score in scores.items() if score > 0]
        return sorted(matches, key=lambda passage: -scores[passage])[:PASSAGES_RETRIEVED]


PASSAGES = read_passages()
INDEX = Index(PASSAGES)


def ask(query: str) -> dict[str, str]:
    """Answer with the sentences of the best passage that match the query best."""
    wanted = terms(query)
    found = INDEX.search(wanted)
    if not found:
        return {"response": NO_ANSWER, "context": "No passage matched."}
    sentences = found[0].sentences
    ranked = sorted(sentences, key=lambda text: -INDEX.score(wanted, Counter(terms(text))))
    return {
        "response": " ".join(text for text in sentences if text in ranked[:SENTENCES_QUOTED]),
        "context": "\n\n".join(f"{passage.heading}: {passage.text}" for passage in found),
    }


def ask_baseline(query: str) -> dict[str, str]:
    """The plainer approach: the opening of the passage that shares most words with the query."""
    wanted = set(words(query))
    best = max(PASSAGES, key=lambda passage: len(wanted.intersection(words(passage.text))))
    return {"response": best.sentences[0], "context": f"{best.heading}: {best.text}"}
