"""A grader: a rule as an evaluator."""

from collections.abc import Mapping
from typing import Any

from gradewell._core.errors import InputError
from gradewell._core.scores import Outcome, Score
from gradewell._core.values import Fields, to_json_value
from gradewell._data.namespaces import namespaces_of
from gradewell._evaluators.base import Evaluator, PureEvaluator
from gradewell._evaluators.graders.rule import Rule, blaming, build_rule
from gradewell._models.connection import Connect, Connection


def build_grader(name: str, definition: Mapping[str, Any], connect: Connect) -> Evaluator:
    """The grader that a definition describes. `name` is used if it has none of its own."""
    with blaming(f'The grader "{name}"'):
        rule = build_rule(name, definition, connect)
    return PureGrader(rule) if rule.is_pure else Grader(rule)


class Grader(Evaluator):
    """Call it with the row's values as keywords, or with item= and sample=."""

    takes_paths = True

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self.fixed_output = {"type": rule.spec.type, "name": rule.spec.name}
        self.metrics = (rule.metric,)
        self.inputs = tuple(dict.fromkeys(rule.paths))
        self.takes_other_inputs = "item" in self.inputs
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
