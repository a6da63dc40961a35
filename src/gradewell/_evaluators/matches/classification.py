"""A classifier's answer on one row. Its figures over all rows come from `_reports.table`."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from gradewell._core.errors import InputError, RowError, did_you_mean, warn_of_unknown_options
from gradewell._core.scores import PREDICTED, TRUTH, Metric, Outcome
from gradewell._core.values import Fields
from gradewell._evaluators.answers import said
from gradewell._evaluators.base import EMPTY, PureEvaluator
from gradewell._text.labels import label_of


class ClassificationEvaluator(PureEvaluator):
    """Whether the response is the true label, with precision, recall and F1 for each class.

    Numbers and booleans are labels too, and a blank truth is skipped. With `labels`, a true label
    outside them is the row's error, and one that occurs in no row is left out of the means.

    A run lists the 100 commonest classes. A gate may name any, and fails if no row has that truth.
    The confusion matrix has `labels` and `counts[true][predicted]`, with a last line and column for
    all other labels. It counts every repeat.
    """

    keyword = "classification"
    category = "checks"
    inputs = ("response", "ground_truth")
    option_help: ClassVar = {
        "labels": "The classes. Any other answer is then wrong without being a class of its own."
    }

    def __init__(self, *, labels: Sequence[Any] | str | None = None, **unknown: object) -> None:
        warn_of_unknown_options(unknown, type(self))
        self.metrics = (Metric("accuracy", 0, 1, 1, style="standard", kind="class"),)
        self._labels = None if labels is None else _classes(labels)
        self._define(labels=self._labels)

    def compute(self, inputs: Fields) -> Outcome:
        [metric] = self.metrics
        if not (truth := _true_label(inputs.get("ground_truth"))):
            return Outcome([metric.skip("ground_truth is missing or empty")])
        if self._labels and truth not in self._labels:
            hint = did_you_mean(truth, self._labels) or " Add it to them."
            raise RowError("input", f'The true label "{truth}" is not among the labels.{hint}')
        answer = "" if inputs.get("response") is None else label_of(_unwrapped(said(inputs)))
        fault = f'Expected "{truth}", not "{answer}".' if answer else EMPTY
        is_class = not self._labels or answer in self._labels
        details = {TRUTH: truth, PREDICTED: answer if is_class else None}
        return Outcome([metric.score(answer == truth, None if answer == truth else fault, details)])


def _classes(labels: object) -> list[str]:
    given = labels.split(",") if isinstance(labels, str) else labels
    classes = sorted(set(map(label_of, given))) if isinstance(given, Iterable) else []
    if len(classes) < 2 or "" in classes:
        raise InputError(f"labels must list two or more classes, as [spam, ham], not {labels!r}.")
    return classes


def _unwrapped(value: Any) -> Any:
    return next(iter(value), None) if isinstance(value, list) and len(value) <= 1 else value


def _true_label(value: Any) -> str:
    if isinstance(value := _unwrapped(value), list | dict):
        raise RowError("input", "ground_truth holds several values; map the row's one true label")
    return label_of(value)
