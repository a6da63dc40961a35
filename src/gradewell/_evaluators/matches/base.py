"""What the checks share: a metric of 1 or 0, and a reason for each 0."""

from collections.abc import Callable, Iterable
from typing import Any

from gradewell._core.errors import InputError, warn_of_unknown_options
from gradewell._core.scores import Metric, Outcome
from gradewell._core.values import Fields, as_text, one_line
from gradewell._data.input_names import is_unanswerable
from gradewell._evaluators.answers import UNANSWERABLE
from gradewell._evaluators.base import PureEvaluator

_MOST_NAMED = 10


class MatchEvaluator(PureEvaluator):
    """Its metric has its keyword for a name."""

    category = "checks"
    inputs: tuple[str, ...] = ("response", "ground_truth")

    def __init__(self, **unknown: object) -> None:
        warn_of_unknown_options(unknown, type(self))
        self.metrics = (Metric(self.keyword, 0, 1, 1, style="standard"),)
        self._define()

    def _verdict(self, fault: str | None) -> Outcome:
        return Outcome([self.metrics[0].score(not fault, fault or None)])

    def _skip(self, name: str = "ground_truth") -> Outcome:
        return Outcome([self.metrics[0].skip(f"{name} is missing or empty")])

    def _without_truth(self, inputs: Fields) -> Outcome:
        if is_unanswerable(inputs):
            return Outcome([self.metrics[0].skip(UNANSWERABLE)])
        return self._skip()


def check_each(rows: Iterable[Fields], check: Callable[[Fields], object]) -> None:
    """Refuse the run at the first row that the check refuses, and name that row."""
    for number, row in enumerate(rows, 1):
        try:
            check(row)
        except InputError as error:
            raise InputError(f"row {number}: {error}") from None


def shown(value: Any) -> str:
    """A value in a reason: short, and in quotes if it is a text."""
    text = one_line(as_text(value), 80)
    return f'"{text}"' if isinstance(value, str) else text


def listed(parts: list[str], joint: str) -> str:
    more = [f"{len(parts) - _MOST_NAMED} more"] if len(parts) > _MOST_NAMED else []
    return joint.join(parts[:_MOST_NAMED] + more)
