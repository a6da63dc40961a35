"""What evaluate() returns, and finding the run that a result, an id or a file stands for."""

import contextlib
import os
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from gradewell._core.errors import InputError
from gradewell._core.scores import Usage
from gradewell._core.spec import EarlyStop, RunStatus
from gradewell._core.values import to_json_value
from gradewell._data.dataset import chosen_positions
from gradewell._data.readers import read_rows
from gradewell._engine.job import Job, is_file_reference
from gradewell._reports.gates.conditions import GateResult
from gradewell._reports.measures import ByKey
from gradewell._reports.notebook import Card, Displayed, data_frame
from gradewell._reports.run import ResultRun, ScoredRun, StoredRun
from gradewell._reports.summary import Confusion
from gradewell._reports.wording import counted
from gradewell._stats.estimate import Estimate
from gradewell._store import Location, Store, opened

# A result, an exported .json file, or a run's id, the start of one, its name or "latest".
RunLike = Mapping[str, Any] | str | os.PathLike[str]


class EvaluationResult(Displayed, dict[str, Any]):
    """A dict of `rows`, `metrics`, `studio_url`, `traces`, `run_id` and `run`, with attributes."""

    summary: ByKey[Estimate]  # each mean and rate, with its interval and counts
    confusion: dict[str, Confusion]  # the matrix of each classification evaluator
    failure_split: dict[str, int] | None  # rows by cause, if retrieval and answers were scored
    status: RunStatus
    early_stop: EarlyStop | None  # if it stopped once its gates were settled
    usage: dict[str, Usage]  # by evaluator name, "target" and "simulated user"
    gates: list[GateResult]  # each with its text as `gate`, `passed` and `detail`
    _label = "the result"
    _shown = Card("A result", "", [[]], [])
    _index: Any = None  # of the DataFrame that was the data, with an entry for each of `rows`

    @classmethod
    def _of(cls, run: StoredRun | ResultRun, gates: list[GateResult]) -> Self:
        result = cls(rows=list(run.flat_rows()), **run.header())
        result.summary, result.status, result._label = run.estimates, run.status, run.label
        result.usage = {step.name or "target": step.usage for step in run.summary.steps}
        result.usage |= run.summary.usages
        result.gates, result.confusion = gates, run.summary.confusions
        result.failure_split = run.failure_split.counts if run.failure_split else None
        data = run.spec.data
        lead = f"{counted(data.rows, 'row')} of {data.label}{data.where_clause}, {run.status}."
        result.early_stop = run.spec.early_stop
        lead += f" {result.early_stop}" if result.early_stop else ""
        verdicts = [
            f"Gate {'passed' if each.passed else 'FAILED'}: {each.gate}. {each.detail}"
            for each in sorted(gates, key=lambda each: each.passed)
        ]
        result._shown = Card(run.label, lead, run.figures(), verdicts + run.warnings())
        return result

    def _card(self) -> Card:
        return self._shown

    def _keep_index(self, job: Job, repeats: int) -> None:
        pandas = sys.modules.get("pandas")
        data: Any = job.data
        if pandas and isinstance(data, pandas.DataFrame):
            rows = partial(read_rows, data)
            chosen = chosen_positions(len(data), rows, job.where, job.limit, job.sample)
            self._index = data.index[chosen].repeat(repeats)

    def to_pandas(self) -> Any:
        """The rows as a DataFrame. If the data was one, they have its index."""
        return data_frame(self["rows"], self._index)

    @property
    def run_id(self) -> str:
        return str(self["run_id"])

    @property
    def studio_url(self) -> str:
        return str(self["studio_url"])


class RunFinder(contextlib.ExitStack):
    """What it finds can be read until it is closed. The store is opened only if need be."""

    def __init__(self, location: Location | Store) -> None:
        super().__init__()
        self._location = location
        self._store: Store | None = None

    @property
    def store(self) -> Store:
        self._store = self._store or self.enter_context(opened(self._location, create=False))
        return self._store

    def find(self, given: RunLike | ScoredRun) -> ScoredRun:
        if isinstance(given, ScoredRun):
            return given
        if isinstance(given, EvaluationResult):
            return ResultRun(given, given._label)
        if isinstance(given, Mapping):  # the SDK's rows may hold NaN, and NumPy's numbers
            return ResultRun(to_json_value(given), "the result")
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"A run is a result, an id or a .json file, not {given!r}.")
        if isinstance(given, str) and not is_file_reference(given):
            return StoredRun.find(self.store, given)
        return ResultRun.read(Path(given), lambda: self.store)
