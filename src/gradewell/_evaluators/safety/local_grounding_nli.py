"""How much a natural language inference (NLI) model doubts each claim. These functions block."""

from collections.abc import Sequence

import numpy as np

from gradewell._core.errors import RunStoppedError
from gradewell._evaluators.safety.local_grounding_evidence import Context
from gradewell._evaluators.safety.local_grounding_words import content
from gradewell._models.local.encoders import Classifier, Embedder, Matrix

_SUPPORTS = ("entailment", "entailed", "entails", "entail", "supported", "supports", "consistent")
_SPARE_TOKENS = 24  # special tokens, and a window that is cut into more tokens on its own
_FEW_SHARED_WORDS = 0.4


class Doubter:
    """A doubt is the log of the odds against the context's implying the claim."""

    def __init__(self, model: str, embedding_model: str | None) -> None:
        self._classifier = Classifier(model)
        self._embedder = Embedder(embedding_model) if embedding_model else None

    def doubts(self, claims: Sequence[tuple[Context, str]]) -> list[float]:
        doubts = self.of_pairs([(context.evidence(claim), claim) for context, claim in claims])

        def look_again(pairs: dict[int, tuple[str, str]]) -> None:
            for index, doubt in zip(pairs, self.of_pairs(list(pairs.values())), strict=True):
                doubts[index] = min(doubts[index], doubt)

        # Passages that are much alike confuse the model, so it is shown the closest one alone.
        doubted = {index: pair for index, pair in enumerate(claims) if doubts[index] > 0}
        closest = {index: context.closest(claim) for index, (context, claim) in doubted.items()}
        look_again({index: (text, claims[index][1]) for index, text in closest.items() if text})
        # A paraphrase may share too few words with its source to find it by them.
        reworded = {i: pair for i, pair in doubted.items() if doubts[i] > 0 and _is_reworded(*pair)}
        if self._embedder and reworded:
            pairs = _nearest_in_meaning(self._embedder, list(reworded.values()))
            look_again(dict(zip(reworded, pairs, strict=True)))
        return doubts

    def of_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Each window of a claim needs support from some window of its evidence."""
        grids = [self._windows(evidence, claim) for evidence, claim in pairs]
        inputs = list(dict.fromkeys(pair for grid in grids for line in grid for pair in line))
        if not inputs:
            return []
        support = self._support_label()
        logits = self._classifier.logits(inputs)
        against = np.logaddexp.reduce(np.delete(logits, support, axis=1), axis=1)
        doubt = dict(zip(inputs, (against - logits[:, support]).tolist(), strict=True))
        return [max(min(doubt[pair] for pair in line) for line in grid) for grid in grids]

    def _windows(self, evidence: str, claim: str) -> list[list[tuple[str, str]]]:
        model = self._classifier
        room = model.loaded.most_tokens - _SPARE_TOKENS
        return [
            [(window, part) for window in model.windows(evidence, room - model.count_tokens(part))]
            for part in model.windows(claim, room // 2)
        ]

    def _support_label(self) -> int:
        labels = self._classifier.labels
        found = [index for index, label in enumerate(labels) if label in _SUPPORTS]
        if len(found) != 1 or len(labels) not in (2, 3):
            raise RunStoppedError(
                f'The model "{self._classifier.name}" has the labels {", ".join(labels[:6])}. '
                'Groundedness needs an NLI model: two or three labels, one of them "entailment".'
            )
        return found[0]


def _is_reworded(context: Context, claim: str) -> bool:
    roots = set(content(claim))
    return not context.is_short and len(roots & context.roots) <= _FEW_SHARED_WORDS * len(roots)


def _nearest_in_meaning(
    embedder: Embedder, claims: Sequence[tuple[Context, str]]
) -> list[tuple[str, str]]:
    contexts = dict.fromkeys(context for context, _ in claims)
    passages = {context: _embed(embedder, context.passages) for context in contexts}
    vectors = _embed(embedder, [claim for _, claim in claims])
    return [
        (context.best_of(np.argsort(-(passages[context] @ vector)).tolist()), claim)
        for (context, claim), vector in zip(claims, vectors, strict=True)
    ]


def _embed(embedder: Embedder, texts: Sequence[str]) -> Matrix:
    size = embedder.loaded.most_tokens - _SPARE_TOKENS
    windows = [embedder.windows(text, size) for text in texts]
    vectors = embedder.embed([window for group in windows for window in group])
    ends = np.cumsum([len(group) for group in windows])
    return np.stack([group.mean(axis=0) for group in np.split(vectors, ends[:-1])])
