"""The rows of a stored run that `--where` picks, to be shown or exported as the run would be."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from gradewell._core.values import digest
from gradewell._reports.browsing.choosing import rows_where
from gradewell._reports.run import ScoredRun, StoredRun
from gradewell._reports.sliced_run import SlicedRun


class RunPart(SlicedRun, StoredRun):
    """Its figures are those of its own rows. Nothing that is worked out for it is stored."""

    # A stored run's own ways go by the whole run's positions, and find the whole run's figures.
    _find, _keep = ScoredRun._find, ScoredRun._keep
    _checkpoint, _rows_to_add = ScoredRun._checkpoint, ScoredRun._rows_to_add

    def __init__(self, whole: StoredRun, where: Sequence[str]) -> None:
        super().__init__(whole, rows_where(whole, where))
        version = digest([whole.spec.data.version, self.positions])
        data = structs.replace(self.spec.data, version=version, part=list(where))
        self.spec = structs.replace(self.spec, data=data)
        self.record = replace(whole.record, spec=self.spec, aggregates={})
        self.store, self.url = whole.store, whole.url

    def number_of(self, position: int) -> int:
        return self.positions[position] + 1

    def warnings(self) -> list[str]:
        rows = f"{len(self.positions):,} of the {self.whole.spec.data.rows:,} rows"
        gates = " The gates are those of the whole run." if self.spec.gates else ""
        part = f"This is a part of run {self.id}: the figures are of {rows}.{gates}"
        return [part, *super().warnings()]
