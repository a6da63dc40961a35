"""Gates: conditions on a run's numbers as people write them, and how a run fared at them."""

import math
import re
import textwrap
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from gradewell._core.errors import InputError, did_you_mean, nearest
from gradewell._core.scores import Metric, meets
from gradewell._core.spec import RunSpec
from gradewell._core.values import one_line
from gradewell._data.where import Rows, Where
from gradewell._reports.comparisons.comparison import Comparison
from gradewell._reports.measures import (
    REPEAT_KINDS,
    Kind,
    Measure,
    UnknownMeasureError,
    find_measure,
    planned_measures,
)

NO_REGRESSION = "no-regression"
COUNTS = ("binary_aggregate", "_blocked_rows")  # how the other keys of a result's metrics end

_NUMBER = r"(?P<number>[+-]?(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d+)?)\s*(?P<percent>%?)"
_LIMIT = re.compile(rf"(?P<name>[^<>=]+?)\s*(?P<sign>[<>]=?)\s*{_NUMBER}")
_REGRESSION = re.compile(rf"no[-_ ]regression(?:\s+(?P<name>.+?)(?:\s+within\s+{_NUMBER})?)?")
_WHERE = re.compile(r"\swhere(?:\s|\Z)", re.IGNORECASE)
_KINDS: dict[str, Kind] = {kind: kind for kind in ("pass_rate", "defect_rate", *REPEAT_KINDS)}
_FORMS = (
    "groundedness>=4, groundedness.pass_rate>=90%, violence.defect_rate<=1%, errors<=2% "
    f"or {NO_REGRESSION}"
)


class Gate(NamedTuple):
    text: str
    subject: Literal["measure", "errors", "regression"]
    name: str | None  # None: every evaluator, or every metric
    sign: str = ""
    limit: float | None = None  # for a regression, the fall that is tolerated
    where: Where = Where()  # the slice that it is about; empty for the whole run

    @property
    def rule(self) -> str:
        """Its text, less the slice."""
        return _WHERE.split(self.text, maxsplit=1)[0]

    def admits(self, value: float) -> bool:
        limit = self.limit or 0.0
        if "=" in self.sign:
            return bool(meets(value, limit, at_most=not self.wants_more))
        return not meets(value, limit, at_most=self.wants_more)

    @property
    def wants_more(self) -> bool:
        return self.sign.startswith(">")

    @property
    def names_pass_rate(self) -> bool:
        return (self.name or "").endswith(".pass_rate")

    def resolved(self, measures: Sequence[Measure]) -> "Gate":
        """`grammar.errors` is the evaluator's own number, if it has one of that name."""
        name = re.split("[<≤]", self.text)[0].strip()
        if self.subject == "errors" and any(name in measure.keys for measure in measures):
            return self._replace(subject="measure", name=name)
        return self

    def measure_among(self, measures: Sequence[Measure]) -> Measure:
        name = self.name or ""
        stem, _, ending = name.rpartition(".")
        is_key = any(name in measure.keys for measure in measures)
        if ending in _KINDS and stem and not is_key:
            return find_measure(stem, measures, _KINDS[ending])
        return find_measure(name, measures)


class Culprit(Struct, frozen=True):
    """A row that counted against a gate."""

    position: int
    query: str
    response: str
    score: str
    reason: str
    query_label: str = "query"  # a column's name, if the row has no query

    def __str__(self) -> str:
        texts = {self.query_label: self.query, "response": self.response, "reason": self.reason}
        lines = [f"  {one_line(label)}: {one_line(text)}" for label, text in texts.items() if text]
        return "\n".join([f"Row {self.position + 1}: {self.score}", *lines])


class GateResult(Struct, frozen=True):
    gate: str
    passed: bool
    detail: str
    worst_rows: list[Culprit] = []

    @classmethod
    def unchecked(cls, gate: str, cause: Exception) -> "GateResult":
        return cls(gate, False, f"It cannot be checked. {cause}")

    def __str__(self) -> str:
        rows = [textwrap.indent(str(row), "  ") for row in self.worst_rows]
        outcome = "passed" if self.passed else "failed"
        return "\n".join([f"{self.gate} {outcome}. {self.detail}", *rows])


class Gating(NamedTuple):
    results: list[GateResult]
    comparison: Comparison | None = None  # with the baseline, if there is one

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)


def parse_gates(texts: Sequence[str], *, has_baseline: bool) -> list[Gate]:
    """A baseline with no gate that uses it implies no-regression."""
    gates = [_parse(text.strip()) for text in texts]
    compares = any(gate.subject == "regression" for gate in gates)
    if compares and not has_baseline:
        raise InputError(f"The gate {NO_REGRESSION} needs a baseline: a run or an exported result.")
    return gates if compares or not has_baseline else [*gates, _parse(NO_REGRESSION)]


def _parse(text: str) -> Gate:
    rule, *conditions = _WHERE.split(text, maxsplit=1)
    return _parse_rule(rule.strip())._replace(text=text, where=Where.parse(conditions))


def _parse_rule(text: str) -> Gate:
    if match := _REGRESSION.fullmatch(text):
        if (match["name"] or "").startswith("within "):
            raise InputError(
                f'The gate "{text}" must name the metric that the margin is for, as '
                f"{NO_REGRESSION} groundedness within 0.2 does."
            )
        margin = abs(_number(match)) if match["number"] else None
        return Gate(text, "regression", match["name"], limit=margin)
    match = _LIMIT.fullmatch(text.replace("≥", ">=").replace("≤", "<="))
    if match is None:
        quoting = "" if re.search("[<>=]", text) else " In a shell, put the gate in quotes."
        raise InputError(f'"{text}" is not a gate. Write one like {_FORMS}.{quoting}')
    name, sign, limit = match["name"], match["sign"], _number(match)
    stem, _, ending = name.rpartition(".")
    if ending not in ("errors", "error_rate"):
        return Gate(text, "measure", name, sign, limit)
    if sign.startswith(">") or not 0 <= limit < 1 or (sign, limit) == ("<", 0):
        raise InputError(f'The gate "{text}" must cap a share of the rows, as errors<=2% does.')
    return Gate(text, "errors", stem or None, sign, limit)


def _number(match: re.Match[str]) -> float:
    if not math.isfinite(number := float(match["number"])):
        raise InputError(f'The gate "{match.string}" has no real limit. Write a smaller number.')
    return number / (100 if match["percent"] else 1)


def check_gates(gates: Sequence[Gate], spec: RunSpec, data: Rows) -> None:
    """Refuse, before the run, a gate that names nothing, or that could not both pass and fail."""
    measures = planned_measures(spec)
    steps = [step.name or "target" for step in spec.steps]
    is_open = any(
        not step.metrics or "code" in step.config or step.config.get("field_scores")
        for step in spec.evaluators
    )
    for gate in gates:
        gate.where.require_columns(data, spec.data.label)
        if gate.name is None:
            continue
        if gate.subject == "errors":
            require_step(gate.name, steps)
            continue
        stem, _, ending = gate.name.rpartition(".")
        if stem in steps and ending.endswith(COUNTS):
            continue
        try:
            check_limit(gate, gate.measure_among(measures))
        except UnknownMeasureError as error:
            # The user's own metrics, and a true answer's fields, are known only after the run.
            first = gate.name.partition(".")[0]
            if not is_open or (first not in steps and nearest(first, [m.name for m in measures])):
                raise InputError(f'The gate "{gate.text}" cannot be checked. {error}') from None
            if ending in _KINDS:
                check_limit(gate, Measure((), stem, stem, Metric(stem), _KINDS[ending], True))


def unknown_spending(measure: Measure) -> str:
    """Why a gate on the target's latency, tokens or cost cannot pass, and the cure."""
    cures = {
        "latency": "Run it again, to have it timed.",
        "tokens": 'Have it return them under "usage".',
        "cost": 'Give its model an input_price and an output_price, or have it return a "usage" '
        'with a "cost".',
    }
    name = measure.metric.name
    return f"Nothing tells the target's {name}. {cures[name]}"


def require_step(name: str, steps: Sequence[str]) -> None:
    if name not in steps:
        raise InputError(f'There is no evaluator named "{name}".{did_you_mean(name, steps)}')


def check_limit(gate: Gate, measure: Measure) -> None:
    """Refuse a limit or a margin that every result would meet, or that none could."""
    low, high = measure.scale
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if (limit := gate.limit) is None:
        return
    if gate.subject == "regression":
        fault = "cannot fail" if limit >= high - low else None
    elif not low <= limit <= high:
        fault = "is off the scale"
    elif gate.admits(low) == gate.admits(high):
        fault = "cannot fail" if gate.admits(low) else "cannot pass"
    else:
        fault = None
    if not fault:
        return
    if measure.is_rate and 1 <= limit <= 100 and "%" not in gate.rule:
        cure = f'Did you mean "{gate.rule.strip()}%"?'
    elif not measure.is_rate and "%" in gate.rule:
        cure = f"For a share of the rows, write {measure.name}.pass_rate."
    else:
        cure = "Choose a limit inside that range."
    scale = "from 0% to 100%" if measure.is_rate else f"from {low:g} to {high:g}"
    raise InputError(f'The gate "{gate.text}" {fault}: {measure.label} runs {scale}. {cure}')
