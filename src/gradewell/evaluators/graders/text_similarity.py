"""text_similarity: the text metrics, edit similarity and cosines."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from gradewell.core.errors import InputError, RowError
from gradewell.core.scores import Score
from gradewell.core.values import Fields
from gradewell.evaluators.graders.rule import (
    Rule,
    Spec,
    blaming,
    choice,
    grader_metric,
    template,
)
from gradewell.models.connection import Connect, Connection
from gradewell.text import metrics as kernels
from gradewell.text.tokens import summary_words


def _fuzzy_match(text: str, reference: str) -> float:
    from rapidfuzz.distance import Indel

    return Indel.normalized_similarity(text, reference)  # fuzz.ratio, from 0 to 1


def _term_cosine(text: str, reference: str) -> float:
    ours, theirs = (Counter(summary_words(each, "default")) for each in (text, reference))
    terms = ours | theirs
    return _cosine([ours[term] for term in terms], [theirs[term] for term in terms])


def _cosine(ours: Sequence[float], theirs: Sequence[float]) -> float:
    product = math.fsum(a * b for a, b in zip(ours, theirs, strict=True))
    squares = math.fsum(a * a for a in ours) * math.fsum(b * b for b in theirs)
    if not squares:
        return 0.0
    return max(-1.0, min(1.0, product / math.sqrt(squares)))  # rounding can pass the ends


def _rouge(rouge_type: str, text: str, reference: str) -> float:
    return kernels.rouge(text, reference, rouge_type).f1


_MEASURES: dict[str, Callable[[str, str], float]] = {
    "fuzzy_match": _fuzzy_match,
    "bleu": kernels.bleu,
    "gleu": kernels.gleu,
    "meteor": kernels.meteor,
    "cosine": _term_cosine,
    **{f"rouge_{order}": partial(_rouge, f"rouge{order.upper()}") for order in "12345l"},
}


class TextSimilaritySpec(Spec, kw_only=True):
    input: str
    reference: str
    evaluation_metric: str
    pass_threshold: float = 0.5
    embedding_model: Any = None


class TextSimilarity(Rule):
    spec_type = TextSimilaritySpec
    spec: TextSimilaritySpec

    def __init__(self, spec: TextSimilaritySpec, connect: Connect) -> None:
        self.spec = spec
        self._measure = _MEASURES[choice("evaluation_metric", spec.evaluation_metric, _MEASURES)]
        self._input = template("input", spec.input)
        self._reference = template("reference", spec.reference)
        self.paths = self._input.paths + self._reference.paths
        self.is_pure = spec.embedding_model is None
        self.metric = grader_metric(0 if self.is_pure else -1, 1, spec.pass_threshold)
        if not self.is_pure:
            with blaming("embedding_model"):
                if spec.evaluation_metric != "cosine":
                    raise InputError(f"only cosine uses one, not {spec.evaluation_metric}.")
                spec.embedding_model = connect(spec.embedding_model)
            self.connections = (spec.embedding_model,)

    def compute(self, row: Fields) -> Score:
        value = self._measure(self._input.operand(row), self._reference.operand(row))
        is_cosine = self.spec.evaluation_metric == "cosine"
        return self.metric.score(value, details={"vectors": "term_counts"} if is_cosine else None)

    async def score(self, row: Fields) -> Score:
        if self.is_pure:
            return await super().score(row)
        connection = self.connections[0]
        texts = [self._input.operand(row), self._reference.operand(row)]
        value = await _embedding_cosine(connection, texts)
        details = {"vectors": "embeddings", "embedding_model": connection.model}
        return self.metric.score(value, details=details)


async def _embedding_cosine(connection: Connection, texts: list[str]) -> float:
    from gradewell.models.embeddings import embed  # brings asyncio with it

    if not all(text.strip() for text in texts):  # which providers refuse to embed
        return 0.0
    ours, theirs = await embed(connection, texts)
    if not any(ours) or not any(theirs):
        raise RowError("unreadable", f"{connection.label} gave an embedding of only zeros.")
    return _cosine(ours, theirs)
