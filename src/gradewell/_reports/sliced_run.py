"""Some of a run's rows as a run of their own, so that every figure can be had for a slice."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec import structs

from gradewell._core.scores import Usage
from gradewell._core.values import Fields
from gradewell._reports.run import ScoredRun
from gradewell._reports.summary import Summary
from gradewell._store.results import StoredRow


class SlicedRun(ScoredRun):
    """Its rows are numbered from 0. It has all unreadable rows, since any may have been in it.

    `positions` are those of its rows in the whole run, in order. `is_cut` says that a limit or a
    sample left others out.
    """

    def __init__(self, whole: ScoredRun, positions: list[int], *, is_cut: bool = False) -> None:
        rows = len(positions)
        data = structs.replace(
            whole.spec.data, rows=rows, limit=rows if is_cut else None, sample=None, drawn_from=None
        )
        spec = structs.replace(whole.spec, data=data)
        ScoredRun.__init__(self, whole.id, whole.label, whole.status, spec)
        self.whole, self.positions, self.is_described = whole, positions, whole.is_described

    def rows(self, positions: Sequence[int] | None = None) -> Iterator[StoredRow]:
        wanted = self.positions if positions is None else [self.positions[at] for at in positions]
        for row in self.whole.rows(wanted):
            yield row._replace(position=bisect_left(self.positions, row.position))

    def data(self) -> Iterator[Fields]:
        wanted = set(self.positions)
        return (fields for at, fields in enumerate(self.whole.data()) if at in wanted)

    def flat_rows(self, rows: Iterable[StoredRow] | None = None) -> Iterator[Fields]:
        own = self.rows() if rows is None else rows
        return self.whole.flat_rows(
            row._replace(position=self.positions[row.position]) for row in own
        )

    @cached_property
    def summary(self) -> Summary:
        """What an evaluator's `__aggregate__` made of the whole run says nothing of a slice."""
        usage: dict[str, Usage] = {}
        for outcomes in (each for row in self.rows() for each in row.outcomes):
            for step, outcome in outcomes.items():
                if outcome.usage:
                    usage.setdefault(step, Usage()).add(outcome.usage)
        return self._add_up(usage, {})
