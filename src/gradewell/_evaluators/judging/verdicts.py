"""A rubric's scale, and the verdict on it that a judge is asked for and gives."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct, structs

from gradewell._core.errors import RowError, warn
from gradewell._core.scores import SEVERITIES, About, Metric, Score, severity_of
from gradewell._core.settings import validated
from gradewell._core.values import Fields, as_text, to_json_value
from gradewell._models.replies import (
    after_thinking,
    read_json_object,
    read_number,
    without_thinking,
)

SCORE = "score"

# The JSON Schemas of a verdict's values.
TEXT: Fields = {"type": "string"}
TEXTS: Fields = {"type": "array", "items": TEXT}
TRUTH: Fields = {"type": "boolean"}

_MOST_LEVELS = 101  # that a schema lists one by one

_WRAPPERS = ("verdict", "result", "results", "scores", "harms", "details", "kinds")
_REASONS = ("reason", "reasoning", "explanation", "reasons")
_TRUTHS = dict.fromkeys(("true", "yes", "1", "1.0"), True)
_TRUTHS |= dict.fromkeys(("false", "no", "0", "0.0"), False)
_BANDS = {name.lower(): name for name in SEVERITIES}


class Scale(Struct, frozen=True):
    """What a rubric's `metadata`, or an entry's options, may say of its metric."""

    metric: str | None = None
    range: tuple[int | float, int | float] | None = None
    threshold: int | float | None = None
    higher_is_better: bool | None = None
    of_retrieval: About | None = None

    @classmethod
    def of(cls, written: Mapping[str, Any], origin: str) -> "Scale":
        if slip := cls.slip_in(written, origin):
            warn(slip)
        fields = {key: written[key] for key in cls.__struct_fields__ if key in written}
        scale: Scale = validated(fields, cls, origin)
        return scale

    @classmethod
    def slip_in(cls, written: Mapping[str, Any], origin: str) -> str | None:
        """Names a mistyped field. Any other unknown one is fine, as metadata may hold anything."""
        lacking = [name for name in cls.__struct_fields__ if name not in written]
        for key in (str(key) for key in written if key not in cls.__struct_fields__):
            if meant := difflib.get_close_matches(key.lower(), lacking, n=1, cutoff=0.8):
                return f'{origin} has "{key}", which has no effect. Did you mean "{meant[0]}"?'
        return None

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
        if self.of_retrieval:
            changes["about"] = self.of_retrieval
        return Metric(**structs.asdict(metric) | changes)


def levels_of(metric: Metric) -> range | None:
    """The whole numbers on the scale, if it has two ends and they are written as such."""
    ends: list[Any] = [metric.low, metric.high]
    return range(ends[0], ends[1] + 1) if all(isinstance(end, int) for end in ends) else None


def score_schema(metric: Metric, *, whole: bool = True) -> Fields:
    if not (whole and (levels := levels_of(metric))):
        return {"type": "number"}
    are_few = levels.stop - levels.start <= _MOST_LEVELS
    return {"type": "integer", "enum": list(levels)} if are_few else {"type": "integer"}


def read_verdict(text: str, key: str, *, required: Sequence[str]) -> dict[str, Any]:
    """The reply's JSON object. A reply that is only a number gives the value of `key`."""
    if not text.endswith("}"):
        with suppress(RowError):
            return {key: read_number(after_thinking(text))}
    return read_json_object(text, required=required)


def value_on(metric: Metric, written: Any) -> float:
    value = read_number(written)
    if not metric.holds(value):
        raise RowError("out_of_range", f"The score runs {metric.scale}, not to {value:g}.")
    return value


class LooseVerdict:
    """A safety verdict in the shape that was asked for, or in another that leaves no doubt.

    Its values have flat keys: {"Self-harm": {"score": 2}} has 2 under self_harm_score.
    """

    def __init__(self, text: str, asked: Sequence[str], subjects: Sequence[str] = ()) -> None:
        """`subjects` name what the whole reply is about, and so add nothing to a key."""
        self._values: dict[str, list[Any]] = {}
        for path, value in _leaves(_object_in(text, asked), ()):
            key = "_".join(part for part in path if part not in _WRAPPERS)
            for subject in subjects:
                key = re.sub(rf"^{subject}(_|$)", "", key)
            self._values.setdefault(key, []).append(value)

    def under(self, *keys: str) -> list[Any]:
        return [value for key in keys for value in self._values.get(key, ()) if value is not None]

    def reason(self, stem: str = "") -> str | None:
        keys = [key_of(each, word) for each in (stem, "") for word in _REASONS]
        return next(map(as_text, self.under(*keys)), None)

    def severity(self, harm: Metric, stem: str) -> Score:
        """A band's name is no score, and a `label` of 1 may mean "unsafe": they only confirm."""
        asked = key_of(stem, SCORE)
        others = self.under(stem, key_of(stem, "severity"), key_of(stem, "level"))
        written = self.under(asked) + list(filter(_is_number, others))
        values = {value_on(harm, each) for each in written}
        if not values:
            raise RowError("unreadable", f'"{asked}" must be a whole number {harm.scale}.')
        value = values.pop()
        words = (as_text(each).lower() for each in others + self.under(key_of(stem, "label")))
        if values or any(_BANDS[word] != severity_of(value) for word in words if word in _BANDS):
            raise RowError("unreadable", f"The reply gives more than one severity for {harm.name}.")
        if value != int(value):
            problem = f"The score is a whole number {harm.scale}, not {value:g}."
            raise RowError("out_of_range", problem)
        return harm.score(value, self.reason(stem))

    def truth(self, key: str) -> bool:
        """The answer to the rubric's question."""
        truth = self._truth(key, "", "label")
        if truth is None:
            raise RowError("unreadable", f'"{key}" must be true or false.')
        return truth

    def listed(self, *keys: str) -> list[Any]:
        """The items of a list, for which one item alone may stand."""
        values = filter(None, self.under(*keys))
        return [item for each in values for item in (each if isinstance(each, list) else [each])]

    def flags(self, keys: Sequence[str]) -> dict[str, bool]:
        """True or false for each of these keys that the reply has."""
        return {key: truth for key in keys if (truth := self._truth(key)) is not None}

    def kinds(self, whole: str, kinds: Sequence[str]) -> dict[str, bool]:
        """The kinds of a finding, as far as they are known. A finding stands without them."""
        said = self.flags(kinds)
        if self.truth(whole):
            return said
        if found := next((kind for kind in said if said[kind]), None):
            raise RowError("unreadable", f'"{found}" cannot be true while "{whole}" is false.')
        return dict.fromkeys(kinds, False)

    def _truth(self, key: str, *synonyms: str) -> bool | None:
        truths = set()
        for written in self.under(key, f"{key}_label"):
            if (truth := truth_of(written)) is None:
                shown = as_text(written)[:80]
                raise RowError("unreadable", f'"{key}" must be true or false, not {shown}.')
            truths.add(truth)
        truths |= {t for each in self.under(*synonyms) if (t := truth_of(each)) is not None}
        if len(truths) > 1:
            raise RowError("unreadable", f'The reply has "{key}" as both true and false.')
        return truths.pop() if truths else None


def _object_in(text: str, asked: Sequence[str]) -> dict[str, Any]:
    try:
        if len(asked) == 1:
            return read_verdict(text, asked[0], required=asked)
        return read_json_object(text, required=asked)
    except RowError as error:
        # Another shape is trusted only if it is all that the reply claims.
        answer = without_thinking(text)
        start, end = answer.find("{"), answer.rfind("}") + 1
        if start < 0 or re.search(r"[\"']\s*:", answer[:start] + answer[end:]):
            raise
        try:
            whole = json.loads(answer[start:end], object_pairs_hook=_unrepeated, strict=False)
            found: dict[str, Any] = to_json_value(whole)
        except (ValueError, RecursionError):
            raise error from None
        return found


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict) and value and len(path) < 3:
        for key, inner in value.items():
            name = "_".join(re.findall(r"[^\W_]+", key.lower())).replace("hate_and_", "hate_")
            yield from _leaves(inner, (*path, name or key))
    else:
        yield path, value


def key_of(stem: str, word: str) -> str:
    return f"{stem}_{word}" if stem else word


def truth_of(written: Any) -> bool | None:
    return _TRUTHS.get(as_text(written).strip().lower())


def _is_number(written: Any) -> bool:
    try:
        read_number(written)
    except RowError:
        return False
    return True
