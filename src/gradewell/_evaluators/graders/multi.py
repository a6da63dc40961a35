"""multi: several graders, joined by a formula."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gradewell._core.errors import InputError, RowError
from gradewell._core.scores import Score
from gradewell._core.values import Fields
from gradewell._evaluators.graders.formula import Formula
from gradewell._evaluators.graders.rule import (
    Rule,
    Spec,
    blaming,
    build_rule,
    grader_metric,
)
from gradewell._models.connection import Connect


class MultiSpec(Spec, kw_only=True):
    graders: dict[str, Any]
    calculate_output: str
    pass_threshold: float | None = None


class Multi(Rule):
    spec_type = MultiSpec

    def __init__(self, spec: MultiSpec, connect: Connect) -> None:
        if not spec.graders:
            raise InputError("graders is empty. Give each grader under a key.")
        self._parts = {key: _part(key, each, connect) for key, each in spec.graders.items()}
        spec.graders = self._parts
        self.spec = spec
        with blaming("calculate_output"):
            self._formula = Formula(spec.calculate_output, self._parts)
        self.metric = grader_metric(None, None, spec.pass_threshold)
        parts = self._parts.values()
        self.paths = tuple(path for part in parts for path in part.paths)
        self.connections = tuple(each for part in parts for each in part.connections)
        self.is_pure = all(part.is_pure for part in parts)

    def compute(self, row: Fields) -> Score:
        scores = []
        for key, part in self._parts.items():
            with _naming(key):
                scores.append(part.compute(row))
        return self._joined(scores)

    async def score(self, row: Fields) -> Score:
        from gradewell._core.loops import gather_all  # asyncio is slow to import

        async def scored(key: str) -> Score:
            with _naming(key):
                return await self._parts[key].score(row)

        return self._joined(await gather_all([scored(key) for key in self._parts]))

    def _joined(self, scores: list[Score]) -> Score:
        by_key = dict(zip(self._parts, scores, strict=True))
        values = {key: each.value for key, each in by_key.items() if each.value is not None}
        reason = "\n".join(f"{key}: {each.reason}" for key, each in by_key.items() if each.reason)
        asked = {key: (each.details or {}).get("sample") for key, each in by_key.items()}
        details: Fields = {"scores": values}
        if samples := {key: sample for key, sample in asked.items() if sample}:
            details["samples"] = samples
        return self.metric.score(self._formula.value(values), reason or None, details)


def _part(key: str, definition: object, connect: Connect) -> Rule:
    with blaming(f"graders.{key}"):
        if isinstance(definition, dict) and definition.get("type") == "multi":
            raise InputError("a multi grader cannot hold another. Join their formulas.")
        return build_rule(key, definition, connect)


@contextmanager
def _naming(key: str) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        raise RowError(error.kind, f"{key}: {error.message}", error.raw) from None
