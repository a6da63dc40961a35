"""What an exported result does not state, told from its keys and rows."""

from collections.abc import Iterable, Sequence
from math import isclose
from statistics import fmean

from msgspec.structs import replace

from gradewell._core.outputs import metrics_behind, passed_keys
from gradewell._core.scores import Metric
from gradewell._core.values import Fields
from gradewell._reports.measures import Measure, measures_for, unmeasured


def steps_in(row_keys: Iterable[str], metric_keys: Iterable[str]) -> list[str]:
    """An evaluator that failed on every row has no metrics, only errors."""
    outputs = [key.removeprefix("outputs.") for key in row_keys if key.startswith("outputs.")]
    keys = [*metric_keys, *(key for key in outputs if key.endswith(".error"))]
    steps = dict.fromkeys(key.rpartition(".")[0] for key in keys)
    return [step for step in steps if any(key.startswith(f"{step}.") for key in outputs)]


def mark_failures(row: Fields, steps: Sequence[str]) -> Fields:
    """The Azure SDK gives a failed row no error. It leaves out all of the evaluator's values."""
    filled = [key for key, value in row.items() if value is not None]
    failed = [s for s in steps if not any(key.startswith(f"outputs.{s}.") for key in filled)]
    return row | {f"outputs.{step}.error": "The file has no result for it." for step in failed}


def told_measures(rows: list[Fields], keys: Iterable[str], steps: Sequence[str]) -> list[Measure]:
    summaries = {}
    for step in steps:
        prefix = f"outputs.{step}."
        samples = {
            key.removeprefix(prefix): next((r[key] for r in rows if r.get(key) is not None), None)
            for key in keys
            if key.startswith(prefix)
        }
        metrics = [_told(metric, samples, rows, prefix) for metric in metrics_behind(samples)]
        verdicts = {key for m in metrics if m.threshold is not None for key in passed_keys(m)}
        summaries[step] = [
            unmeasured(metric, isinstance(samples[metric.name], bool))
            for metric in metrics
            if metric.name not in verdicts
        ]
    return measures_for(summaries)


def _told(metric: Metric, samples: Fields, rows: list[Fields], prefix: str) -> Metric:
    """With the pass line that the rows state, and the direction that their verdicts show."""
    if metric.style == "grader":
        return metric
    name = metric.name
    # A judged metric may be a user's rubric, which can run either way.
    assumed = None if f"gpt_{name}" in samples else metric.higher_is_better
    line = samples.get(f"{name}_threshold")
    if isinstance(line, bool) or not isinstance(line, int | float):
        return replace(metric, higher_is_better=assumed)
    shown = _direction(rows, prefix + name, line)
    return replace(
        metric,
        threshold=line if passed_keys(metric)[-1] in samples else None,
        higher_is_better=assumed if shown is None else shown,
    )


def _direction(rows: list[Fields], key: str, line: float) -> bool | None:
    """Whether the rows that passed lie above those that failed, or else above the line."""
    values: dict[str, list[float]] = {"pass": [], "fail": []}
    for row in rows:
        value, result = row.get(key), row.get(f"{key}_result")
        if isinstance(details := row.get(f"{key}_properties"), dict):
            value = details.get("plain_score", value)  # by which a weighted score passes
        if isinstance(value, int | float) and result in ("pass", "fail"):
            values[result].append(value)
    passing, failing = (fmean(each) if each else line for each in values.values())
    return None if isclose(passing, failing) else passing > failing
