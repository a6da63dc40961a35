"""The Azure SDK's output keys. No other package spells them."""

from gradewell._core.outputs.keys import (
    ATTACK_KINDS,
    FINDINGS,
    HARMS,
    IMAGE_MATERIALS,
    INSTRUCTIONS,
    PER_TURN,
    SEVERITIES,
    blocked_key,
    defect_key,
    mean_keys,
    passed_keys,
    reason_keys,
    severity_of,
    value_keys,
    worst_key,
)
from gradewell._core.outputs.reading import (
    deciding_names,
    inferred_metric,
    metrics_behind,
    row_passed,
    worst_turn,
)
from gradewell._core.outputs.writing import (
    backend_outputs,
    flat_outputs,
    material_outcome,
    outputs_of,
)

__all__ = [
    "ATTACK_KINDS",
    "FINDINGS",
    "HARMS",
    "IMAGE_MATERIALS",
    "INSTRUCTIONS",
    "PER_TURN",
    "SEVERITIES",
    "backend_outputs",
    "blocked_key",
    "deciding_names",
    "defect_key",
    "flat_outputs",
    "inferred_metric",
    "material_outcome",
    "mean_keys",
    "metrics_behind",
    "outputs_of",
    "passed_keys",
    "reason_keys",
    "row_passed",
    "severity_of",
    "value_keys",
    "worst_key",
    "worst_turn",
]
