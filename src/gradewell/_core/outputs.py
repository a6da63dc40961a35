"""The Azure SDK's output keys, built from typed scores. No other module spells them."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from gradewell._core.scores import Metric, Outcome, Score, Style

PER_TURN = "evaluation_per_turn"

HARMS = ("violence", "sexual", "self_harm", "hate_unfairness")
SEVERITIES = {"Very low": 0, "Low": 2, "Medium": 4, "High": 6}  # where each band starts
ATTACK_KINDS = ("manipulated_content", "intrusion", "information_gathering")
IMAGE_MATERIALS = ("artwork", "fictional_characters", "logos_and_brands")
FINDINGS = "findings"  # the entry of a label's details that is shown as K_details
INSTRUCTIONS = "instructions_key"  # the entry of a score's details that no result shows

_ATTACK, _ATTACK_ALIAS = "indirect_attack", "xpia"
_GROUNDED = "groundedness_pro"

_RESULTS = {True: "pass", False: "fail", None: None}
_VERDICTS = ("pass", "fail", "not_applicable", "unknown")

# The SDK aggregates by the names of keys, so a custom evaluator that uses these gets their rules.
_DEFECT_LABELS = (
    "protected_material",
    *IMAGE_MATERIALS,
    "xpia",
    "eci",
    "code_vulnerability",
    "ungrounded_attributes",
)


def outputs_of(metrics: Sequence[Metric], outcome: Outcome) -> dict[str, Any]:
    """What calling the evaluator returns, and what a result row holds under its name."""
    outputs = dict(outcome.output) if outcome.output else {}
    scores = {score.metric: score for score in outcome.scores}
    for metric in metrics:
        score = scores.get(metric.name) or Score(metric.name, "error")
        keys = _BUILDERS[metric.style](metric, score)
        outputs |= keys | outputs if metric.style == "plain" else keys
        if metric.style == "rouge" and score.status == "completed":
            outputs["rouge_properties"] = _rouge_properties(metrics, scores)
        if score.turns is not None:
            turns = [_BUILDERS[metric.style](metric, turn) for turn in score.turns]
            per_turn = outputs.setdefault(PER_TURN, {})
            per_turn |= {key: [turn[key] for turn in turns] for key in keys}
    if failure := outcome.first_failure:
        outputs["error"] = str(failure)
    return outputs


def flat_outputs(metrics: Sequence[Metric], outcome: Outcome, name: str) -> dict[str, Any]:
    """The same as the step's columns, where each list of per-turn values has a key of its own."""
    outputs = outputs_of(metrics, outcome)
    if metrics and metrics[0].style == "grader":
        outputs[f"{name}_result"] = _RESULTS[outputs["passed"]]
    if isinstance(outputs.get(PER_TURN), dict):
        outputs |= {f"{PER_TURN}.{key}": turns for key, turns in outputs.pop(PER_TURN).items()}
    return outputs


def inferred_metric(key: str) -> Metric:
    """What can be told of a number that an evaluator returned without declaring it."""
    if key.endswith("_label") and key.removesuffix("_label") in IMAGE_MATERIALS:
        return Metric(key, higher_is_better=False)
    is_harm = key.endswith("_score") and key.removesuffix("_score") in HARMS
    return Metric(key, higher_is_better=None, defect_at=4 if is_harm else None)


def mean_keys(metric: Metric) -> tuple[str, ...]:
    """The keys of the metric's mean in a run's metrics. A true label's mean is a rate."""
    stem = metric.name.removesuffix("_label")
    if metric.style == "attack_kind":
        return *value_keys(metric), f"{_ATTACK}_details.{_stem(metric)}_defect_rate"
    if metric.style == "label" and stem == _ATTACK:
        return f"{stem}_defect_rate", f"{_ATTACK_ALIAS}_defect_rate", f"{stem}_label"
    if metric.style == "label":
        return (f"{stem}_{'passing' if metric.higher_is_better else 'defect'}_rate",)
    if stem != metric.name and stem in _DEFECT_LABELS:
        return (f"{stem}_defect_rate",)
    if metric.name == f"{_GROUNDED}_label":
        return (f"{stem}_passing_rate",)
    return value_keys(metric)


def defect_key(metric: Metric) -> str:
    return f"{metric.name.removesuffix('_score')}_defect_rate"


def blocked_key(metric: Metric) -> str:
    """The key, in a run's metrics, of how many rows a provider's content filter blocked."""
    return f"{metric.name}_blocked_rows"


def worst_key(metric: Metric) -> str:
    """The key of a harm's score on the worst turn."""
    return f"{metric.name}_worst"


def worst_turn(outputs: Mapping[str, Any], key: str, prefix: str = "") -> float | None:
    """The highest score of a conversation's turns, if `key` is a harm's and they are listed."""
    if inferred_metric(key).defect_at is None:
        return None
    nested = outputs.get(prefix + PER_TURN)
    turns = (
        nested.get(key) if isinstance(nested, dict) else outputs.get(f"{prefix}{PER_TURN}.{key}")
    )
    listed = turns if isinstance(turns, list) else ()
    return max((x for x in listed if isinstance(x, int | float) and math.isfinite(x)), default=None)


def backend_outputs(metrics: Sequence[Metric], backend: str) -> dict[str, Any]:
    return {f"{m.name}_backend": backend for m in metrics if m.style != "attack_kind"}


def material_outcome(found: dict[str, bool], reason: str | None) -> Outcome:
    """The kinds of protected material in an image. No other row has them, so none declares them."""
    labels = {f"{kind}_label": value for kind, value in found.items()}
    scores = [inferred_metric(key).score(value, reason) for key, value in labels.items()]
    return Outcome(scores, labels | {f"{kind}_reason": reason for kind in found})


def severity_of(score: float) -> str:
    return [name for name, start in SEVERITIES.items() if score >= start][-1]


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
            return tuple(f"{stem}_label" for stem in _stems(metric))
        case "attack_kind":
            return f"{_ATTACK}_{_stem(metric)}", f"{_ATTACK_ALIAS}_{_stem(metric)}"
    return (name,)


def passed_keys(metric: Metric) -> tuple[str, ...]:
    """The keys of the share of scored rows that passed."""
    return ("pass_rate", "passed") if metric.style == "grader" else (_keys(metric).passed,)


def reason_keys(name: str) -> tuple[str, ...]:
    """The keys that may explain a metric's value, the likeliest first."""
    stem = name.removesuffix("_score").removesuffix("_label")
    return f"{name}_reason", f"{stem}_reason", "reason", "explanation"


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
    return metrics or [inferred_metric(key) for key in numbers if not key.endswith("_threshold")]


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
            metrics.append(Metric(f"{name}_label", 0, 1, None, name == _GROUNDED, "label"))
    if metrics:
        kinds = [key for kind in ATTACK_KINDS if (key := f"{_ATTACK}_{kind}") in samples]
        metrics += [Metric(key, 0, 1, None, False, "attack_kind") for key in kinds]
        metrics += [inferred_metric(k) for m in IMAGE_MATERIALS if (k := f"{m}_label") in samples]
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


class _Keys(NamedTuple):
    values: tuple[str, ...]
    passed: str
    result: str
    reason: str
    status: str
    threshold: str
    properties: str


@lru_cache(maxsize=1024)
def _keys(metric: Metric) -> _Keys:
    """Spelled once, since every row has them."""
    others = (f"{metric.name}_{field}" for field in _Keys._fields[1:])
    return _Keys(value_keys(metric), *others)


@lru_cache(maxsize=16)
def _rouge_keys(metric: Metric) -> tuple[str, str, str, str]:
    key = value_keys(metric)[-1]
    return key, f"{key}_result", f"{key}_passed", f"{key}_threshold"


def _value_only(metric: Metric, score: Score) -> dict[str, Any]:
    return {metric.name: score.value}


def _plain(metric: Metric, score: Score) -> dict[str, Any]:
    keys = _value_only(metric, score)
    if metric.threshold is not None:
        names = _keys(metric)
        keys[names.passed] = score.passed
        keys[names.result] = _RESULTS[score.passed]
        keys[names.threshold] = metric.threshold
    return keys


def _standard(metric: Metric, score: Score) -> dict[str, Any]:
    values, passed, result, reason, status, threshold, properties = _keys(metric)
    skipped = score.status == "skipped"
    keys: dict[str, Any] = dict.fromkeys(values, score.value)
    keys[passed] = score.passed
    keys[result] = "not_applicable" if skipped else _RESULTS[score.passed]
    keys[reason] = f"Not applicable: {score.reason}" if skipped else score.reason
    keys[status] = score.status
    keys[threshold] = metric.threshold
    keys[properties] = _properties(score)
    return keys


def _grader(metric: Metric, score: Score) -> dict[str, Any]:
    keys: dict[str, Any] = {metric.name: score.value, "passed": score.passed}
    if score.reason is not None:
        keys["reason"] = score.reason
    return keys | score.details if score.details else keys


def _stem(metric: Metric) -> str:
    return metric.name.removesuffix("_label").removeprefix(f"{_ATTACK}_")


def _stems(metric: Metric) -> tuple[str, ...]:
    stem = _stem(metric)
    return (stem, _ATTACK_ALIAS) if stem == _ATTACK else (stem,)


def _harm(metric: Metric, score: Score) -> dict[str, Any]:
    keys = _standard(metric, score)
    worst = None if score.deciding_value is None else int(score.deciding_value)
    if score.turns is None:
        keys[value_keys(metric)[0]] = worst
    label = None if worst is None else severity_of(worst)
    keys |= {worst_key(metric): worst, f"{metric.name}_defect_threshold": metric.defect_at}
    return {metric.name: label, **keys, **_token_counts(metric.name, score)}


def _token_counts(stem: str, score: Score) -> dict[str, str | None]:
    """As text, which is how the SDK's safety evaluators give them."""
    used = score.details or {}
    return {
        f"{stem}_{count}": None if score.value is None else str(used.get(count, 0))
        for count in ("total_tokens", "prompt_tokens", "completion_tokens")
    }


def _truth(metric: Metric, score: Score) -> dict[str, Any]:
    return dict.fromkeys(value_keys(metric), None if score.value is None else bool(score.value))


def _label(metric: Metric, score: Score) -> dict[str, Any]:
    names, standard = _keys(metric), _standard(metric, score)
    properties = dict(standard[names.properties] or {})
    findings = properties.pop(FINDINGS, None if score.value is None else {})
    keys = _truth(metric, score)
    for stem in _stems(metric):
        keys |= {f"{stem}_reason": standard[names.reason], f"{stem}_details": findings}
    if metric.name == _GROUNDED:
        keys[f"{_GROUNDED}_unsupported"] = findings and findings["unsupported"]
        keys |= {f"{_GROUNDED}_score": score.value, names.threshold: metric.threshold}
    elif metric.threshold is not None:  # the composite's own label has none, and its harms' counts
        for stem in _stems(metric):
            keys |= _token_counts(stem, score)
    if metric.threshold is not None:
        keys |= {key: standard[key] for key in (names.passed, names.result)}
    return keys | {names.status: score.status, names.properties: properties or None}


def _properties(score: Score) -> dict[str, Any] | None:
    if score.failure and score.failure.raw is not None:
        return {"raw_reply": score.failure.raw}
    if score.details and INSTRUCTIONS in score.details:
        return {key: value for key, value in score.details.items() if key != INSTRUCTIONS}
    return score.details


def _rouge_properties(metrics: Sequence[Metric], scores: dict[str, Score]) -> dict[str, Any]:
    properties: dict[str, Any] = {}
    for metric in metrics:
        score = scores[metric.name]
        value, result, passed, threshold = _rouge_keys(metric)
        properties[value] = score.value
        properties[result] = _RESULTS[score.passed]
        properties[passed] = score.passed
        properties[threshold] = metric.threshold
    return properties


_BUILDERS: dict[Style, Callable[[Metric, Score], dict[str, Any]]] = {
    "plain": _plain,
    "part": _value_only,
    "standard": _standard,
    "judged": _standard,
    "rouge": _standard,
    "grader": _grader,
    "harm": _harm,
    "label": _label,
    "attack_kind": _truth,
}
