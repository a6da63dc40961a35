"""Putting an explanation together from its cases."""

from collections.abc import Sequence

from gradewell._core.values import one_line
from gradewell._reports.explaining.cases import Cases
from gradewell._reports.explaining.result import Example, Explanation

_MOST_CHARACTERS = 240


def explanation_of(cases: Cases) -> Explanation:
    """All that needs no model."""
    run, baseline, rows = cases.run, cases.baseline, int(cases.eligible.sum())
    return Explanation(
        run=run.label,
        run_id=run.id,
        baseline=baseline.label if baseline else None,
        baseline_id=baseline.id if baseline else None,
        metric=cases.metric,
        outcome=cases.outcome,
        rows=rows,
        bad_rows=int(cases.bad.sum()),
        left_out=cases.eligible.size - rows,
        groups_tried=0,
        weak_spots=[],
    )


def examples_of(cases: Cases, positions: Sequence[int]) -> list[Example]:
    examples = []
    for view, reasons in cases.read(positions):
        texts = view.asked.text, view.response.text, *reasons
        query, response, *brief = (one_line(text, _MOST_CHARACTERS) for text in texts)
        examples.append(Example(cases.run.number_of(view.position), query, response, brief))
    return examples
