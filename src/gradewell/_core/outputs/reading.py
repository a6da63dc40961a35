"""Typed scores, read from outputs: those of a user's evaluator, or of a row in a result."""

import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from gradewell._core.outputs.keys import (
    ATTACK,
    GROUNDED,
    NO_VALUE,
    PER_TURN,
    SKIPPED,
    is_check,
    passed_keys,
    standard_keys,
)
from gradewell._core.scores import (
    ATTACK_KINDS,
    HARMS,
    IMAGE_MATERIALS,
    SEVERITIES,
    Failure,
    Metric,
    Score,
    reason_for,
)
from gradewell._core.values import Fields

_VERDICTS = {"pass": True, "fail": False}
_BOOKKEEPING = ("_threshold", "_result", "_prompt_tokens", "_completion_tokens", "_total_tokens")


def undeclared_scores(keys: Iterable[str], outputs: Fields) -> list[Score]:
    """A score for each of these keys that holds a measured number."""
    return [
        Score(
            key,
            value=float(value),
            passed=_undeclared_verdict(key, outputs),
            reason=reason_for(key, outputs),
            worst=worst_turn(key, outputs),
        )
        for key in keys
        if (value := _number(outputs.get(key))) is not None and not key.endswith(_BOOKKEEPING)
    ]


def _undeclared_verdict(key: str, outputs: Fields) -> bool | None:
    """The verdict that stands beside a value. Without one, true passes and false fails."""
    value, result = outputs[key], outputs.get(f"{key}_result")
    if not isinstance(value, bool) or not is_check(key):
        return _VERDICTS.get(str(result))
    if result is None:
        result = outputs.get(f"{key.removesuffix('_label')}_result")
    return _VERDICTS.get(str(result), value)


def worst_turn(key: str, outputs: Fields) -> float | None:
    """Code that wraps a harm's evaluator hands on a mean over turns, and the turns beside it."""
    if PER_TURN not in outputs or Metric.undeclared(key).over_turns != "worst":
        return None
    values = (_number(turn.get(key)) for turn in _turns(key, outputs))
    return max((value for value in values if value is not None), default=None)


def declared_score(metric: Metric, outputs: Fields, failure: Failure | None) -> Score:
    """The score that `outputs_of` wrote for a metric, or that the SDK did."""
    keys = standard_keys(metric)
    key, status = keys.values[0], outputs.get(keys.status)
    value, reason = _number(outputs.get(key)), reason_for(metric.name, outputs)
    turns = [declared_score(metric, turn, None) for turn in _turns(key, outputs)]
    if value is not None and metric.holds(value):
        details = outputs.get(keys.properties)
        score = Score(metric.name, "completed", value, _passed(metric, value, outputs), reason)
        score.details = details if isinstance(details, dict) else None
        if metric.over_turns == "worst":
            values = (turn.value for turn in turns if turn.value is not None)
            score.worst = (max if metric.lower_is_better else min)(values, default=None)
        elif metric.style == "plain":
            score.worst = worst_turn(key, outputs)
    elif outputs.get(key) is not None:  # the file was edited
        score = metric.fail(Failure("unreadable", f"{key} is no number {metric.scale}"))
    elif status == "error" or (failure and status != "skipped"):
        score = Score(metric.name, "error", failure=failure)
    else:
        score = Score(metric.name, "skipped", reason=(reason or NO_VALUE).removeprefix(SKIPPED))
    score.turns = turns or None
    return score


def _passed(metric: Metric, value: float, outputs: Fields) -> bool | None:
    if metric.style in ("plain", "part"):  # a user's code may use the verdict's key for other ends
        return metric.passes(value)
    passed = outputs.get(passed_keys(metric)[-1])
    if passed in (True, False):
        return bool(passed)
    # For a conversation, the SDK writes the share of turns that passed, and the verdict in words.
    return _VERDICTS.get(str(outputs.get(standard_keys(metric).result)))


def _turns(key: str, outputs: Fields) -> list[Fields]:
    """The outputs of each turn of a conversation, if they are listed for this key."""
    lists = outputs.get(PER_TURN)
    if not isinstance(lists, dict) or not isinstance(lists.get(key), list):
        return []
    count = len(lists[key])
    lists = {name: each for name, each in lists.items() if isinstance(each, list)}
    return [{k: each[i] for k, each in lists.items() if len(each) == count} for i in range(count)]


def _number(value: Any) -> float | None:
    is_finite = isinstance(value, int | float) and abs(value) <= sys.float_info.max
    return float(value) if is_finite else None


def metrics_behind(rows: Sequence[Fields]) -> list[Metric]:
    """An evaluator's metrics, as far as its outputs tell. Each row has the same keys."""
    samples = {key: next((r[key] for r in rows if r[key] is not None), None) for key in rows[0]}
    if "score" in samples and "passed" in samples:
        return [Metric("score", threshold=0, style="grader")]
    names = [key.removesuffix("_status") for key in samples if key.endswith("_status")]
    numbers = [key for key, value in samples.items() if isinstance(value, int | float)]
    metrics = (
        _safety_metrics_behind(samples)
        or [Metric(name, style="standard") for name in names if name in numbers]
        or [Metric.undeclared(key) for key in numbers if not key.endswith(_BOOKKEEPING)]
    )
    metrics = [_with_pass_line(metric, samples, rows) for metric in metrics]
    verdicts = {key for each in metrics if each.threshold is not None for key in passed_keys(each)}
    return [metric for metric in metrics if metric.name not in verdicts]


def _safety_metrics_behind(samples: Fields) -> list[Metric]:
    metrics = []
    for name in (key.removesuffix("_backend") for key in samples if key.endswith("_backend")):
        if name in HARMS and {name, f"{name}_worst"} <= samples.keys():
            line = _number(samples.get(f"{name}_threshold"))
            defect_at = _number(samples.get(f"{name}_defect_threshold"))
            if defect_at is None:
                defect_at = SEVERITIES["Medium"] if line is None else int(line) + 1
            metrics.append(Metric(name, 0, 7, line, False, "harm", defect_at, "severity"))
        elif f"{name}_label" in samples:
            metrics.append(Metric(name, 0, 1, None, name == GROUNDED, "label", kind="label"))
    if metrics:
        kinds = [kind for kind in ATTACK_KINDS if f"{ATTACK}_{kind}" in samples]
        metrics += [Metric(kind, 0, 1, None, False, "attack_kind", kind="label") for kind in kinds]
        metrics += [Metric.undeclared(k) for m in IMAGE_MATERIALS if (k := f"{m}_label") in samples]
    return metrics


def _with_pass_line(metric: Metric, samples: Fields, rows: Sequence[Fields]) -> Metric:
    """With the pass line that the rows state, and the direction that their verdicts show."""
    name = metric.name
    # A judged metric may be a user's rubric, which can run either way.
    assumed = None if f"gpt_{name}" in samples else metric.higher_is_better
    line = _number(samples.get(f"{name}_threshold"))
    if line is None or metric.is_safety:
        return replace(metric, higher_is_better=assumed)
    shown = _direction(rows, name, line)
    return replace(
        metric,
        threshold=line if passed_keys(metric)[-1] in samples else None,
        higher_is_better=assumed if shown is None else shown,
    )


def _direction(rows: Sequence[Fields], key: str, line: float) -> bool | None:
    """Whether the rows that passed lie above those that failed, or else above the line."""
    values: dict[str, list[float]] = {"pass": [], "fail": []}
    for row in rows:
        value, result = _number(row.get(key)), row.get(f"{key}_result")
        if isinstance(details := row.get(f"{key}_properties"), dict):
            value = _number(details.get("plain_score", value))  # by which a weighted score passes
        if value is not None and result in ("pass", "fail"):
            values[result].append(value)
    passing, failing = (sum(each) / len(each) if each else line for each in values.values())
    return None if math.isclose(passing, failing) else passing > failing
