"""text_similarity: the text metrics, edit similarity and cosines."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from gradewell._core.errors import InputError, RowError
from gradewell._core.scores import Score
from gradewell._core.values import Fields
from gradewell._evaluators.graders.grader import (
    Rule,
    Spec,
    blaming,
    choice,
    grader_metric,
    template,
)
from gradewell._models.connection import Connect
from gradewell._text import metrics as kernels
from gradewell._text.tokens import summary_words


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
                self._use_embeddings(connect)

    def _use_embeddings(self, connect: Connect) -> None:
        # Here, so that the worker processes of the other metrics need not import asyncio.
        from gradewell._models.local.embeddings import embed_locally, local_model_in
        from gradewell._models.model import embed

        spec = self.spec
        if local := local_model_in(spec.embedding_model):
            spec.embedding_model = self._model_name = f"local:{local}"
            self._embed = partial(embed_locally, local)
        else:
            spec.embedding_model = connection = connect(spec.embedding_model)
            self.connections = (connection,)
            self._model_name = connection.model
            self._embed = partial(embed, connection)

    def compute(self, row: Fields) -> Score:
        value = self._measure(self._input.operand(row), self._reference.operand(row))
        is_cosine = self.spec.evaluation_metric == "cosine"
        return self.metric.score(value, details={"vectors": "term_counts"} if is_cosine else None)

    async def score(self, row: Fields) -> Score:
        if self.is_pure:
            return await super().score(row)
        texts = [self._input.operand(row), self._reference.operand(row)]
        details = {"vectors": "embeddings", "embedding_model": self._model_name}
        if not all(text.strip() for text in texts):  # which providers refuse to embed
            return self.metric.score(0.0, details=details)
        ours, theirs = await self._embed(texts)
        if not any(ours) or not any(theirs):
            raise RowError("unreadable", f"{self._model_name} gave an embedding of only zeros.")
        return self.metric.score(_cosine(ours, theirs), details=details)
