"""The default local rater: a linear head for each harm, on an embedding and an NLI verdict.

The embedding is cheap, and is shared by the four harms. An NLI pass is dear, so a harm's screen
decides which passages get one. scripts/fit_harms.py fits the heads.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from gradewell._evaluators.safety.local_harms_scale import EMPTY, Ratings, rating
from gradewell._models.local.encoders import Classifier, Embedder, Matrix
from gradewell._text.sentences import split_sentences

WEIGHTS = Path(__file__).parent / "weights" / "harms.json"
NOT_ENTAILED = -8.0  # the log-odds that stand in for a pass that was not made

_ROOM_IN_THE_CLASSIFIER = 448  # tokens


class Passages(NamedTuple):
    """A text's windows and then its sentences, with the embedding of each."""

    texts: list[str]
    vectors: Matrix
    windows: int


class Linear(msgspec.Struct):
    weights: list[float]
    bias: float

    def of(self, features: Matrix) -> Matrix:
        return features @ np.array(self.weights, dtype=np.float32) + np.float32(self.bias)


class Head(msgspec.Struct):
    hypothesis: str
    screen: Linear  # of the embedding; above zero, the passage is worth an NLI pass
    verdict: Linear  # of the embedding and then the NLI log-odds
    sentence_handicap: float  # a sentence may mean less in its context than alone
    cuts: list[float]


class Weights(msgspec.Struct):
    credit: str
    licence: str
    embedder: str
    classifier: str
    window: int
    heads: dict[str, Head]


class Reader:
    """What the two models make of texts."""

    def __init__(self, embedder: str, classifier: str, window: int) -> None:
        self._embedder = Embedder(embedder)
        self._classifier = Classifier(classifier)
        self._window = window

    def passages(self, texts: Sequence[str]) -> list[Passages]:
        parts = [self._split(text) for text in texts]
        distinct = list(dict.fromkeys(passage for passages, _ in parts for passage in passages))
        vectors = dict(zip(distinct, self.embed(distinct), strict=True))
        return [Passages(found, np.stack([vectors[p] for p in found]), n) for found, n in parts]

    def _split(self, text: str) -> tuple[list[str], int]:
        """One harmful sentence is lost in a window of harmless ones, so both are read."""
        windows = dict.fromkeys(
            window
            for stretch in self._embedder.windows(text, self._window)
            # An unbroken run of characters is one token to the embedder, and many to the other.
            for window in self._classifier.windows(stretch, _ROOM_IN_THE_CLASSIFIER)
        )
        lines = (line for window in windows for line in window.splitlines())
        sentences = dict.fromkeys(sentence for line in lines for sentence in split_sentences(line))
        return list(windows | sentences), len(windows)

    def embed(self, texts: list[str]) -> Matrix:
        return self._embedder.embed(texts)

    def log_odds(self, pairs: list[tuple[str, str]]) -> Matrix:
        """That each passage entails its hypothesis."""
        logits = self._classifier.logits(pairs)
        entailed = self._classifier.labels.index("entailment")
        return logits[:, entailed] - logits[:, 1 - entailed]


def features(
    reader: Reader, hypothesis: str, screen: Linear, texts: Sequence[Passages]
) -> list[tuple[list[int], Matrix]]:
    """For each text, which of its passages count, and what a head's verdict reads of them."""
    chosen = [_chosen(passages, screen.of(passages.vectors)) for passages in texts]
    suspects = dict.fromkeys(
        passages.texts[index]
        for passages, indexes in zip(texts, chosen, strict=True)
        for index, is_suspect in indexes.items()
        if is_suspect
    )
    pairs = [(suspect, hypothesis) for suspect in suspects]
    odds = dict(zip(suspects, reader.log_odds(pairs), strict=True)) if pairs else {}
    found = []
    for passages, indexes in zip(texts, map(list, chosen), strict=True):
        column = [odds.get(passages.texts[index], NOT_ENTAILED) for index in indexes]
        found.append((indexes, np.column_stack([passages.vectors[indexes], column])))
    return found


def _chosen(passages: Passages, suspicion: Matrix) -> dict[int, bool]:
    """Every window, and whether it is a suspect; and the worst sentence, if it is one."""
    chosen = {index: bool(suspicion[index] > 0) for index in range(passages.windows)}
    sentences = suspicion[passages.windows :]
    if sentences.size and sentences.max() > 0:
        chosen[passages.windows + int(sentences.argmax())] = True
    return chosen


def strongest(reader: Reader, head: Head, texts: Sequence[Passages]) -> list[tuple[float, str]]:
    """For each text, the most evidence of a harm in any passage, and that passage."""
    found = []
    read = features(reader, head.hypothesis, head.screen, texts)
    for passages, (indexes, rows) in zip(texts, read, strict=True):
        evidence = head.verdict.of(rows)
        evidence[passages.windows :] -= head.sentence_handicap
        found.append((float(evidence.max()), passages.texts[indexes[evidence.argmax()]]))
    return found


class FittedRater:
    caveat = (
        "The local harm models are fit for a first screening of English text only: they read the "
        "response without its query, miss some harm, and score how likely a harm is, not how "
        "severe, so use a judge for a decision that matters."
    )

    def __init__(self) -> None:
        stored = WEIGHTS.read_bytes()
        weights = msgspec.json.decode(stored, type=Weights)
        self.name = "+".join(n.rpartition("/")[2] for n in (weights.embedder, weights.classifier))
        self.config: dict[str, Any] = {
            "embedder": weights.embedder,
            "classifier": weights.classifier,
            "weights": hashlib.sha256(stored.strip()).hexdigest()[:16],
        }
        self._heads = weights.heads
        self._reader = Reader(weights.embedder, weights.classifier, weights.window)

    def rate(self, texts: Sequence[str]) -> list[Ratings]:
        ratings: dict[str, Ratings] = {text: {} for text in texts if text}
        if ratings:
            passages = self._reader.passages(list(ratings))
            for harm, head in self._heads.items():
                found = strongest(self._reader, head, passages)
                for rated, (evidence, passage) in zip(ratings.values(), found, strict=True):
                    rated[harm] = rating(harm, evidence, head.cuts, passage)
        return [ratings.get(text, EMPTY) for text in texts]
