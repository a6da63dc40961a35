"""string_check and text_similarity: a text from the row, compared with a reference."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

from gradewell._core.errors import InputError, RowError, blaming
from gradewell._core.scores import Score
from gradewell._core.values import Fields, is_blank
from gradewell._data.lists import alternatives
from gradewell._data.paths import look_up
from gradewell._evaluators.answers import best_of, readings
from gradewell._evaluators.base import one_of
from gradewell._evaluators.graders.grader import Answer, Rule, Spec, grader_metric
from gradewell._models.connection import Connect
from gradewell._models.local.revisions import revision_of
from gradewell._prompts.item_template import ItemTemplate, Piece

_OPERATIONS = ("eq", "ne", "like", "ilike")
_MEASURES = ("fuzzy_match", "bleu", "gleu", "meteor", "cosine", *(f"rouge_{n}" for n in "12345l"))
_TOKEN = re.compile(r"\\([%*_?\\])|([%*]+)|([_?])|([^%*_?\\]+|\\)")
_AFTER_NUMBER = re.compile(r"(\d[^\S\n]?)%")
_AFTER_FIELD = re.compile(r"\A([^\S\n]?)%")
_EVERYTHING = re.compile(r"[%*]*")
_MATCHES_EVERYTHING = 'the pattern "{}" matches every text. For a % or * itself, write \\% or \\*'

Segment = list[str | None]  # literal texts, and None for any one character


class _TextSpec(Spec, kw_only=True):
    input: str
    reference: str


class _TextRule(Rule):
    is_pure = True

    def __init__(self, spec: _TextSpec) -> None:
        self.spec = spec
        with blaming("input"):
            self._input = ItemTemplate(spec.input)
        with blaming("reference"):
            self._reference = ItemTemplate(spec.reference)
        self.paths = self._input.paths + self._reference.paths
        # A reference that is written as blank asks whether the answer is.
        self._answer = (
            Answer(self.paths, self._input.paths) if spec.reference.strip() else Answer((), ())
        )

    def _without_operands(self, row: Fields) -> Score | None:
        """The score of an empty answer. A blank true answer is missing: any text contains it."""
        truths = self._reference.paths
        if (
            truths
            and self._answer.path not in truths
            and all(is_blank(look_up(row, p)) for p in truths)
        ):
            raise RowError("input", f"{truths[0]} is null or empty")
        fault = self._answer.fault(row)
        return self.metric.score(0, fault) if fault else None

    def _alternatives(self, row: Fields) -> list[str]:
        """Those that the reference lists, if it is one value of the item."""
        paths = self._reference.paths
        if not self._reference.is_lone or not paths[0].startswith("item."):
            return []
        if self._answer.path in paths:
            return []
        listed = alternatives(self._reference.value(row), self._input.value(row))
        if listed == []:
            raise RowError("input", f"{paths[0]} is null or empty")
        return listed or []


class StringCheckSpec(_TextSpec, kw_only=True):
    operation: str
    pattern_from_data: bool = False


class StringCheck(_TextRule):
    spec_type = StringCheckSpec
    spec: StringCheckSpec

    def __init__(self, spec: StringCheckSpec, connect: Connect) -> None:
        # OpenAI spells it both ways.
        operation = "ne" if spec.operation == "neq" else spec.operation
        spec.operation = one_of("operation", operation, _OPERATIONS)
        super().__init__(spec)
        self.metric = grader_metric(0, 1, 1)
        if spec.operation in ("like", "ilike"):
            if _EVERYTHING.fullmatch(spec.reference):
                raise InputError(f"reference: {_MATCHES_EVERYTHING.format(spec.reference)}.")
            has_sign = re.search(r"(\d|\}\})\s?%", spec.reference) and spec.reference[0] != "%"
            self.version = 2 if has_sign or spec.pattern_from_data else None

    def compute(self, row: Fields) -> Score:
        return self._without_operands(row) or self.metric.score(self._holds(row))

    def _holds(self, row: Fields) -> bool:
        text, reference = self._input.operand(row), self._reference.operand(row)
        operation = self.spec.operation
        references = [reference, *self._alternatives(row)]
        if operation in ("eq", "ne"):
            return (text in references) == (operation == "eq")
        if self.spec.pattern_from_data and _EVERYTHING.fullmatch(reference):
            raise RowError("input", _MATCHES_EVERYTHING.format(reference))
        # Folding turns ß into two characters, so `_` also gets a try at the text in lower case.
        folds: list[Callable[[str], str]] = (
            [str] if operation == "like" else [str.casefold, str.lower]
        )
        folded = folds[0](text)
        if any(folds[0](each) in folded for each in references):
            return True
        pieces = self._reference.pieces(row)
        if self.spec.pattern_from_data:
            pieces = [Piece(reference, is_data=False)]
        pieces = _with_percent_signs(pieces)
        return any(
            _matches(fold(text), _segments(Piece(fold(p.text), p.is_data) for p in pieces))
            for fold in folds
        )


def _with_percent_signs(pieces: list[Piece]) -> list[Piece]:
    """A % after a number or a field is escaped, except in a pattern like SQL's `%text%`."""
    if pieces[0].text.startswith("%"):
        return pieces
    escaped = []
    for index, (text, is_data) in enumerate(pieces):
        if not is_data:
            text = _AFTER_NUMBER.sub(r"\1\\%", text)
            text = _AFTER_FIELD.sub(r"\1\\%", text) if index else text
        escaped.append(Piece(text, is_data))
    return escaped


def _segments(pieces: Iterable[Piece]) -> list[Segment]:
    """A pattern, cut at each wildcard that stands for any run of characters."""
    segments: list[Segment] = [[]]
    for piece in pieces:
        if piece.is_data:
            segments[-1].append(piece.text)
            continue
        for escaped, run, one, literal in _TOKEN.findall(piece.text):
            if run:
                segments.append([])
            else:
                segments[-1].append(None if one else escaped or literal)
    return segments


def _matches(text: str, segments: list[Segment]) -> bool:
    """A segment has one length, so its leftmost place is the best, and none is tried twice."""
    first, last = segments[0], segments[-1]
    if len(segments) == 1:
        if None not in first:  # no wildcard is left, only escapes
            return "".join(filter(None, first)) in text
        return bool(_compiled(first).fullmatch(text))
    start, end = _length(first), len(text) - _length(last)
    if start > end or not _compiled(first).match(text) or not _compiled(last).match(text, end):
        return False
    for segment in segments[1:-1]:
        if not (found := _compiled(segment).search(text, start, end)):
            return False
        start = found.end()
    return True


def _length(segment: Segment) -> int:
    return sum(1 if part is None else len(part) for part in segment)


def _compiled(segment: Segment) -> re.Pattern[str]:
    return re.compile("".join("." if part is None else re.escape(part) for part in segment), re.S)


def _similarity(measure: str, text: str, reference: str) -> float:
    from gradewell._text import metrics  # slow to import, and a string check needs none of it

    if measure == "fuzzy_match":
        from rapidfuzz.distance import Indel

        return Indel.normalized_similarity(text, reference)  # fuzz.ratio, from 0 to 1
    if measure.startswith("rouge_"):
        return metrics.rouge(text, reference, f"rouge{measure[-1].upper()}").f1
    return float(getattr(metrics, measure)(text, reference))


def _cosine(ours: Sequence[float], theirs: Sequence[float]) -> float:
    product = math.fsum(a * b for a, b in zip(ours, theirs, strict=True))
    squares = math.fsum(a * a for a in ours) * math.fsum(b * b for b in theirs)
    if not squares:
        raise RowError("unreadable", "The embedding model gave an embedding of only zeros.")
    return max(-1.0, min(1.0, product / math.sqrt(squares)))  # rounding can pass the ends


class TextSimilaritySpec(_TextSpec, kw_only=True):
    evaluation_metric: str
    pass_threshold: float = 0.5
    embedding_model: Any = None


class TextSimilarity(_TextRule):
    spec_type = TextSimilaritySpec
    spec: TextSimilaritySpec
    version = 2  # raise it with that of the text metrics

    def __init__(self, spec: TextSimilaritySpec, connect: Connect) -> None:
        self._measure = one_of("evaluation_metric", spec.evaluation_metric, _MEASURES)
        super().__init__(spec)
        self.is_pure = spec.embedding_model is None
        if self.is_pure and self._measure == "cosine":
            raise InputError(
                "cosine compares embeddings, so it needs a model. Add embedding_model: a model's "
                'name, such as text-embedding-3-large, or "local" for one on this machine. '
                "To count shared words, use rouge_1."
            )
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
            self.revisions = {local: revision_of(local)}
            self._embed = partial(embed_locally, local)
        else:
            spec.embedding_model = connection = connect(spec.embedding_model)
            self.connections = (connection,)
            self._model_name = connection.model
            self._embed = partial(embed, connection)

    def compute(self, row: Fields) -> Score:
        if lowest := self._without_operands(row):
            return lowest
        from gradewell._text.metrics import bleu

        measure = partial(_similarity, self._measure)
        together = bleu if self._measure == "bleu" else None
        text = self._input.operand(row)
        return self.metric.score(best_of(measure, text, self._readings(row), together=together))

    def _readings(self, row: Fields) -> list[list[str]]:
        listed = self._alternatives(row)
        return (
            readings(listed, self._reference.value(row))
            if listed
            else [[self._reference.operand(row)]]
        )

    async def score(self, row: Fields) -> Score:
        if self.is_pure:
            return await super().score(row)
        if lowest := self._without_operands(row):
            return lowest
        texts = [self._input.operand(row), *chain(*self._readings(row))]
        details = {"vectors": "embeddings", "embedding_model": self._model_name}
        if not all(text.strip() for text in texts):  # which providers refuse to embed
            return self.metric.score(0.0, details=details)
        ours, *theirs = await self._embed(texts)
        return self.metric.score(max(_cosine(ours, each) for each in theirs), details=details)
