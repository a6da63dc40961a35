"""A row's outputs, built from typed scores."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from gradewell._core.outputs.keys import (
    CUT_OFF,
    GROUNDED,
    PER_TURN,
    SKIPPED,
    standard_keys,
    stems_of,
    value_keys,
)
from gradewell._core.scores import (
    FINDINGS,
    INSTRUCTIONS,
    Metric,
    Outcome,
    Score,
    Style,
    severity_of,
)

_RESULTS = {True: "pass", False: "fail", None: None}
_RESULT_WORDS = ("pass", "fail", "not_applicable", "unknown")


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
    if outcome.cut_off:
        outputs[CUT_OFF] = True
    if failure := outcome.first_failure:
        outputs["error"] = str(failure)
        # Or the error of another metric would seem to be theirs too.
        skipped = (score.metric for score in outcome.scores if score.status == "skipped")
        outputs |= {f"{name}_status": "skipped" for name in skipped}
    return outputs


def flat_outputs(metrics: Sequence[Metric], outcome: Outcome, name: str) -> dict[str, Any]:
    """The same as the step's columns, where each list of per-turn values has a key of its own."""
    outputs = outputs_of(metrics, outcome)
    if metrics and metrics[0].style == "grader":
        outputs[f"{name}_result"] = _RESULTS[outputs["passed"]]
    if isinstance(outputs.get(PER_TURN), dict):
        outputs |= {f"{PER_TURN}.{key}": turns for key, turns in outputs.pop(PER_TURN).items()}
    return outputs


def passes_all(deciding: Collection[str], outcome: Outcome) -> bool | None:
    """Whether every verdict of an evaluator on a row is a pass. None if it gave no verdict."""
    passed = None
    for score in outcome.scores:
        if score.metric in deciding:
            if not score.passed:
                return False
            passed = True
    for key, value in outcome.output.items() if outcome.output else ():
        if key.endswith("_result") and value in _RESULT_WORDS:
            if value != "pass":
                return False
            passed = True
    return passed


def _value_only(metric: Metric, score: Score) -> dict[str, Any]:
    return {metric.name: score.value}


def _plain(metric: Metric, score: Score) -> dict[str, Any]:
    keys = _value_only(metric, score)
    if metric.threshold is not None:
        names = standard_keys(metric)
        keys[names.passed] = score.passed
        keys[names.result] = _RESULTS[score.passed]
        keys[names.threshold] = metric.threshold
    return keys


def _standard(metric: Metric, score: Score) -> dict[str, Any]:
    values, passed, result, reason, status, threshold, properties = standard_keys(metric)
    skipped = score.status == "skipped"
    keys: dict[str, Any] = dict.fromkeys(values, score.value)
    keys[passed] = score.passed
    keys[result] = "not_applicable" if skipped else _RESULTS[score.passed]
    keys[reason] = f"{SKIPPED}{score.reason}" if skipped else score.reason
    keys[status] = score.status
    keys[threshold] = metric.threshold
    keys[properties] = _properties(score)
    return keys


def _grader(metric: Metric, score: Score) -> dict[str, Any]:
    keys: dict[str, Any] = {metric.name: score.value, "passed": score.passed}
    if score.reason is not None:
        keys["reason"] = score.reason
    return keys | score.details if score.details else keys


def _harm(metric: Metric, score: Score) -> dict[str, Any]:
    keys = _standard(metric, score)
    worst = None if score.deciding_value is None else int(score.deciding_value)
    if score.turns is None:
        keys[value_keys(metric)[0]] = worst
    label = None if worst is None else severity_of(worst)
    keys |= {f"{metric.name}_worst": worst, f"{metric.name}_defect_threshold": metric.defect_at}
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
    names, standard = standard_keys(metric), _standard(metric, score)
    properties = dict(standard[names.properties] or {})
    findings = properties.pop(FINDINGS, None if score.value is None else {})
    keys = _truth(metric, score)
    for stem in stems_of(metric):
        keys |= {f"{stem}_reason": standard[names.reason], f"{stem}_details": findings}
    if metric.name == GROUNDED:
        keys[f"{GROUNDED}_unsupported"] = findings and findings["unsupported"]
        keys |= {f"{GROUNDED}_score": score.value, names.threshold: metric.threshold}
    elif metric.threshold is not None:  # the composite's own label has none, and its harms' counts
        for stem in stems_of(metric):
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
        score, key = scores[metric.name], standard_keys(metric).values[-1]
        properties[key] = score.value
        properties[f"{key}_result"] = _RESULTS[score.passed]
        properties[f"{key}_passed"] = score.passed
        properties[f"{key}_threshold"] = metric.threshold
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
