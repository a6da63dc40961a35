"""Putting an explanation together from its cases."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from gradewell._core.garbage import rarer_collections
from gradewell._core.values import one_line
from gradewell._reports.explaining.cases import Cases
from gradewell._reports.explaining.groups import grouping_of, rows_in_group
from gradewell._reports.explaining.result import Example, Explanation, WeakSpot
from gradewell._reports.explaining.spots import Spot, search
from gradewell._reports.explaining.themes import themes_of
from gradewell._reports.table.columns import Mask, Positions, tally_of
from gradewell._stats.estimate import Estimate

_MOST_CHARACTERS = 240
_EXAMPLES = 3


class _Found(NamedTuple):
    tried: int
    spots: list[WeakSpot]
    restating: list[str]


def explanation_of(cases: Cases) -> Explanation:
    """All that needs no model, with any themes that are stored."""
    run, baseline, rows = cases.run, cases.baseline, int(cases.eligible.sum())
    tried, spots, restating = _Found(0, [], [])
    if 0 < cases.bad.sum() < rows:
        kept = run.kept(f"weak spots/{cases.key}", lambda: msgspec.json.encode(_search(cases)))
        tried, spots, restating = msgspec.json.decode(kept, type=_Found)
    themes, theming = themes_of(cases, partial(examples_of, cases))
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
        groups_tried=tried,
        weak_spots=spots,
        restating=restating,
        themes=themes,
        theming=theming,
    )


def examples_of(cases: Cases, positions: Sequence[int]) -> list[Example]:
    examples = []
    for view, reasons in cases.read(positions):
        texts = view.asked.text, view.response.text, *reasons
        query, response, *brief = (one_line(text, _MOST_CHARACTERS) for text in texts)
        examples.append(Example(cases.run.number_of(view.position), query, response, brief))
    return examples


@rarer_collections()
def _search(cases: Cases) -> _Found:
    grouping = grouping_of(cases.run)
    spots, tried, restating = search(grouping, cases.eligible, cases.bad, cases.clusters)
    return _Found(tried, [_described(cases, each, grouping.questions) for each in spots], restating)


def _described(cases: Cases, spot: Spot, questions: Positions) -> WeakSpot:
    def rate(rows: Mask) -> Estimate:
        clusters = None if cases.clusters is None else cases.clusters[rows]
        found = tally_of(cases.bad[rows].astype(float), clusters).estimate(0, 1, 0, 0)
        return found.without_interval() if cases.run.spec.early_stop else found

    group = spot.group
    inside = rows_in_group(cases.run, group.label, group) & cases.eligible
    bad = np.flatnonzero(inside & cases.bad)
    distinct = np.sort(bad[np.unique(questions[bad], return_index=True)[1]])
    return WeakSpot(
        column=group.column,
        value=group.value,
        kind=group.kind,
        label=group.label,
        rows=int(inside.sum()),
        bad_rows=bad.size,
        rate=rate(inside),
        others=rate(cases.eligible & ~inside),
        p_value=spot.p_value,
        where=group.where,
        alike=[each.label for each in spot.alike],
        examples=examples_of(cases, distinct[:_EXAMPLES].tolist()),
    )
