"""How well a search ranked documents, by relevance labels. It needs no model."""

from collections.abc import Iterator
from typing import Any, ClassVar

import msgspec

from gradewell._core.errors import InputError, RowError, warn_of_unknown_options
from gradewell._core.scores import Metric, Outcome
from gradewell._core.values import Fields, as_text
from gradewell._evaluators.base import PureEvaluator
from gradewell._evaluators.retrieval.ranking import MOST_DOCUMENTS, ndcg, share

_TOP = 3
_XDCG_DISCOUNT = 0.6
_XDCG_PER_LABEL = 25
_MOST_LABEL = 100

_NDCG, _XDCG = f"ndcg@{_TOP}", f"xdcg@{_TOP}"
_AVERAGED = (_XDCG, "fidelity", "holes_ratio")  # the properties that a run reports too

_LABELLED, _RETRIEVED = "retrieval_ground_truth", "retrieved_documents"
_ID, _LABEL, _SCORE = "document_id", "query_relevance_label", "relevance_score"


class DocumentRetrievalEvaluator(PureEvaluator):
    """How well retrieved documents are ranked, by your relevance labels: NDCG@3, from 0 to 1.

    `retrieval_ground_truth` lists `{"document_id": ..., "query_relevance_label": ...}`, and
    `retrieved_documents` lists `{"document_id": ..., "relevance_score": ...}`, up to 10,000 each.
    NDCG@3 alone decides whether a row passes. `document_retrieval_properties` has these, each with
    its own `_result`, `_passed` and `_threshold`:

    - `ndcg@3`: the gain of the first three (2^label - 1, less for later places), as a share of the
      best possible.
    - `xdcg@3`: 25 times their mean label, with weights of 1, 0.6 and 0.36.
    - `fidelity`: the share of relevant documents retrieved, each weighing 2^(label + 1) - 1.
    - `top1_relevance`, `top3_max_relevance`: the first one's label, and the best of three. They
      pass at the middle label. A threshold above the highest label is a percentage.
    - `holes`, `holes_ratio`: the number and the share of retrieved documents with no label.
    - `total_retrieved_documents`, `total_ground_truth_documents`: how many there are.

    A missing or negative label counts as 0, and a row with no relevant document scores 0. Equal
    scores keep the list's order, and a document that is retrieved twice counts at its best.
    """

    keyword = "document_retrieval"
    category = "search"
    is_usual = True
    inputs = (_LABELLED, _RETRIEVED)
    option_help: ClassVar = {
        "ground_truth_label_min": "The lowest label, which means irrelevant.",
        "ground_truth_label_max": "The highest label.",
        "ndcg_threshold": "The NDCG@3 at which a row passes.",
        "xdcg_threshold": "The pass line of xdcg@3, in the properties.",
        "fidelity_threshold": "The pass line of fidelity, in the properties.",
        "top1_relevance_threshold": "The label that the first document should reach.",
        "top3_max_relevance_threshold": "The label that one of the first three should reach.",
        "total_retrieved_documents_threshold": "How many documents should be retrieved.",
        "total_ground_truth_documents_threshold": "How many documents should be labelled.",
    }

    def __init__(
        self,
        *,
        ground_truth_label_min: int = 0,
        ground_truth_label_max: int = 4,
        ndcg_threshold: float | None = 0.5,
        xdcg_threshold: float | None = 50.0,
        fidelity_threshold: float | None = 0.5,
        top1_relevance_threshold: float | None = None,
        top3_max_relevance_threshold: float | None = None,
        total_retrieved_documents_threshold: int | None = 50,
        total_ground_truth_documents_threshold: int | None = 50,
        **unknown: object,
    ) -> None:
        warn_of_unknown_options(unknown, type(self))
        self._low, self._high = _label_range(ground_truth_label_min, ground_truth_label_max)
        measures = (
            Metric(_NDCG, 0, 1, ndcg_threshold),
            Metric(_XDCG, 0, None, xdcg_threshold, style="part", kind="part", about="ranking"),
            Metric("fidelity", 0, 1, fidelity_threshold, style="part", kind="part", about="recall"),
            self._label_measure("top1_relevance", top1_relevance_threshold),
            self._label_measure("top3_max_relevance", top3_max_relevance_threshold),
            Metric("holes", 0, None, 0, higher_is_better=False),
            Metric(
                "holes_ratio",
                0,
                1,
                0,
                higher_is_better=False,
                style="part",
                kind="part",
                about="ranking",
            ),
            Metric("total_retrieved_documents", 0, None, total_retrieved_documents_threshold),
            Metric("total_ground_truth_documents", 0, None, total_ground_truth_documents_threshold),
        )
        self._measures = {each.name: each for each in measures}
        self.metrics = (
            Metric(self.keyword, 0, 1, ndcg_threshold, style="standard", about="ranking"),
            *(self._measures[name] for name in _AVERAGED),
        )
        lines = {
            f"{each.name.partition('@')[0]}_threshold": each.threshold
            for each in measures
            if each.higher_is_better  # those of holes are fixed
        }
        self._define(ground_truth_label_min=self._low, ground_truth_label_max=self._high, **lines)

    def _label_measure(self, name: str, threshold: float | None) -> Metric:
        """The SDK's default is 50, so a line above every label is a percentage of their range."""
        if threshold is None:
            threshold = (self._low + self._high) / 2
        elif isinstance(threshold, int | float) and self._high < threshold <= 100:
            threshold = self._low + (self._high - self._low) * threshold / 100
        return Metric(name, min(self._low, 0), self._high, threshold)

    def compute(self, inputs: Fields) -> Outcome:
        labels = _labels_in(inputs, self._low, self._high)
        values = _measure(_ranking_in(inputs), labels, self._low)
        properties: dict[str, Any] = dict(values)
        for name, value in values.items():
            measure = self._measures[name]
            passed = measure.passes(value)
            properties |= {
                f"{name}_result": None if passed is None else "pass" if passed else "fail",
                f"{name}_passed": passed,
                f"{name}_threshold": measure.threshold,
                f"{name}_higher_is_better": measure.higher_is_better,
            }
        reason = None if max(labels.values()) > 0 else "No document is labelled as relevant."
        main, *parts = self.metrics
        scores = [part.score(values[part.name]) for part in parts]
        return Outcome([main.score(values[_NDCG], reason, properties), *scores])


def _label_range(low: int, high: int) -> tuple[int, int]:
    for end, label in (("min", low), ("max", high)):
        if isinstance(label, bool) or not isinstance(label, int) or abs(label) > _MOST_LABEL:
            raise InputError(
                f"ground_truth_label_{end} must be a whole number from {-_MOST_LABEL} to "
                f"{_MOST_LABEL}, not {label!r}."
            )
    if high <= max(low, 0):
        raise InputError(
            "ground_truth_label_max must be above ground_truth_label_min, and above 0."
        )
    return low, high


def _measure(ranking: list[str], labels: dict[str, int], lowest: int) -> dict[str, float]:
    """A document with no label, or with a negative one, gains nothing."""
    found = [max(labels.get(document, 0), 0) for document in ranking]
    ideal = [max(label, 0) for label in labels.values()]
    holes = sum(document not in labels for document in ranking)
    return {
        _NDCG: ndcg(_gains(found), _gains(ideal), _TOP),
        _XDCG: _xdcg(found),
        "fidelity": share(_worth(found, lowest), _worth(ideal, lowest)),
        "top1_relevance": found[0] if found else 0,
        "top3_max_relevance": max(found[:_TOP], default=0),
        "holes": holes,
        "holes_ratio": share(holes, len(ranking)),
        "total_retrieved_documents": len(ranking),
        "total_ground_truth_documents": len(labels),
    }


def _gains(labels: list[int]) -> list[float]:
    return [2.0**label - 1 for label in labels]


def _xdcg(labels: list[int]) -> float:
    weights = [_XDCG_DISCOUNT**place for place in range(_TOP)]
    weighted = sum(label * weight for label, weight in zip(labels, weights, strict=False))
    return _XDCG_PER_LABEL * weighted / sum(weights)


def _worth(labels: list[int], lowest: int) -> int:
    return sum((2 << label) - 1 for label in labels if label > max(lowest, 0))


def _labels_in(inputs: Fields, low: int, high: int) -> dict[str, int]:
    """Each document's label, by its id."""
    labels: dict[str, int] = {}
    for document, label in _pairs(inputs, _LABELLED, _LABEL):
        if label != int(label) or not low <= label <= high:
            raise RowError(
                "input",
                f'the label of "{document[:80]}" must be a whole number from {low} to {high}, not '
                f"{label}. ground_truth_label_min and ground_truth_label_max set that range",
            )
        if labels.setdefault(document, int(label)) != label:
            raise RowError("input", f'{_LABELLED} gives "{document[:80]}" two labels. Keep one')
    if not labels:
        raise RowError("input", f"{_LABELLED} is empty. Label at least one document")
    return labels


def _ranking_in(inputs: Fields) -> list[str]:
    """The ids, best first. A tie keeps the list's order, and a repeated id its best place."""
    ranked = sorted(_pairs(inputs, _RETRIEVED, _SCORE), key=lambda each: each[1], reverse=True)
    return list(dict.fromkeys(document for document, _ in ranked))


def _pairs(inputs: Fields, name: str, key: str) -> Iterator[tuple[str, float]]:
    items = inputs.get(name)
    shape = f'a list such as [{{"{_ID}": "a", "{key}": 1}}]'
    if items is None or items == "":
        raise RowError("input", f"{name} is missing. It must be {shape}")
    if isinstance(items, str):
        try:
            items = msgspec.json.decode(items)
        except (msgspec.DecodeError, RecursionError):
            raise RowError("input", f"{name} is text, but not JSON. It must be {shape}") from None
    if not isinstance(items, list):
        raise RowError("input", f"{name} must be {shape}")
    if len(items) > MOST_DOCUMENTS:
        raise RowError("input", f"{name} may list {MOST_DOCUMENTS:,} documents at most")
    for place, item in enumerate(items):
        fields: Fields = item if isinstance(item, dict) else {}
        document, number = fields.get(_ID), fields.get(key, "")
        if type(document) not in (str, int) or type(number) not in (int, float):
            raise RowError("input", f"{name}[{place}] needs a {_ID}, and a number as its {key}")
        yield as_text(document), number
