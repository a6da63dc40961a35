"""What outputs tell when their evaluator declared nothing, and whether a row passed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from gradewell._core.outputs.keys import ATTACK, GROUNDED, PER_TURN
from gradewell._core.scores import ATTACK_KINDS, HARMS, IMAGE_MATERIALS, SEVERITIES, Metric, Outcome

_VERDICTS = ("pass", "fail", "not_applicable", "unknown")


def worst_turn(outputs: Mapping[str, Any], key: str, prefix: str = "") -> float | None:
    """The highest score of a conversation's turns, if `key` is a harm's and they are listed."""
    if Metric.undeclared(key).defect_at is None:
        return None
    nested = outputs.get(prefix + PER_TURN)
    turns = (
        nested.get(key) if isinstance(nested, dict) else outputs.get(f"{prefix}{PER_TURN}.{key}")
    )
    listed = turns if isinstance(turns, list) else ()
    return max((x for x in listed if isinstance(x, int | float) and math.isfinite(x)), default=None)


def metrics_behind(samples: dict[str, Any]) -> list[Metric]:
    """As much of an evaluator's metrics as can be told from a sample value for each of its keys."""
    if "score" in samples and "passed" in samples:
        return [Metric("score", threshold=0, style="grader")]
    if safety := _safety_metrics_behind(samples):
        return safety
    names = [key.removesuffix("_status") for key in samples if key.endswith("_status")]
    metrics = [
        Metric(name, threshold=samples.get(f"{name}_threshold"), style="standard")
        for name in names
        if isinstance(samples.get(name), int | float)
    ]
    numbers = [key for key, value in samples.items() if isinstance(value, int | float)]
    return metrics or [Metric.undeclared(key) for key in numbers if not key.endswith("_threshold")]


def _safety_metrics_behind(samples: dict[str, Any]) -> list[Metric]:
    """Each is named after a key that the rows have."""
    metrics = []
    for name in (key.removesuffix("_backend") for key in samples if key.endswith("_backend")):
        if name in HARMS and {name, f"{name}_worst"} <= samples.keys():
            line = samples.get(f"{name}_threshold")
            defect_at = SEVERITIES["Medium"] if line is None else int(line) + 1
            defect_at = samples.get(f"{name}_defect_threshold", defect_at)
            metrics.append(Metric(name, 0, 7, line, False, "harm", defect_at))
        elif f"{name}_label" in samples:
            metrics.append(Metric(f"{name}_label", 0, 1, None, name == GROUNDED, "label"))
    if metrics:
        kinds = [key for kind in ATTACK_KINDS if (key := f"{ATTACK}_{kind}") in samples]
        metrics += [Metric(key, 0, 1, None, False, "attack_kind") for key in kinds]
        metrics += [Metric.undeclared(k) for m in IMAGE_MATERIALS if (k := f"{m}_label") in samples]
    return metrics


def deciding_names(metrics: Sequence[Metric]) -> set[str]:
    """The metrics that have a say in whether a row passes."""
    return {m.name for m in metrics if m.threshold is not None and m.style != "part"}


def row_passed(deciding: set[str], outcome: Outcome) -> bool | None:
    """Whether every verdict of an evaluator on a row is a pass. None if it gave no verdict."""
    passed = None
    for score in outcome.scores:
        if score.metric in deciding:
            if not score.passed:
                return False
            passed = True
    for key, value in outcome.output.items() if outcome.output else ():
        if key.endswith("_result") and value in _VERDICTS:
            if value != "pass":
                return False
            passed = True
    return passed
