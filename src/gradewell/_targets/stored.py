"""An earlier run's target, standing in for the app so that adding a metric never calls it again."""

from typing import Any

from gradewell._core.errors import RowError
from gradewell._core.values import Fields
from gradewell._targets.base import Target


class StoredOutputs(Target):
    """A target that is asked only about gaps, since the engine first copies the earlier outputs."""

    def __init__(self, run: str, limit: int | None = None, sample: int | None = None) -> None:
        self.run_id = run
        self.limit = limit
        self.sample = sample
        self.definition = {"run": run, "limit": limit, "sample": sample}

    @property
    def config(self) -> dict[str, Any]:
        return {"run": self.run_id}

    async def _answer(self, inputs: Fields) -> Fields:
        raise RowError("input", f"run {self.run_id} has no output for this row")
