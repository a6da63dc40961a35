"""Graders: a rule for each type of definition, and the evaluator that applies one."""

import importlib
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar

from msgspec import Struct, structs

from gradewell._core.errors import InputError, RowError, blaming
from gradewell._core.scores import Metric, Outcome, Score
from gradewell._core.settings import read_fields
from gradewell._core.spec import VERSION
from gradewell._core.step import Takes
from gradewell._core.values import Fields, is_blank, map_leaves, to_json_value
from gradewell._data.namespaces import JSON, TEXT, TOOLS, names_read, namespaces_of
from gradewell._data.paths import look_up
from gradewell._evaluators.base import EMPTY, Evaluator, PureEvaluator, one_of
from gradewell._models.connection import Connect, Connection
from gradewell._models.local.revisions import REVISION

_RULES = {
    "string_check": "text_rules:StringCheck",
    "text_similarity": "text_rules:TextSimilarity",
    "label_model": "model_rules:LabelModel",
    "score_model": "model_rules:ScoreModel",
    "python": "python:Python",
    "multi": "multi:Multi",
}
# Where a grader reads the application's answer: at the first of these that it reads at all.
_ANSWERS = (
    f"sample.{TEXT}",
    "sample.response",
    "sample.choices[0].message.content",
    "item.response",
)
_ALIASES = ("sample.answer", "sample.output", "item.answer", "item.output")  # unless a reference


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
    version: int | None = None  # of its metric, once a release has corrected its scores
    revisions: Mapping[str, str | None] = {}  # of its local models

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


class Answer:
    """The application's answer among the paths that a grader reads, if it is among them."""

    def __init__(self, paths: Collection[str], graded: Collection[str]) -> None:
        """`graded` are those of the paths that are in no reference."""
        names = names_read(paths, "sample")
        self._needs_json, self._may_be_calls = JSON in names, TOOLS in names
        found = [path for path in _ANSWERS if path in paths]
        found += [path for path in _ALIASES if path in graded]
        self.path = _ANSWERS[0] if self._needs_json else next(iter(found), None)

    def fault(self, row: Fields) -> str | None:
        """Why it leaves nothing to grade, and so gets the lowest score."""
        sample = row["sample"]
        if not self.path or (self._needs_json and JSON in sample):
            return None
        if (answer := look_up(row, self.path)) is None:
            raise RowError("input", f"{self.path} is null")
        if is_blank(answer) and not (self._may_be_calls and sample.get(TOOLS)):
            return EMPTY
        return "The response is not JSON." if self._needs_json and TEXT in sample else None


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
    return Grader(rule)


class Grader(PureEvaluator):
    """A rule as an evaluator. Call it with the row's values, or with item= and sample=."""

    takes = Takes("paths")

    def __init__(self, rule: Rule) -> None:
        self._rule, self.is_pure = rule, rule.is_pure
        self.fixed_output = {"type": rule.spec.type, "name": rule.spec.name}
        self.metrics = (rule.metric,)
        self.inputs = tuple(dict.fromkeys(rule.paths))
        self.connections = rule.connections
        self.runs_user_code = rule.spec.type == "python"
        if self.is_built_in and all(each.definition() is not None for each in rule.connections):
            self.definition = rule.described(Connection.definition)

    @property
    def config(self) -> dict[str, Any]:
        described = self._rule.described(lambda connection: connection.identity)
        facts = {VERSION: self._rule.version, REVISION: self._rule.revisions}
        return described | {name: value for name, value in facts.items() if value}

    def compute(self, inputs: Fields) -> Outcome:
        return self._outcome(self._rule.compute(inputs))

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
