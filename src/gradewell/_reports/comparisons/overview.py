"""Several runs against one baseline: their changes side by side."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gradewell._reports.comparisons.compared import Compared
from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._reports.measures import Measure
from gradewell._reports.table.columns import Values
from gradewell._reports.wording import counted
from gradewell._stats.paired import row_changes


class Cell(NamedTuple):
    change: str
    verdict: str = ""
    rows: str = ""  # how many it rests on, unless they are the same as its neighbours'

    def __str__(self) -> str:
        return f"{self.change} {self.verdict}".rstrip() + (f" ({self.rows})" if self.rows else "")


class Line(NamedTuple):
    """One measure's change from the baseline, in each run that has it."""

    measure: Measure
    basis: str  # which rows it is of, if the runs were not all compared on the same ones
    cells: list[Cell | None]

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.measure.label, self.basis]))


def overview(every: Sequence[Compared]) -> Iterator[Line]:
    """Changes on different rows cannot be held against each other, so those on shared rows lead."""
    measures = {key: c.measure for each in every for key, c in each.comparison.items()}
    for key, measure in measures.items():
        changes = [each.comparison.get(key) for each in every]
        by_row = [
            _by_row(each.runs, c.measure) if c and c.n and not measure.is_total else None
            for each, c in zip(every, changes, strict=True)
        ]
        scored = [~np.isnan(each) for each in by_row if each is not None]
        shared = np.all(scored, axis=0)
        differ = any((each != shared).any() for each in scored)
        if differ and shared.any() and not measure.is_statistic:
            means = [None if each is None else float(each[shared].mean()) for each in by_row]
            basis = f"on the {counted(int(shared.sum()), 'row')} that all scored"
            yield Line(
                measure, basis, [None if x is None else Cell(measure.amount(x)) for x in means]
            )
        cells = [
            Cell(c.amount(c.delta), c.verdict, counted(c.n, "row") * differ) if c else None
            for c in changes
        ]
        yield Line(measure, "on each run's own rows" * differ, cells)


def _by_row(runs: PairedRuns, measure: Measure) -> Values:
    """The change of each of the baseline's rows, or NaN."""
    evidence = runs.evidence(measure)
    pairs = np.flatnonzero(evidence.paired[: runs.pairing.size])
    changes = np.full(runs.baseline.spec.data.rows, np.nan)
    changes[runs.positions[0, pairs]] = row_changes(evidence.before[pairs], evidence.after[pairs])
    return changes
