"""ScoredRun: the one way in which a run is read, be it in the store or in a result."""

import json
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from gradewell._core.errors import InputError
from gradewell._core.scores import NO_RULE, UPSTREAM, Usage
from gradewell._core.settings import DEFAULT_PORT
from gradewell._core.spec import TARGET, RunSpec, RunStatus
from gradewell._core.values import Fields, digest, to_json_value
from gradewell._data import paths
from gradewell._data.readers import read_text
from gradewell._data.where import Where, group_name
from gradewell._reports.checkpoint import Checkpoint, rows_to_add
from gradewell._reports.measures import (
    SPENT,
    TALLIED,
    ByKey,
    Measure,
    measures_of,
    step_title,
    titles_of,
    total_measure,
    with_intervals,
)
from gradewell._reports.result_file import (
    DESCRIPTION,
    Description,
    ParsedResult,
    Spent,
    blocked_key,
    common_keys,
    description_in,
    flat_rows,
)
from gradewell._reports.rows.excerpts import Excerpts
from gradewell._reports.rows.view import RowView
from gradewell._reports.summary import RunTally, StepSummary, Summary
from gradewell._reports.table.blocks import (
    Block,
    BlockMaker,
    amounts_spent,
    block_starts,
    name_of,
    unpacked,
)
from gradewell._reports.wording import counted, interval
from gradewell._stats.estimate import Estimate
from gradewell._store import Store
from gradewell._store.database import StoreError, UnstorableError
from gradewell._store.results import StoredRow
from gradewell._store.runs import Run

if TYPE_CHECKING:  # NumPy is slow to import
    from gradewell._reports.failure_split import FailureSplit
    from gradewell._reports.table.columns import Positions, Table

_SUMMARY = "summary"  # of a run whose process died; one that ended has it in its own record
_LEAST_KEPT = 200  # rows times repeats; a smaller run is as quick to read again
_LONGEST_NAME = 64


class Naming(NamedTuple):
    """What a row's data calls it, or the group that it is in."""

    recipe: tuple[object, ...]  # namings with one recipe give the same names
    name_of: Callable[[Fields], str | None]


class ScoredRun(ABC):
    """A run's rows, and all that is worked out from them: its summary, measures and table."""

    is_described = True  # false for an older file, whose metrics are guessed from its keys
    defect_line: int | None = None  # of harms, if it is read with another than its own

    def __init__(self, run_id: str | None, label: str, status: RunStatus, spec: RunSpec) -> None:
        self.id = run_id
        self.label = label  # what people call it
        self.status = status
        self.spec = spec
        self._kept: dict[str, bytes] = {}

    @abstractmethod
    def rows(self, positions: Sequence[int] | None = None) -> Iterator[StoredRow]:
        """Some rows in the order given, or else all, in flat memory."""

    @abstractmethod
    def data(self) -> Iterator[Fields]:
        """Each row's data, without reading its outcomes."""

    @abstractmethod
    def flat_rows(self, rows: Iterable[StoredRow] | None = None) -> Iterator[Fields]:
        """Some rows or all as a result has them: a flat dict for each row and repeat."""

    @cached_property
    @abstractmethod
    def summary(self) -> Summary: ...

    @cached_property
    def table(self) -> "Table":
        return self._table_of(self.measures)  # adding the run up keeps its blocks

    @cached_property
    def failure_split(self) -> "FailureSplit | None":
        if not any(m.about == "recall" for step in self.spec.evaluators for m in step.metrics):
            return None
        from gradewell._reports.failure_split import split_of

        return split_of(self.table, self.number_of)

    def _table_of(self, measures: Sequence[Measure]) -> "Table":
        from gradewell._reports.table.columns import Table

        return Table.of(self.spec, measures, list(self._blocks()))

    def _blocks(self) -> Iterator[Block]:
        return map(self.block, block_starts(self.spec))

    def block(self, start: int) -> Block:
        """Of the table, from this row on."""
        packed = self._find(name_of(start)) or self._make_block(BlockMaker(self.spec, start))
        return unpacked(packed)

    @cached_property
    def measured(self) -> list[tuple[Measure, Estimate]]:
        """Every figure, with its value."""
        return measures_of(self.summary)

    @property
    def measures(self) -> list[Measure]:
        """The evaluators' means, pass rates and defect rates."""
        return [m for m, _ in self.measured if m.kind in TALLIED and m.step != TARGET]

    @property
    def all_measures(self) -> list[Measure]:
        """What a gate may name. What the target spent is among them, even if it is unknown."""
        scores = [measure for measure, _ in self.measured if measure.step != TARGET]
        return scores + SPENT if self.spec.target else scores

    @cached_property
    def titles(self) -> dict[str, str]:
        """For `titled`. An evaluator may have given no number."""
        steps = {step.name: step_title(step.name) for step in self.spec.evaluators}
        return steps | titles_of(self.all_measures)

    def estimate(self, measure: Measure) -> Estimate:
        """Also of a figure that is not listed, such as another quantile."""
        import numpy as np

        if listed := next((estimate for m, estimate in self.measured if m == measure), None):
            return listed
        rows = np.arange(self.table.size)
        return self.table.column(measure).estimate(measure, rows, self.clusters)

    @cached_property
    def measure_by_key(self) -> dict[str, Measure]:
        """Under each of its keys. Of two with one key, the first counts."""
        return {key: measure for measure, _ in reversed(self.measured) for key in measure.keys}

    @property
    def estimates(self) -> ByKey[Estimate]:
        return ByKey((measure.keys, estimate) for measure, estimate in self.measured)

    def number_of(self, position: int) -> int:
        """What people call a row."""
        return position + 1

    def views(self, positions: Sequence[int] | None = None) -> Iterator[RowView]:
        """Rows as they are shown to people."""
        views = (RowView(self.spec, row, self._excerpts) for row in self.rows(positions))
        line = self.defect_line
        return (each.at_severity(line) for each in views) if line else views

    @cached_property
    def _excerpts(self) -> Excerpts:
        return Excerpts(self.spec)

    def kept(self, name: str, make: Callable[[], bytes]) -> bytes:
        """Something that is worked out from the run, made only if it was not before."""
        if (content := self._find(name)) is None:
            self._keep(name, content := make())
        return content

    def _find(self, name: str) -> bytes | None:
        return self._kept.get(name)

    def _keep(self, name: str, content: bytes) -> None:
        self._kept[name] = content

    def _add_up(self, usage: Mapping[str, Usage], aggregates: Mapping[str, Fields]) -> Summary:
        checkpoint = self._checkpoint()
        tally = checkpoint.tally(self.spec)
        for start in checkpoint.open_starts(self.spec):
            self._make_block(checkpoint.maker(self.spec, start), tally, checkpoint.rows)
        summary = tally.summary(usage, aggregates)
        if not summary.lacks_figures(self.spec.repeats) and not self.spec.early_stop:
            return summary
        table = self._table_of([measure for measure, _ in measures_of(summary)])
        summary = table.with_figures(summary, self.clusters)
        return self._as_drawn(summary, table) if self.spec.early_stop else summary

    def _as_drawn(self, summary: Summary, table: "Table") -> Summary:
        """With the intervals that hold though the run stopped early. A part of it has none."""
        from gradewell._reports.drawing import Draw

        if draw := Draw.behind(self.spec, self.clusters):
            return with_intervals(summary, lambda measure: draw.interval(table, measure))
        return with_intervals(summary)

    def require_every_row(self, purpose: str) -> None:
        if stop := self.spec.early_stop:
            raise InputError(
                f"{self.label} stopped early, after {stop.rows_scored:,} of {stop.rows_total:,} "
                f"rows, so it cannot {purpose}. Score the rest with: gradewell resume {self.id}"
            )

    def _checkpoint(self) -> Checkpoint:
        return Checkpoint()

    def _rows_to_add(self, positions: range) -> Iterator[StoredRow]:
        return self.rows(positions)

    def _make_block(
        self, maker: BlockMaker, tally: RunTally | None = None, first_row: int = 0
    ) -> bytes:
        for row in self._rows_to_add(range(max(maker.rows.start, first_row), maker.rows.stop)):
            maker.add(row.position, row.outcomes)
            if tally:
                tally.add(row)
        self._keep(name_of(maker.rows.start), packed := maker.packed())
        return packed

    def find_column(self, name: str, *, in_any_row: bool = False) -> paths.Path | None:
        """A column by any spelling, or a value such as `meta.label` nested in the first row."""
        rows = chain([self._first_row], self.data() if in_any_row else ())
        return next(filter(None, (paths.find_path(fields, name) for fields in rows)), None)

    @cached_property
    def _first_row(self) -> Fields:
        return dict.fromkeys(self.spec.data.columns) | next(self.rows([0])).fields

    def require_column(self, name: str, purpose: str) -> paths.Path:
        if path := self.find_column(name, in_any_row=True):
            return path
        nested = (".".join(map(str, path)) for path, _ in paths.leaves(self._first_row))
        names = list(dict.fromkeys([*self.spec.data.columns, *nested]))
        return (paths.require_name(name, names, self.label, purpose),)

    @property
    def where(self) -> Where:
        """The conditions that picked its rows."""
        return Where.parse(self.spec.data.where)

    def may_meet(self, where: Where) -> Collection[int]:
        """The positions of the rows that meet the conditions on the columns that it has."""
        known = where and where.known_in(self.data())
        return set(known.positions(self.data())) if known else range(self.spec.data.rows)

    def packed_names(self, naming: Naming) -> bytes:
        """What `names_in` unpacks."""

        def find() -> bytes:
            names = (naming.name_of(fields) or "" for fields in self.data())
            short = [name if len(name) < _LONGEST_NAME else digest(name) for name in names]
            return zlib.compress(msgspec.msgpack.encode(short), 1)

        return self.kept(f"names/{digest(naming.recipe)}", find)

    @cached_property
    def clusters(self) -> "Positions | None":
        """None if the run's rows are independent."""
        return self.clusters_by(self.spec.cluster_by) if self.spec.cluster_by else None

    def clusters_by(self, column: str) -> "Positions":
        """For each row, the position of its cluster's first. One with no value is its own."""
        import numpy as np

        path = self.require_column(column, "to cluster by")
        naming = Naming(("group", path), lambda row: group_name(value_in(row, path)))
        (names,) = names_in([self], [naming])
        firsts: dict[str, int] = {}
        return np.array([firsts.setdefault(n, at) if n else at for at, n in enumerate(names)])

    def metrics(self) -> dict[str, Any]:
        """A result's `metrics`. What no row was scored on has no key.

        Nor has what the target spent, so that the same scores always give the same `metrics`.
        """
        metrics: dict[str, Any] = {
            key: estimate.value
            for measure, estimate in self.measured
            for key in measure.keys
            if estimate.value is not None and measure.step != TARGET
        }
        for step in self.summary.evaluators:
            if step.passes is not None and not step.scored_nothing:
                metrics[f"{step.name}.binary_aggregate"] = step.passes / step.attempts
            for each in step.metrics:
                if (key := blocked_key(each.metric)) and (each.mean.n or each.blocked):
                    metrics[f"{step.name}.{key}"] = each.blocked
            metrics |= {f"{step.name}.{key}": value for key, value in step.aggregate.items()}
        return metrics

    @cached_property
    def totals(self) -> dict[Measure, float]:
        """The numbers that evaluators work out from all of their rows, as `__aggregate__` does."""
        found = {
            total_measure(step.name, ".".join(map(str, path))): float(value)
            for step in self.summary.evaluators
            for path, value in paths.leaves(step.aggregate)
            if isinstance(value, int | float)
        }
        for step in self.summary.evaluators:  # one that gives verdicts in words, and no number
            if step.passes is not None and step.attempts and not step.metrics:
                found[total_measure(step.name, "binary_aggregate")] = step.passes / step.attempts
        taken = {key for m in self.all_measures if m.step != TARGET for key in m.keys}
        return {measure: value for measure, value in found.items() if measure.key not in taken}

    @property
    def is_whole(self) -> bool:
        """Whether it ran to its end, and every step gave something."""
        is_done = self.status == "completed"
        return is_done and not any(step.scored_nothing for step in self.summary.steps)

    def figures(self) -> list[list[str]]:
        """Its main figures in words: the headings, and then a line of cells for each."""
        lines = [["Metric", "Value", "95% interval", "Scored", "Errors", "Skipped"]]
        for measure, estimate in self.measured:
            if not measure.metric.is_part or measure.step == TARGET:
                shown = measure.shown(estimate.value), interval(estimate, measure.shown)
                counts = (f"{count:,}" for count in (estimate.n, estimate.errors, estimate.skipped))
                lines.append([measure.label, *shown, *counts])
        return lines

    def step_warnings(self) -> list[str]:
        warnings = [text for step in self.summary.steps for text in _warnings(step, self.spec)]
        if cut_off := self.summary.cut_off:
            warnings.append(
                f"The target's reply was cut off at its token limit on {cut_off:,} of "
                f"{counted(self.spec.data.rows, 'row')}, and scored as it was. Raise max_tokens."
            )
        if bad_rows := self.spec.data.bad_rows:
            warnings.append(
                f"{counted(bad_rows, 'row')} of the data could not be read. "
                "Gates count such rows as unscored."
            )
        if self.spec.has_mixed_targets:
            warnings.append("The target was changed during the run, so its answers are of both.")
        return warnings


class StoredRun(ScoredRun):
    """A run in the store. It can be read for as long as the store is open."""

    id: str

    def __init__(self, store: Store, record: Run, url: str | None = None) -> None:
        super().__init__(record.id, record.name or f"run {record.id}", record.status, record.spec)
        self.store = store
        self.record = record
        self.url = url or f"http://127.0.0.1:{DEFAULT_PORT}/runs/{record.id}"  # of its page
        self._keeps_in_store = record.settled_at is not None and record.spec.size >= _LEAST_KEPT

    @classmethod
    def find(cls, store: Store, reference: str) -> "StoredRun":
        """By its id, the start of one, its name, or "latest"."""
        return cls(store, store.runs.find(reference))

    def rows(self, positions: Sequence[int] | None = None) -> Iterator[StoredRow]:
        return self.store.results.rows(self.record, positions)

    def data(self) -> Iterator[Fields]:
        return self.store.datasets.rows(self.record.dataset_key)

    def flat_rows(self, rows: Iterable[StoredRow] | None = None) -> Iterator[Fields]:
        keys = {step.name: step.keys for step in self.summary.steps}
        rows = self.rows() if rows is None else rows
        return flat_rows(self.spec, keys, lambda: self._common_keys, rows)

    @cached_property
    def _common_keys(self) -> dict[str, set[str]]:
        kept = self.kept(
            "common keys", lambda: msgspec.json.encode(common_keys(self.spec, self.data()))
        )
        return msgspec.json.decode(kept, type=dict[str, set[str]])

    @cached_property
    def summary(self) -> Summary:
        record = self.record
        if kept := record.summary or (not record.finished_at and self._find(_SUMMARY)):
            summary = msgspec.json.decode(kept, type=Summary)
            # Release 0.1 did not count failed rows and had fewer figures, so it is made again.
            has_errors = summary.errors or not any(step.causes for step in summary.steps)
            if has_errors and not summary.lacks_figures(self.spec.repeats):
                return summary
        summary = self._add_up(record.usage, record.aggregates)
        if record.finished_at is None:
            self._keep(_SUMMARY, msgspec.json.encode(summary))
        else:
            with suppress(StoreError, UnstorableError):  # it can always be worked out again
                self.store.runs.keep_summary(record, msgspec.json.encode(summary).decode())
        return summary

    def _checkpoint(self) -> Checkpoint:
        return Checkpoint.of(self.store, self.record)

    def _rows_to_add(self, positions: range) -> Iterator[StoredRow]:
        reached = range(positions.start, min(positions.stop, self.store.results.reach(self.record)))
        return rows_to_add(self.store, self.record, reached)

    def _find(self, name: str) -> bytes | None:
        may_be_in_store = self._keeps_in_store or self.record.is_active
        kept = super()._find(name)
        return (
            self.store.derived.find(self.record, name) if kept is None and may_be_in_store else kept
        )

    def _keep(self, name: str, content: bytes) -> None:
        if self._keeps_in_store:
            self.store.derived.keep(self.record, name, content)
        else:
            super()._keep(name, content)

    def at_severity(self, line: int) -> "StoredRun":
        """The run as it would have come out with harms as defects from this severity on."""
        other = StoredRun(self.store, self.record, self.url)
        other.defect_line, other.table = line, self.table.at_severity(line)
        summary = other.table.summary(self.summary, self.clusters)
        other.summary = self._as_drawn(summary, other.table) if self.spec.early_stop else summary
        return other

    @property
    def description(self) -> Description:
        undeclared = {
            step.name: [each.metric.name for each in summed.metrics[len(step.metrics) :]]
            for step, summed in zip(self.spec.evaluators, self.summary.evaluators, strict=True)
        }
        undeclared = {step: names for step, names in undeclared.items() if names}
        spent = Spent(**amounts_spent(self._blocks())) if self.spec.target else None
        return Description(self.status, self.spec, undeclared, self.record.aggregates, spent)

    def header(self) -> dict[str, Any]:
        """The run's result without its rows."""
        return {
            "metrics": self.metrics(),
            "studio_url": self.url,
            "traces": {},
            "run_id": self.id,
            DESCRIPTION: msgspec.json.decode(msgspec.json.encode(self.description.shareable())),
        }

    def warnings(self) -> list[str]:
        """What a reader of the numbers must not miss."""
        warnings = self.step_warnings()
        if self.status != "completed":
            reason = f" {self.record.stop_reason}" if self.status == "paused" else ""
            has_all = self.record.is_retrying
            so = "though every row has run" if has_all else "so its numbers are partial"
            warnings.append(f"Run {self.id} is {self.status}, {so}.{reason}")
        return warnings


class ResultRun(ScoredRun):
    """A run as evaluate() returned it, or as gradewell or the Azure SDK wrote it to a file."""

    def __init__(self, result: Any, label: str, store: Callable[[], Store] | None = None) -> None:
        """`result` is strict JSON. `store` is asked only if it does not describe its run."""
        is_result = isinstance(result, Mapping) and isinstance(result.get("metrics"), Mapping)
        rows = result.get("rows") if is_result else None
        if not rows or not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise InputError(
                f"{label} is not a result with rows and metrics. "
                "Write one with: gradewell export RUN result.json"
            )
        run_id = result.get("run_id") if isinstance(result.get("run_id"), str) else None
        described = description_in(result, label)
        if described is None and store and run_id:
            with suppress(InputError):
                described = StoredRun.find(store(), run_id).description
        self._result = result
        self._parsed = ParsedResult(result, label, described)
        self.is_described = described is not None
        described = self._parsed.description
        super().__init__(run_id, label, described.status, described.spec)

    @classmethod
    def read(cls, path: Path, store: Callable[[], Store] | None = None) -> "ResultRun":
        text, result = read_text(path), None
        with suppress(ValueError, RecursionError):
            result = to_json_value(json.loads(text))
        return cls(result, str(path), store)

    def header(self) -> dict[str, Any]:
        """The result without its rows."""
        return {key: value for key, value in self._result.items() if key != "rows"}

    def warnings(self) -> list[str]:
        return self.step_warnings()

    @cached_property
    def summary(self) -> Summary:
        return self._add_up({}, self._parsed.description.aggregates)

    def rows(self, positions: Sequence[int] | None = None) -> Iterator[StoredRow]:
        return map(self._parsed.row, range(self.spec.data.rows) if positions is None else positions)

    def data(self) -> Iterator[Fields]:
        return map(self._parsed.fields, range(self.spec.data.rows))

    def flat_rows(self, rows: Iterable[StoredRow] | None = None) -> Iterator[Fields]:
        flat = self._parsed.flat
        for repeats in flat if rows is None else (flat[row.position] for row in rows):
            yield from repeats


def names_in(runs: Sequence[ScoredRun], namings: Iterable[Naming]) -> list[list[str]]:
    """For each run, a name for each row, empty if it has none. Long ones are hashes.

    Runs whose rows have the same names share one list.
    """
    packed = [run.packed_names(naming) for run, naming in zip(runs, namings, strict=True)]
    unpack = msgspec.msgpack.Decoder(list[str]).decode
    unpacked = {each: unpack(zlib.decompress(each)) for each in set(packed)}
    return [unpacked[each] for each in packed]


def value_in(fields: Fields, path: paths.Path) -> Any:
    """A row's value in a column that `find_column` gave, or None."""
    value = paths.value_at(fields, path)
    return None if value is paths.MISSING else value


def _warnings(step: StepSummary, spec: RunSpec) -> Iterator[str]:
    is_target = step.name == TARGET
    name = "The target" if is_target else step.name
    own = [
        cause for cause in step.causes if cause.kind not in UPSTREAM
    ]  # they have their own lines
    if is_target and (cause := next((c for c in step.causes if c.kind == "simulator"), None)):
        yield (
            f"The simulated user failed in {counted(cause.count, 'conversation')}, which is no "
            f"fault of the target's, but is unscored. The first cause: {cause.example}"
        )
    why = ""
    if own:
        often = counted(own[0].count, "repeat") if spec.repeats > 1 else f"{own[0].count:,}"
        why = f" The commonest cause ({often}): {own[0].kind}: {own[0].example}"
    if step.scored_nothing and not (is_target and step.simulator_errors):
        what = "FAILED ON EVERY ROW" if is_target else "SCORED NO ROW, so it has no mean"
        yield f"{name} {what}.{why}"
    elif own:
        errors = step.errors - step.simulator_errors
        yield f"{name} failed on {errors:,} of {step.rows:,} rows.{why}"
    if blocked := max((each.blocked for each in step.metrics), default=0):
        yield (
            f"A provider's content filter blocked {counted(blocked, 'row')} of {name}. Its rates "
            "leave such rows out, though they are probably the worst."
        )
    for reason, count in list(step.skips.items())[:3]:
        if reason == NO_RULE and spec.cluster_by == "probe":  # an attack's rows for its secrets
            continue
        what = "row or turn" if count == 1 else "rows or turns"
        yield f"{name} skipped {count:,} {what}: {reason}."
