"""The names of a metric's keys, in a row and in a run."""

from functools import lru_cache
from typing import NamedTuple

from gradewell._core.scores import ATTACK_KINDS, IMAGE_MATERIALS, Metric

CUT_OFF = "cut_off"  # among a target's outputs
PER_TURN = "evaluation_per_turn"
SKIPPED = "Not applicable: "  # before the reason of a score that was skipped
NO_VALUE = "the evaluator returned no value"  # the reason of a skip that gave none

ATTACK, ATTACK_ALIAS = "indirect_attack", "xpia"
GROUNDED = "groundedness_pro"

# The SDK aggregates by the names of keys, so a custom evaluator that uses these gets their rules.
_DEFECT_LABELS = (
    "protected_material",
    *IMAGE_MATERIALS,
    "xpia",
    "eci",
    "code_vulnerability",
    "ungrounded_attributes",
    "prohibited_actions",
    "sensitive_data_leakage",
)


# True and false are no pass and fail under these keys, which code that wraps an evaluator hands on.
_NO_CHECKS = {
    "error",
    *(f"{stem}_label" for stem in (*_DEFECT_LABELS, ATTACK, "content_safety")),
    *(f"{stem}_{kind}" for stem in (ATTACK, ATTACK_ALIAS) for kind in ATTACK_KINDS),
}


def is_check(key: str) -> bool:
    """Whether an undeclared true or false under this key says that the row passed or failed."""
    return key not in _NO_CHECKS and not key.endswith("higher_is_better")


def value_keys(metric: Metric) -> tuple[str, ...]:
    """Every key that holds the metric's value, the main one first."""
    name = metric.name
    match metric.style:
        case "standard":
            return name, f"{name}_score"
        case "judged":
            return name, f"{name}_score", f"gpt_{name}"
        case "rouge":
            return name, f"{name}_score", f"{name}_f1_score"
        case "harm":
            return (f"{name}_score",)
        case "label":
            return tuple(f"{stem}_label" for stem in stems_of(metric))
        case "attack_kind":
            return f"{ATTACK}_{stem_of(metric)}", f"{ATTACK_ALIAS}_{stem_of(metric)}"
    return (name,)


def mean_keys(metric: Metric) -> tuple[str, ...]:
    """The keys of the metric's mean in a run's metrics. A true label's mean is a rate."""
    stem = metric.name.removesuffix("_label")
    if metric.style == "attack_kind":
        return *value_keys(metric), f"{ATTACK}_details.{stem_of(metric)}_defect_rate"
    if metric.style == "label" and stem == ATTACK:
        return f"{stem}_defect_rate", f"{ATTACK_ALIAS}_defect_rate", f"{stem}_label"
    if metric.style == "label":
        return (f"{stem}_{'passing' if metric.higher_is_better else 'defect'}_rate",)
    if stem != metric.name and stem in _DEFECT_LABELS:
        return (f"{stem}_defect_rate",)
    if metric.name == f"{GROUNDED}_label":
        return (f"{stem}_passing_rate",)
    return value_keys(metric)


def passed_keys(metric: Metric) -> tuple[str, ...]:
    """The keys of the share of scored rows that passed."""
    return ("pass_rate", "passed") if metric.style == "grader" else (standard_keys(metric).passed,)


def repeat_keys(metric: Metric, rate: str) -> tuple[str, ...]:
    """The keys of `pass_all_rate` or `pass_any_rate`."""
    key = f"{metric.name}_{rate}"
    return (rate, key) if metric.style == "grader" else (key,)


def is_named_by_user(metric: Metric) -> bool:
    """Whether its key is whatever a user's code returns, and not its evaluator's own name."""
    return metric.style == "plain"


def defect_key(metric: Metric) -> str:
    return f"{metric.name.removesuffix('_score')}_defect_rate"


def blocked_key(metric: Metric) -> str | None:
    """The key, in a run's metrics, of how many rows a provider's content filter blocked."""
    return f"{metric.name}_blocked_rows" if metric.style in ("harm", "label") else None


class Keys(NamedTuple):
    values: tuple[str, ...]
    passed: str
    result: str
    reason: str
    status: str
    threshold: str
    properties: str


@lru_cache(maxsize=1024)
def standard_keys(metric: Metric) -> Keys:
    """Spelled once, since every row has them."""
    others = (f"{metric.name}_{field}" for field in Keys._fields[1:])
    return Keys(value_keys(metric), *others)


def stem_of(metric: Metric) -> str:
    return metric.name.removesuffix("_label").removeprefix(f"{ATTACK}_")


def stems_of(metric: Metric) -> tuple[str, ...]:
    stem = stem_of(metric)
    return (stem, ATTACK_ALIAS) if stem == ATTACK else (stem,)
