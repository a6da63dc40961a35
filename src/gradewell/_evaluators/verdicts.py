"""A rubric's scale, and the verdict on it that a judge is asked for and gives."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct, structs

from gradewell._core.errors import RowError
from gradewell._core.scores import Metric
from gradewell._core.settings import validated
from gradewell._core.values import as_text
from gradewell._models.replies import json_schema_format, read_json_object, read_number

SCORE = "score"

_MOST_LEVELS = 101  # that a schema lists one by one
_THINKING_END = re.compile(r"</think(?:ing)?>", re.IGNORECASE)


class Scale(Struct, frozen=True):
    """What a rubric's `metadata`, or an entry's options, may say of its metric."""

    metric: str | None = None
    range: tuple[int | float, int | float] | None = None
    threshold: int | float | None = None
    higher_is_better: bool | None = None

    @classmethod
    def of(cls, written: Mapping[str, Any], origin: str) -> "Scale":
        fields = {key: written[key] for key in cls.__struct_fields__ if key in written}
        scale: Scale = validated(fields, cls, origin)
        return scale

    def over(self, other: "Scale") -> "Scale":
        said = {key: value for key, value in structs.asdict(self).items() if value is not None}
        return structs.replace(other, **said)

    def applied_to(self, metric: Metric) -> Metric:
        """The metric on this scale. It keeps its name."""
        changes: dict[str, Any] = {}
        if self.range:
            changes["low"], changes["high"] = self.range
        if self.threshold is not None:
            changes["threshold"] = self.threshold
            changes["higher_is_better"] = metric.higher_is_better is not False
        if self.higher_is_better is not None:
            changes["higher_is_better"] = self.higher_is_better
        return Metric(**structs.asdict(metric) | changes)


def levels_of(metric: Metric) -> range | None:
    """The whole numbers on the scale, if it has two ends and they are written as such."""
    ends: list[Any] = [metric.low, metric.high]
    return range(ends[0], ends[1] + 1) if all(isinstance(end, int) for end in ends) else None


def verdict_format(metric: Metric, *, whole: bool = True) -> dict[str, Any]:
    """The reason comes first, so that the score is written in the light of it."""
    score: dict[str, Any] = {"type": "number"}
    if whole and (levels := levels_of(metric)):
        score = {"type": "integer"}
        if levels.stop - levels.start <= _MOST_LEVELS:
            score["enum"] = list(levels)
    return json_schema_format("verdict", {"reason": {"type": "string"}, SCORE: score})


def read_verdict(text: str, key: str, *, required: Sequence[str]) -> dict[str, Any]:
    """The reply's JSON object. A reply that is only a number gives the value of `key`."""
    with suppress(RowError):
        return {key: read_number(_THINKING_END.split(text)[-1])}
    return read_json_object(text, required=required)


def value_on(metric: Metric, written: Any) -> float:
    value = read_number(written)
    if not metric.holds(value):
        raise RowError("out_of_range", f"The score runs {metric.scale}, not to {value:g}.")
    return value


def reason_for(key: str, verdict: Mapping[str, Any]) -> str | None:
    stem = key.removesuffix("_score").removesuffix("_label")
    for name in (f"{key}_reason", f"{stem}_reason", "reason", "explanation", "reasoning"):
        if verdict.get(name) is not None:
            return as_text(verdict[name])
    return None
