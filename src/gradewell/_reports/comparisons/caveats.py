"""Reasons why two runs may differ that have nothing to do with the app."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeGuard

from gradewell._core.values import Fields
from gradewell._reports.comparisons.pairing import Pairing
from gradewell._reports.scored.run import ScoredRun
from gradewell._reports.wording import counted

_ROWS_TO_SEE = 200
_CURE = (
    "Score both runs alike. On the command line, `gradewell run run:RUN -e ...` does so without "
    "calling the app."
)


def caveats(baseline: ScoredRun, candidate: ScoredRun, pairing: Pairing) -> Iterator[str]:
    if pairing.is_by_position:
        yield "The rows have no id or query in common, so they are paired by position."
    for run, other, unmatched in (
        (baseline, candidate, pairing.only_in_baseline),
        (candidate, baseline, pairing.only_in_candidate),
    ):
        if run.status != "completed":
            yield f"{run.label} is {run.status}, so only some of its rows have scores."
        if unmatched:
            numbers = ", ".join(str(position + 1) for position in unmatched[:5])
            yield (
                f"Left out, with no match in the other run: {counted(len(unmatched), 'row')} of "
                f"{run.label} ({numbers}{', ...' if len(unmatched) > 5 else ''})."
            )
        if lone := only_in(run, other):
            yield f"Only {run.label} has {', '.join(lone)}, which is not compared."
    heads = [_head(baseline), _head(candidate)]
    for step in _steps(candidate):
        if step in _steps(baseline) and (
            changes := _what_differs(step, baseline, candidate, heads)
        ):
            yield (
                f"The {' and the '.join(changes)} of {step} differs between the runs, which may "
                f"by itself change the scores. {_CURE}"
            )


def only_in(run: ScoredRun, other: ScoredRun) -> list[str]:
    """Evaluators that the other run has no scores of, and single metrics of the rest."""
    steps = _steps(other)
    keys = {key for measure in other.measures for key in measure.keys}
    lone = (
        measure.name if measure.step in steps else measure.step
        for measure in run.measures
        if measure.kind == "mean" and not measure.metric.is_part
        if keys.isdisjoint(measure.keys)
        # A file does not say which of an evaluator's other numbers are metrics.
        if measure.step not in steps or measure.higher_is_better is not None
    )
    return list(dict.fromkeys(lone))


def _head(run: ScoredRun) -> list[Fields]:
    """Of the first rows, the values that tell how they were scored."""
    rows = (row for _, repeats in run.cases_at(range(_ROWS_TO_SEE)) for row in repeats)
    return [
        {key: value for key, value in row.items() if key.endswith(("_threshold", "_properties"))}
        for row in islice(rows, _ROWS_TO_SEE)
    ]


def _steps(run: ScoredRun) -> list[str]:
    return list(dict.fromkeys(measure.step for measure in run.measures))


def _what_differs(
    step: str, baseline: ScoredRun, candidate: ScoredRun, heads: list[list[Fields]]
) -> list[str]:
    before, after = (_seen_in_rows(step, rows) for rows in heads)
    changes = [key for key in before if before[key] and after[key] and before[key] != after[key]]
    if baseline.spec and candidate.spec:
        configs = [
            next(each.config for each in spec.evaluators if each.name == step)
            for spec in (baseline.spec, candidate.spec)
        ]
        changes += config_changes(*configs)
    return list(dict.fromkeys(changes))


def config_changes(before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    """What differs between two set-ups of an evaluator, such as "judge" or "rubric"."""
    for key in {**before, **after}:
        old, new = before.get(key), after.get(key)
        if old == new:
            continue
        if key == "parts" and _are_configs(old) and _are_configs(new) and len(old) == len(new):
            for pair in zip(old, new, strict=True):
                yield from config_changes(*pair)
        elif key in ("metric", "metrics") or key.endswith("threshold"):
            yield "pass line"
        else:
            yield "code" if key in ("code", "source") else key


def _are_configs(value: object) -> TypeGuard[list[dict[str, Any]]]:
    """A pushed run's config may hold anything."""
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def _seen_in_rows(step: str, rows: list[Fields]) -> dict[str, set[Any]]:
    """All that a file can tell. The rows also show when a provider has swapped the model."""
    seen: dict[str, set[Any]] = {"judge": set(), "pass line": set()}
    for row in rows:
        for key, value in row.items():
            if not key.startswith(f"outputs.{step}."):
                continue
            if key.endswith("_threshold") and isinstance(value, int | float):
                seen["pass line"].add(value)
            elif key.endswith("_properties") and isinstance(value, dict) and value.get("model"):
                seen["judge"].add(str(value["model"]))
    return seen
