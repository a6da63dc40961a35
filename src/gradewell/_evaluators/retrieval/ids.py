"""Whether a search returned the right ids, and how near the top. It needs no model."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any, ClassVar

import msgspec

from gradewell._core.errors import InputError, RowError, warn_of_unknown_options
from gradewell._core.scores import Metric, Outcome
from gradewell._core.values import Fields, is_blank
from gradewell._data.lists import items_in
from gradewell._evaluators.base import PureEvaluator
from gradewell._evaluators.matches.base import listed, shown
from gradewell._evaluators.retrieval.ranking import MOST_DOCUMENTS, ndcg, relevant_ranks, share

_RETRIEVED, _RELEVANT = "retrieved_ids", "relevant_ids"
_LIST = 'a list of ids, such as ["a", "b"]'
_SEPARATORS = re.compile(r"[,;|\n]")
_MOST_GRADE = 1e6


class RetrievalMatchEvaluator(PureEvaluator):
    """Whether the relevant ids were retrieved: recall, precision, MRR and NDCG, from 0 to 1."""

    keyword = "retrieval_match"
    category = "search"
    is_usual = True
    inputs = (_RETRIEVED, _RELEVANT)
    option_help: ClassVar = {
        "k": "How many of the first results count. By default, all of them.",
        "threshold": "The recall at which a row passes.",
    }

    def __init__(self, *, k: int | None = None, threshold: float = 1.0, **unknown: object) -> None:
        warn_of_unknown_options(unknown, type(self))
        if k is not None and (type(k) is not int or k < 1):
            raise InputError(f"k must be a whole number of 1 or more, not {k!r}.")
        self._k = k
        others = ("precision", "mrr", "ndcg")
        self.metrics = (
            Metric("recall", 0, 1, threshold, style="standard", about="recall"),
            *(Metric(name, 0, 1, style="standard", about="ranking") for name in others),
        )
        self._define(k=k, threshold=threshold)

    def compute(self, inputs: Fields) -> Outcome:
        grades = _grades_in(inputs.get(_RELEVANT))
        if not grades:
            return Outcome([metric.skip("no id is relevant") for metric in self.metrics])
        if inputs.get(_RETRIEVED) is None:
            raise RowError("input", f"{_RETRIEVED} is missing. If nothing was found, give []")
        ranking = _ids_in(inputs[_RETRIEVED], _RETRIEVED)
        _refuse_joined(inputs, ranking, grades)
        top = ranking[: self._k]
        gains = [grades.get(each, 0) for each in top]
        ranks = relevant_ranks(gains)
        recall, precision, mrr, gain = self.metrics
        return Outcome(
            [
                recall.score(share(len(ranks), len(grades)), self._missed(grades, set(top))),
                precision.score(share(len(ranks), self._k or len(top))),
                mrr.score(1 / ranks[0] if ranks else 0),
                gain.score(ndcg(gains, grades.values(), self._k)),
            ]
        )

    def _missed(self, relevant: Collection[str], top: set[str]) -> str | None:
        if not top:
            return "Nothing was retrieved."
        missed = [shown(each) for each in relevant if each not in top]
        where = f"Not among the first {self._k}" if self._k else "Not retrieved"
        return f"{where}: {listed(missed, ', ')}." if missed else None


def _grades_in(value: Any) -> dict[str, float]:
    """The relevant ids with their grades. Those of a plain list are all 1."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(value)
    if not isinstance(value, dict):
        return dict.fromkeys(_ids_in(value, _RELEVANT), 1)
    # Parquet gives each row the keys of all rows, with null for those that it lacks.
    grades = {key: grade for key, grade in value.items() if grade is not None}
    for key, grade in grades.items():
        if not isinstance(grade, int | float) or not abs(grade) <= _MOST_GRADE:
            problem = f"the grade of {shown(key)} must be a number such as 2, not {shown(grade)}"
            raise RowError("input", f"{_RELEVANT}: {problem}")
    return {_id(key, _RELEVANT): grade for key, grade in grades.items() if grade > 0}


def _ids_in(value: Any, name: str) -> list[str]:
    """The ids of a list, or a single one. One that is repeated keeps its first place."""
    items = items_in(value)
    if items is None and isinstance(value, str) and re.match(r"""\s*(\[|[{(]\s*['"])""", value):
        raise RowError("input", f"{name} is not JSON. It must be {_LIST}")
    items = [value] if items is None else items
    if len(items) > MOST_DOCUMENTS:
        raise RowError("input", f"{name} may list {MOST_DOCUMENTS:,} ids at most")
    return list(dict.fromkeys(_id(each, name) for each in items if not is_blank(each)))


def _id(value: Any, name: str) -> str:
    if type(value) not in (str, int, float):
        raise RowError(
            "input",
            f"{name} must be {_LIST}, but it holds {shown(value)}. "
            "To take the ids from a list of objects, map it to a path such as docs[*].id",
        )
    # A table with gaps turns the id 7 into 7.0.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _refuse_joined(inputs: Fields, retrieved: Collection[str], relevant: Collection[str]) -> None:
    """A cell such as "a, b" is one id, unless that would hide a match."""

    def parts(name: str, ids: Collection[str]) -> set[str]:
        is_text = isinstance(inputs[name], str) and list(ids) == [inputs[name].strip()]
        return set(map(str.strip, _SEPARATORS.split(inputs[name])) if is_text else ids)

    found, wanted = parts(_RETRIEVED, retrieved), parts(_RELEVANT, relevant)
    if found & wanted and set(retrieved).isdisjoint(relevant):
        name = _RELEVANT if found == set(retrieved) else _RETRIEVED
        raise RowError("input", f"{name} seems to be several ids in one text. Write {_LIST}")
