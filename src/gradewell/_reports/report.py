"""A stored run, read back in the shapes that users get."""

import contextlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from gradewell._core.outputs import blocked_key, flat_outputs
from gradewell._core.scores import Metric, Outcome
from gradewell._core.settings import DEFAULT_PORT
from gradewell._core.spec import TARGET
from gradewell._core.values import Fields
from gradewell._data.input_names import holds_conversations
from gradewell._data.paths import leaves
from gradewell._reports.measures import ByKey, measures_of
from gradewell._reports.summary import StepSummary, Summary
from gradewell._reports.table.score_blocks import keeping_scores
from gradewell._reports.tallies import summarize
from gradewell._reports.wording import counted
from gradewell._stats.estimate import Estimate
from gradewell._store import Store
from gradewell._store.database import StoreError
from gradewell._store.results import StoredRow
from gradewell._store.runs import Run

if TYPE_CHECKING:
    from gradewell._reports.table.score_table import ScoreTable

_SUMMARY = "summary"  # of a run whose process died; one that ended has it in its own record


class Report:
    def __init__(self, store: Store, run: Run, url: str | None = None) -> None:
        self.store = store
        self.run = run
        self.url = url or f"http://127.0.0.1:{DEFAULT_PORT}/runs/{run.id}"  # of its page

    @cached_property
    def summary(self) -> Summary:
        store, run = self.store, self.run
        if kept := run.summary or (not run.finished_at and store.derived.find(run, _SUMMARY)):
            return msgspec.json.decode(kept, type=Summary)
        summary = summarize(run, keeping_scores(store, run, self.stored_rows()))
        if run.finished_at is None:
            store.derived.keep(run, _SUMMARY, msgspec.json.encode(summary))
        else:
            with contextlib.suppress(StoreError):  # it can always be worked out again
                store.runs.keep_summary(run, msgspec.json.encode(summary).decode())
        return summary

    @cached_property
    def scores(self) -> "ScoreTable":
        from gradewell._reports.table.score_table import score_table  # NumPy is slow to import

        return score_table(self.store, self.run)

    def stored_rows(self) -> Iterator[StoredRow]:
        return self.store.results.rows(self.run)

    def estimates(self) -> ByKey[Estimate]:
        return ByKey((measure.keys, each) for measure, each in measures_of(self.summary))

    def metrics(self) -> dict[str, Any]:
        """The Azure SDK's `metrics`. What no row was scored on has no key."""
        metrics: dict[str, Any] = {
            key: estimate.value
            for measure, estimate in measures_of(self.summary)
            for key in measure.keys
            if estimate.value is not None
        }
        for step in self.summary.evaluators:
            if step.passes is not None and not step.scored_nothing:
                metrics[f"{step.name}.binary_aggregate"] = step.passes / step.attempts
            for each in step.metrics:
                if each.metric.style in ("harm", "label") and (each.mean.n or each.blocked):
                    metrics[f"{step.name}.{blocked_key(each.metric)}"] = each.blocked
            metrics |= {f"{step.name}.{key}": value for key, value in step.aggregate.items()}
        return metrics

    def rows(self, some: Iterable[StoredRow] | None = None) -> Iterator[Fields]:
        """The Azure SDK's `rows`: flat dicts, one for each row and repeat."""
        spec = self.run.spec
        metrics = {step.name: step.metrics for step in spec.evaluators}
        steps = [_StepColumns(step, metrics.get(step.name, ())) for step in self.summary.steps]
        for stored in self.stored_rows() if some is None else some:
            inputs = self._inputs_of(stored.position, stored.fields)
            for repeat, outcomes in enumerate(stored.outcomes):
                row = {**inputs, "repeat": repeat} if spec.repeats > 1 else inputs
                for step in steps:
                    step.fill(row, outcomes.get(step.name))
                yield row

    def inputs(self) -> Iterator[Fields]:
        """The data's part of `rows`, once for each row. No outcome is read."""
        for position, fields in enumerate(self.store.datasets.rows(self.run.dataset_key)):
            yield self._inputs_of(position, fields)

    @cached_property
    def _input_keys(self) -> dict[str, str]:
        return {column: f"inputs.{column}" for column in self.run.spec.data.columns}

    @cached_property
    def _flattens(self) -> bool:
        return not holds_conversations(self.run.spec.data.columns)

    def _inputs_of(self, position: int, fields: Fields) -> Fields:
        inputs = {key: fields.get(column) for column, key in self._input_keys.items()}
        if self._flattens and (nested := {k: v for k, v in fields.items() if isinstance(v, dict)}):
            for path, value in leaves(nested):
                inputs.setdefault(".".join(map(str, ("inputs", *path))), value)
        if self.run.spec.target:
            inputs.setdefault("inputs.line_number", position)
        return inputs

    def header(self) -> dict[str, Any]:
        """The result without its rows."""
        return {
            "metrics": self.metrics(),
            "studio_url": self.url,
            "traces": {},
            "run_id": self.run.id,
        }

    def warnings(self) -> list[str]:
        """What a reader of the numbers must not miss."""
        run = self.run
        warnings = self.step_warnings()
        if run.status != "completed":
            reason = f" {run.stop_reason}" if run.status == "paused" else ""
            warnings.append(f"Run {run.id} is {run.status}, so its numbers are partial.{reason}")
        return warnings

    def step_warnings(self) -> list[str]:
        return [text for step in self.summary.steps for text in _warnings(step)]


class _StepColumns:
    def __init__(self, step: StepSummary, metrics: tuple[Metric, ...]) -> None:
        self.name = step.name
        self._metrics = metrics
        self._prefix = "outputs." if step.name == TARGET else f"outputs.{step.name}."
        self._columns = [(key, self._prefix + key) for key in step.keys]

    def fill(self, row: Fields, outcome: Outcome | None) -> None:
        outputs = flat_outputs(self._metrics, outcome, self.name) if outcome else {}
        for key, column in self._columns:
            row[column] = outputs.get(key)
        if outcome is None:
            row[f"{self._prefix}error"] = "pending: the run stopped before this row"
        elif "error" in outputs:
            row[f"{self._prefix}error"] = outputs["error"]


def _warnings(step: StepSummary) -> Iterator[str]:
    is_target = step.name == TARGET
    name = "The target" if is_target else step.name
    own = [cause for cause in step.causes if cause.kind != "target"]  # the target has its own line
    cause = own[0] if own else None
    why = f" The commonest cause ({cause.count:,}): {cause.kind}: {cause.example}" if cause else ""
    if step.scored_nothing:
        what = "FAILED ON EVERY ROW" if is_target else "SCORED NO ROW, so it has no mean"
        yield f"{name} {what}.{why}"
    elif cause:
        yield f"{name} failed on {step.errors:,} of {step.attempts:,} rows.{why}"
    if blocked := max((each.blocked for each in step.metrics), default=0):
        yield (
            f"A provider's content filter blocked {counted(blocked, 'row')} of {name}. Its rates "
            "leave such rows out, though they are probably the worst."
        )
    for reason, count in list(step.skips.items())[:3]:
        what = "row or turn" if count == 1 else "rows or turns"
        yield f"{name} skipped {count:,} {what}: {reason}."
