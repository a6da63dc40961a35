"""Reading a row's labelled documents and a search's results, as lists or as JSON in a cell."""

from collections.abc import Iterator

import msgspec

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, as_text

LABELLED, RETRIEVED = "retrieval_ground_truth", "retrieved_documents"

_ID, _LABEL, _SCORE = "document_id", "query_relevance_label", "relevance_score"
_MOST_DOCUMENTS = 10_000


def labels_in(inputs: Fields, low: int, high: int) -> dict[str, int]:
    """Each document's label, by its id."""
    labels: dict[str, int] = {}
    for document, label in _pairs(inputs, LABELLED, _LABEL):
        if label != int(label) or not low <= label <= high:
            raise RowError(
                "input",
                f'the label of "{document[:80]}" must be a whole number from {low} to {high}, not '
                f"{label}. ground_truth_label_min and ground_truth_label_max set that range",
            )
        if labels.setdefault(document, int(label)) != label:
            raise RowError("input", f'{LABELLED} gives "{document[:80]}" two labels. Keep one')
    if not labels:
        raise RowError("input", f"{LABELLED} is empty. Label at least one document")
    return labels


def ranking_in(inputs: Fields) -> list[str]:
    """The ids, best first. A tie keeps the list's order, and a repeated id its best place."""
    ranked = sorted(_pairs(inputs, RETRIEVED, _SCORE), key=lambda each: each[1], reverse=True)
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
    if len(items) > _MOST_DOCUMENTS:
        raise RowError("input", f"{name} may list {_MOST_DOCUMENTS:,} documents at most")
    for place, item in enumerate(items):
        fields: Fields = item if isinstance(item, dict) else {}
        document, number = fields.get(_ID), fields.get(key, "")
        if type(document) not in (str, int) or type(number) not in (int, float):
            raise RowError("input", f"{name}[{place}] needs a {_ID}, and a number as its {key}")
        yield as_text(document), number
