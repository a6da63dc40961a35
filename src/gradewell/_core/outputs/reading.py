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


def is_measured(key: str) -> bool:
    """Whether a number under this key is a score, and no pass line or count of tokens."""
    return not key.endswith(_BOOKKEEPING)


def undeclared_scores(keys: Iterable[str], outputs: Fields) -> list[Score]:
    """A score for each of these keys that holds a measured number."""
    return [
        Score(
            key,
            value=float(value),
            passed=_undeclared_verdict(key, outputs),
            reason=reason_for(key, outputs),
            worst=_worst_turn(Metric(key), outputs) if PER_TURN in outputs else None,
        )
        for key in keys
        if (value := _number(outputs.get(key))) is not None and is_measured(key)
    ]


def _undeclared_verdict(key: str, outputs: Fields) -> bool | None:
    """The verdict that stands beside a value. Without one, true passes and false fails."""
    value, result = outputs[key], outputs.get(f"{key}_result")
    if not isinstance(value, bool) or not is_check(key):
        return _VERDICTS.get(str(result))
    if result is None:
        result = outputs.get(f"{key.removesuffix('_label')}_result")
    return _VERDICTS.get(str(result), value)


def _worst_turn(metric: Metric, outputs: Fields) -> float | None:
    """Where that decides. The outputs hold a mean over turns, and the turns beside it."""
    if metric.over_turns != "worst":
        metric = Metric.undeclared(metric.name)  # which knows a harm's score by its name
    if metric.over_turns != "worst":
        return None
    key = standard_keys(metric).values[0]
    values = (_number(turn.get(key)) for turn in _turns(key, outputs))
    return (max if metric.lower_is_better else min)(
        (value for value in values if value is not None), default=None
    )


def returned_score(metric: Metric, value: float, outputs: Fields) -> Score:
    """A declared metric's score, with the reason and the turns that stand beside its value."""
    score = metric.score(value, reason_for(metric.name, outputs))
    if PER_TURN in outputs and (worst := _worst_turn(metric, outputs)) is not None:
        score.worst = worst
        if metric.over_turns == "worst":
            score.passed = metric.passes(worst)
    return score


def declared_score(metric: Metric, outputs: Fields, failure: Failure | None) -> Score:
    """The score that `outputs_of` wrote for a metric, or that the SDK did."""
    keys = standard_keys(metric)
    key, status = keys.values[0], outputs.get(keys.status)
    value, reason = _number(outputs.get(key)), reason_for(metric.name, outputs)
    turns = [declared_score(metric, turn, None) for turn in _turns(key, outputs)]
    if value is not None and metric.holds(value):
        details = outputs.get(keys.properties)
        score = returned_score(metric, value, outputs)
        score.details = details if isinstance(details, dict) else None
        if metric.style not in ("plain", "part"):  # a user's code may use the key for other ends
            score.passed = _passed(metric, outputs)
    elif outputs.get(key) is not None:  # the file was edited
        score = metric.fail(Failure("unreadable", f"{key} is no number {metric.scale}"))
    elif status == "error" or (failure and status != "skipped"):
        score = Score(metric.name, "error", failure=failure)
    else:
        score = Score(metric.name, "skipped", reason=(reason or NO_VALUE).removeprefix(SKIPPED))
    score.turns = turns or None
    return score


def _passed(metric: Metric, outputs: Fields) -> bool | None:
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
        or [Metric.undeclared(key) for key in numbers if is_measured(key)]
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
