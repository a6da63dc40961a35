"""The Azure SDK's output keys. No other package spells them."""

from gradewell._core.outputs.keys import (
    PER_TURN,
    blocked_key,
    defect_key,
    mean_keys,
    passed_keys,
    reason_keys,
    value_keys,
    worst_key,
)
from gradewell._core.outputs.reading import deciding_names, metrics_behind, row_passed, worst_turn
from gradewell._core.outputs.writing import flat_outputs, outputs_of

__all__ = [
    "PER_TURN",
    "blocked_key",
    "deciding_names",
    "defect_key",
    "flat_outputs",
    "mean_keys",
    "metrics_behind",
    "outputs_of",
    "passed_keys",
    "reason_keys",
    "row_passed",
    "value_keys",
    "worst_key",
    "worst_turn",
]
