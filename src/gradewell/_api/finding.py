"""Finding the run that an argument names."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gradewell._core.errors import InputError
from gradewell._engine.job import is_file_reference
from gradewell._reports.report import Report
from gradewell._reports.result import EvaluationResult, scored_result
from gradewell._reports.scored.run import ScoredRun, scored_dict, scored_file, scored_report
from gradewell._store import Location, Store, opened

# A result, an exported .json file, or a run's id, the start of one, its name or "latest".
RunLike = Mapping[str, Any] | str | os.PathLike[str]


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

    def find(self, given: RunLike) -> ScoredRun:
        if isinstance(given, EvaluationResult):
            return scored_result(given)
        if isinstance(given, Mapping):
            return scored_dict(given, "the result")
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"A run is a result, an id or a .json file, not {given!r}.")
        if isinstance(given, str) and not is_file_reference(given):
            return self._stored(given)
        exported = scored_file(Path(given))
        if exported.run_id:
            with contextlib.suppress(InputError):  # the store knows its judge and rubric too
                stored = self._stored(exported.run_id)
                return dataclasses.replace(stored, label=exported.label, rows=exported.rows)
        return exported

    def _stored(self, reference: str) -> ScoredRun:
        return scored_report(Report(self.store, self.store.runs.find(reference)))
