"""A run's rows and what they measure, be it in the store, in a result or in an exported file."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gradewell._core.errors import InputError
from gradewell._core.spec import RunSpec, RunStatus
from gradewell._core.values import Fields, to_json_value
from gradewell._data.paths import find_name, require_name
from gradewell._data.readers import read_text
from gradewell._reports.excerpts import Excerpts
from gradewell._reports.measures import Measure, measures_of
from gradewell._reports.report import Report
from gradewell._reports.scored.result_files import mark_failures, steps_in, told_measures
from gradewell._reports.scored.stored_rows import Naming, StoredRows
from gradewell._stats.estimate import Estimate

_INPUTS = "inputs."


@dataclass(frozen=True)
class ScoredRun:
    label: str
    measures: list[Measure]
    rows: Callable[[], Iterable[Fields]]  # as in a result; each call starts again
    columns: list[str]
    steps: list[str]  # the evaluators, even those that scored nothing
    run_id: str | None = None
    status: RunStatus = "completed"
    spec: RunSpec | None = None  # None for a file, whose measures are then told from its keys
    estimates: dict[str, Estimate] = field(default_factory=dict)  # by key; none for a file

    @cached_property
    def excerpts(self) -> Excerpts:
        return Excerpts(self.spec)

    def cases(self) -> Iterator[list[Fields]]:
        """For each row of the data, its repeats."""
        repeats: list[Fields] = []
        for row in self.rows():
            if repeats and not row.get("repeat"):
                yield repeats
                repeats = []
            repeats.append(row)
        if repeats:
            yield repeats

    def cases_at(self, positions: Collection[int]) -> Iterator[tuple[int, list[Fields]]]:
        """Only some rows, in their order and with their positions."""
        wanted = set(positions)
        if isinstance(self.rows, StoredRows):
            return self.rows.at(wanted)
        cases = zip(range(max(wanted, default=-1) + 1), self.cases(), strict=False)
        return (case for case in cases if case[0] in wanted)

    def names(self, naming: Naming) -> list[str]:
        """One for each row of the data."""
        if isinstance(self.rows, StoredRows):
            return self.rows.names(naming)
        return [naming.short_name(repeats[0]) for repeats in self.cases()]

    def column_key(self, name: str) -> str | None:
        """The key, in a row, of the data's column with this name or a spelling of it."""
        column = find_name(name, self.columns)
        return None if column is None else _INPUTS + column

    def require_column(self, name: str, purpose: str) -> str:
        return _INPUTS + require_name(name, self.columns, self.label, purpose)


def mean_over(measure: Measure, repeats: Sequence[Fields]) -> float | None:
    """A row's value: the mean of those of its repeats that were scored."""
    values = [value for row in repeats if (value := measure.value_in(row)) is not None]
    return sum(values) / len(values) if values else None


def error_in(row: Fields, step: str) -> str | None:
    """Why a step failed on a row. An evaluator may also have a number named "error"."""
    error = row.get("outputs.error" if step == "target" else f"outputs.{step}.error")
    return error if isinstance(error, str) else None


def scored_report(report: Report, rows: Callable[[], Iterable[Fields]] | None = None) -> ScoredRun:
    """Unless its rows are given, it can be read for as long as the store is open."""
    run = report.run
    measured = list(measures_of(report.summary))
    return ScoredRun(
        label=run.name or f"run {run.id}",
        measures=[measure for measure, _ in measured],
        rows=rows or StoredRows(report),
        columns=_columns_of(next(report.inputs())),
        steps=[step.name for step in run.spec.evaluators],
        run_id=run.id,
        status=run.status,
        spec=run.spec,
        estimates={measure.key: estimate for measure, estimate in measured},
    )


def scored_file(path: Path) -> ScoredRun:
    """A .json result, written by gradewell or by the Azure SDK."""
    try:
        result = json.loads(read_text(path), parse_constant=lambda name: None)
    except (ValueError, RecursionError) as error:
        if isinstance(error, InputError):
            raise
        result = None
    return scored_dict(result, str(path))


def scored_dict(result: Any, label: str) -> ScoredRun:
    is_result = isinstance(result, Mapping) and isinstance(result.get("metrics"), Mapping)
    rows = to_json_value(result.get("rows")) if is_result else None
    if not rows or not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError(
            f"{label} is not a result with rows and metrics. "
            "Write one with: gradewell export RUN result.json"
        )
    keys = dict.fromkeys(key for row in rows for key in row)
    steps = steps_in(keys, result["metrics"])
    run_id = result.get("run_id")
    if run_id is None:  # the Azure SDK's
        rows = [mark_failures(row, steps) for row in rows]
    return ScoredRun(
        label=label,
        measures=told_measures(rows, keys, steps),
        rows=lambda: rows,
        columns=_columns_of(keys),
        steps=steps,
        run_id=run_id if isinstance(run_id, str) else None,
    )


def _columns_of(keys: Iterable[str]) -> list[str]:
    return [key.removeprefix(_INPUTS) for key in keys if key.startswith(_INPUTS)]
