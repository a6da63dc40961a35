"""How a run fared at its gates."""

import textwrap
from typing import NamedTuple

from msgspec import Struct

from gradewell._core.values import one_line
from gradewell._reports.comparisons.comparison import Comparison


class Culprit(Struct, frozen=True):
    """A row that counted against a gate."""

    position: int
    query: str
    response: str
    score: str
    reason: str
    query_label: str = "query"  # a column's name, if the row has no query

    def __str__(self) -> str:
        texts = {self.query_label: self.query, "response": self.response, "reason": self.reason}
        lines = [f"  {one_line(label)}: {one_line(text)}" for label, text in texts.items() if text]
        return "\n".join([f"Row {self.position + 1}: {self.score}", *lines])


class GateResult(Struct, frozen=True):
    gate: str
    passed: bool
    detail: str
    worst_rows: list[Culprit] = []

    @classmethod
    def unchecked(cls, gate: str, cause: Exception) -> "GateResult":
        return cls(gate, False, f"It cannot be checked. {cause}")

    def __str__(self) -> str:
        rows = [textwrap.indent(str(row), "  ") for row in self.worst_rows]
        return "\n".join(
            [f"{self.gate} {'passed' if self.passed else 'failed'}. {self.detail}", *rows]
        )


class Gating(NamedTuple):
    results: list[GateResult]
    comparison: Comparison | None = None  # with the baseline, if there is one

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)
