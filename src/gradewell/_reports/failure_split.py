"""Why a RAG app's answers failed: it did not find the passage, or it did not use it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradewell._reports.table.blocks import State
from gradewell._reports.table.columns import Column, Mask, Positions, Table

# A row whose repeats differ has the first of their causes.
CAUSES = {
    "not_found": "Not found, and answered wrongly",
    "answered_wrongly": "Found, but answered wrongly",
    "retrieval_unscored": "Answered wrongly, retrieval not scored",
    "answer_unscored": "Answer not scored",
    "answered_anyway": "Not found, yet the answer passed",
}
_ALWAYS_SHOWN = ("not_found", "answered_wrongly")
_ROWS_NAMED = 5


class Line(NamedTuple):
    cause: str
    label: str
    rows: int
    first_rows: str  # their numbers, counted from 1


@dataclass(frozen=True)
class FailureSplit:
    """Each row has one cause at most."""

    rows: dict[str, Positions]  # by cause
    basis: str  # a sentence that names the metrics behind it
    number_of: Callable[[int], int]  # a row, by its position

    @property
    def counts(self) -> dict[str, int]:
        return {cause: rows.size for cause, rows in self.rows.items()}

    @property
    def lines(self) -> list[Line]:
        """What people are shown, which is nothing if no row has a cause."""
        lines = []
        for cause, rows in self.rows.items():
            if rows.size or cause in _ALWAYS_SHOWN:
                numbers = map(self.number_of, rows[:_ROWS_NAMED].tolist())
                named = [*map(str, numbers), *["..."] * (rows.size > _ROWS_NAMED)]
                lines.append(Line(cause, CAUSES[cause], rows.size, ", ".join(named)))
        return lines if any(line.rows for line in lines) else []


def split_of(table: Table, number_of: Callable[[int], int]) -> FailureSplit | None:
    """None unless the run has a metric of recall and one of the answer, each with a pass line."""
    recalls = [c for c in table.columns.values() if c.metric.about == "recall" and _decides(c)]
    answers = [
        c
        for c in table.main
        if c.metric.about == "answer" and not c.metric.is_safety and _decides(c)
    ]
    if not recalls or not answers:
        return None
    is_found = _in_any(_gave(each, State.PASSED) for each in recalls)
    # Of one metric at several depths, such as recall at 1 and at 5, the deepest counts.
    is_missed = _in_any(
        _gave(each, State.FAILED)
        & ~_in_any(_gave(c, State.PASSED) for c in recalls if c.metric.name == each.metric.name)
        for each in recalls
    )
    is_wrong = _in_any(_gave(each, State.FAILED) for each in answers)
    is_lost = _in_any((c.states == State.ERROR) | (c.step_states != State.SCORED) for c in answers)
    is_right = _in_any(_gave(each, State.PASSED) for each in answers) & ~is_lost
    causes = [is_wrong & is_missed, is_wrong & is_found, is_wrong, ~is_right, is_missed]
    first = np.select(causes, range(len(CAUSES)), len(CAUSES)).min(axis=1)
    return FailureSplit(
        {cause: np.flatnonzero(first == index) for index, cause in enumerate(CAUSES)},
        f"Retrieval is judged by {_names(recalls)}, and the answer by {_names(answers)}.",
        number_of,
    )


def _decides(column: Column) -> bool:
    has_verdicts = bool((column.passed | column.failed).any())
    return has_verdicts or column.measure.is_check or column.metric.threshold is not None


def _gave(column: Column, verdict: State) -> Mask:
    """For each row and repeat. A function's bare true or false is a verdict too."""
    is_bare = column.measure.is_check & (column.states == State.SCORED)
    said = column.values == (verdict == State.PASSED)
    return np.asarray((column.states == verdict) | (is_bare & said))


def _in_any(masks: Iterable[Mask]) -> Mask:
    return np.asarray(np.logical_or.reduce(list(masks)))


def _names(columns: Iterable[Column]) -> str:
    return ", ".join(each.name for each in columns)
