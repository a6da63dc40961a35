"""Graders: a rule for each type of definition, and the evaluator that applies one."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from msgspec import Struct, structs

from gradewell._core.errors import InputError, blaming
from gradewell._core.scores import Metric, Outcome, Score
from gradewell._core.settings import read_fields
from gradewell._core.step import Takes
from gradewell._core.values import Fields, map_leaves, to_json_value
from gradewell._data.namespaces import namespaces_of
from gradewell._evaluators.base import Evaluator, PureEvaluator, one_of
from gradewell._models.connection import Connect, Connection

_RULES = {
    "string_check": "text_rules:StringCheck",
    "text_similarity": "text_rules:TextSimilarity",
    "label_model": "model_rules:LabelModel",
    "score_model": "model_rules:ScoreModel",
    "python": "python:Python",
    "multi": "multi:Multi",
}


class Spec(Struct, kw_only=True):
    """The fields of a definition. A rule replaces a model's name with its Connection."""

    type: str
    name: str


class Rule:
    """One type of grader's way from a row, given as {"item": ..., "sample": ...}, to a score."""

    spec_type: ClassVar[type[Spec]]

    spec: Spec
    metric: Metric
    paths: tuple[str, ...]  # all that it reads, such as "item.query"
    connections: tuple[Connection, ...] = ()
    is_pure = False  # whether `compute` can do the work

    def compute(self, row: Fields) -> Score:
        raise NotImplementedError

    async def score(self, row: Fields) -> Score:
        import asyncio  # slow to import, and a direct call of a pure rule does without

        return await asyncio.to_thread(self.compute, row)

    def described(self, describe: Callable[[Connection], Any]) -> dict[str, Any]:
        """The definition as JSON, with each model in the form that `describe` gives it."""

        def plain(value: Any) -> Any:
            if isinstance(value, Rule):
                return value.described(describe)
            return describe(value) if isinstance(value, Connection) else to_json_value(value)

        fields = structs.asdict(self.spec).items()
        return {name: map_leaves(value, plain) for name, value in fields if value is not None}


def build_rule(name: str, definition: object, connect: Connect) -> Rule:
    if not isinstance(definition, Mapping):
        raise InputError(f'A grader is a dict with a "type", not a {type(definition).__name__}.')
    kind = one_of("type", definition.get("type"), _RULES)
    module, class_name = _RULES[kind].split(":")
    cls = getattr(importlib.import_module(f"{__package__}.{module}"), class_name)
    given = {key: value for key, value in definition.items() if value is not None}
    rule: Rule = cls(read_fields({"name": name, **given}, cls.spec_type, kind), connect)
    return rule


def grader_metric(low: float | None, high: float | None, threshold: float | None) -> Metric:
    with blaming("range"):
        metric = Metric("score", low, high, style="grader")
    with blaming("pass_threshold"):
        return metric.with_threshold(threshold)


def build_grader(name: str, definition: Mapping[str, Any], connect: Connect) -> Evaluator:
    """The grader that a definition describes. `name` is used if it has none of its own."""
    with blaming(f'The grader "{name}"'):
        rule = build_rule(name, definition, connect)
    return PureGrader(rule) if rule.is_pure else Grader(rule)


class Grader(Evaluator):
    """A rule as an evaluator. Call it with the row's values, or with item= and sample=."""

    takes = Takes("paths")

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self.fixed_output = {"type": rule.spec.type, "name": rule.spec.name}
        self.metrics = (rule.metric,)
        self.inputs = tuple(dict.fromkeys(rule.paths))
        self.connections = rule.connections
        self.runs_user_code = rule.spec.type == "python"
        if self.is_built_in and all(each.definition() is not None for each in rule.connections):
            self.definition = rule.described(Connection.definition)

    @property
    def config(self) -> dict[str, Any]:
        return self._rule.described(lambda connection: connection.identity)

    async def score(self, inputs: Fields) -> Outcome:
        return self._outcome(await self._rule.score(inputs))

    def _outcome(self, score: Score) -> Outcome:
        return Outcome([score], self.fixed_output)

    @property
    def _usage(self) -> str:
        return "Call it with the row's values, or with item= and sample="

    def _inputs_of_call(self, given: Mapping[str, Any]) -> Fields:
        if self.inputs and not given:
            raise InputError(f"The grader needs {', '.join(self.inputs)}. {self._usage}")
        return namespaces_of(to_json_value(given), self.inputs)


class PureGrader(Grader, PureEvaluator):
    def compute(self, inputs: Fields) -> Outcome:
        return self._outcome(self._rule.compute(inputs))
