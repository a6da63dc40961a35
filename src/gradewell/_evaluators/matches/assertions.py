"""A row's own checks, written and understood as promptfoo's assertions are."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from gradewell._core.chat import Instructions
from gradewell._core.errors import InputError, RowError, blaming
from gradewell._core.scores import Outcome
from gradewell._core.values import Fields, as_text, is_blank
from gradewell._evaluators.answers import said
from gradewell._evaluators.base import one_of
from gradewell._evaluators.criterion import CriterionEvaluator
from gradewell._evaluators.matches.base import MatchEvaluator, check_each, shown
from gradewell._evaluators.matches.structured import misfit, schemas_in
from gradewell._models.connection import ModelConfig, NoJudgeError
from gradewell._text.equality import NO_JSON, is_same_json, json_of
from gradewell._text.patterns import compiled, is_found

_COLUMN = "assert"
_JUDGED = "llm-rubric"
_KEYS = ("type", "value", "metric", "weight")  # the last two have no say in whether all hold
_NOT_LITERAL = re.compile(r"\Afile://|\{\{\s*[A-Za-z_][^{}]*\}\}")


def _equals(response: str, value: Any) -> bool:
    return response == value if isinstance(value, str) else is_same_json(json_of(response), value)


def _is_json(response: str, schema: Any) -> bool:
    value, schemas = json_of(response), schemas_in(schema)
    return value is not NO_JSON and not (schemas and misfit(value, schemas))


_RULES: dict[str, Callable[[str, Any], bool]] = {
    "equals": _equals,
    "contains": lambda response, value: value in response,
    "icontains": lambda response, value: value.casefold() in response.casefold(),
    "regex": lambda response, value: is_found(value, response),
    "is-json": _is_json,
}
_TYPES = [prefix + kind for prefix in ("", "not-") for kind in (*_RULES, _JUDGED)]


class _Assertion(NamedTuple):
    kind: str
    is_negated: bool
    value: Any

    def __str__(self) -> str:
        name = f"not-{self.kind}" if self.is_negated else self.kind
        return name if self.value is None else f"{name} {shown(self.value)}"


class AssertionsEvaluator(MatchEvaluator):
    """Whether every check in the row's own assert column holds: 1 or 0.

    Called alone, it takes them as `assertions`. Only an `llm-rubric` check needs the judge.
    """

    keyword = "assertions"
    inputs = ("response", _COLUMN)
    optional_inputs = ("query", "context", "ground_truth", "tool_calls")  # which a judge is shown
    may_lack_judge = True

    def __init__(
        self, model_config: ModelConfig = None, *, credential: Any = None, **unknown: object
    ) -> None:
        super().__init__(**unknown)
        self._criterion: CriterionEvaluator | None = None
        try:
            self._criterion = judged = CriterionEvaluator(model_config, credential=credential)
        except NoJudgeError:
            return
        self.is_pure, self.connections = False, judged.connections
        self._options = self._options | {_JUDGED: judged.config}
        entry = self.definition and judged.definition
        self.definition = {"use": self.keyword, "judge": entry["judge"]} if entry else None

    def judge_instructions(self) -> Instructions:
        return self._criterion.judge_instructions() if self._criterion else {}

    def _inputs_of_call(self, given: Mapping[str, Any]) -> Fields:
        """Python keeps the word `assert` to itself, so a call may say `assertions`."""
        renamed = {_COLUMN if key == "assertions" else key: value for key, value in given.items()}
        return super()._inputs_of_call(renamed)

    @property
    def _usage(self) -> str:
        return "Call it with response=..., assertions=[...]"

    def check_rows(self, rows: Iterable[Fields]) -> None:
        check_each(rows, self._assertions_in)

    def _assertions_in(self, inputs: Fields) -> list[_Assertion]:
        assertions = _parsed(inputs.get(_COLUMN))
        if not self._criterion and any(each.kind == _JUDGED for each in assertions):
            raise NoJudgeError(
                f"{_JUDGED} needs a judge. Name one with --judge, GRADEWELL_JUDGE or model_config."
            )
        return assertions

    def compute(self, inputs: Fields) -> Outcome:
        assertions, faults = self._unjudged(inputs)
        return self._outcome(assertions, faults)

    def _unjudged(self, inputs: Fields) -> tuple[list[_Assertion], list[str]]:
        """The row's assertions, and those that fail of the ones that need no judge."""
        assertions = self._assertions_in(inputs)
        response = as_text(said(inputs)) if assertions else ""
        plain = (each for each in assertions if each.kind != _JUDGED)
        return assertions, [
            str(each)
            for each in plain
            if _RULES[each.kind](response, each.value) == each.is_negated
        ]

    async def score(self, inputs: Fields) -> Outcome:
        assertions, faults = await asyncio.to_thread(self._unjudged, inputs)
        for each in (each for each in assertions if each.kind == _JUDGED):
            assert self._criterion
            [score] = (await self._criterion.score_against(each.value, inputs)).scores
            if score.value is None:  # which must not pass for "not"
                raise RowError("input", f"{each} could not be judged: {score.reason}")
            if score.passed == each.is_negated:
                faults.append(f"{each} ({score.reason})" if score.reason else str(each))
        return self._outcome(assertions, faults)

    def _outcome(self, assertions: list[_Assertion], faults: list[str]) -> Outcome:
        if not assertions:
            return self._skip(_COLUMN)
        count = f"{len(faults)} of {len(assertions)}"
        return self._verdict(f"{count} failed: {'; '.join(faults)}." if faults else None)


def _parsed(written: Any) -> list[_Assertion]:
    if is_blank(written):
        return []
    value = json_of(written) if isinstance(written, str) else written
    entries = [value] if isinstance(value, dict) else value
    if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
        example = '[{"type": "contains", "value": "Paris"}]'
        raise InputError(f"{_COLUMN} must be a JSON list such as {example}, not {shown(written)}.")
    assertions = []
    for number, entry in enumerate(entries, 1):
        with blaming(f"assertion {number}"):
            assertions.append(_assertion(entry))
    return assertions


def _assertion(entry: Fields) -> _Assertion:
    name = one_of("type", entry.get("type"), _TYPES)
    for key, given in entry.items():
        if given is not None and (key not in _KEYS or (key == "weight" and not given)):
            raise InputError(f'"{key}: {as_text(given)[:80]}" is not supported. Remove it.')
    kind, value = name.removeprefix("not-"), entry.get("value")
    if kind == "is-json":
        schemas_in(value)
    elif value is None or (value == "" and kind != "equals"):
        raise InputError(f"{name} needs a value.")
    elif isinstance(value, dict | list):
        if kind != "equals":
            raise InputError(f"{name} takes one text, not {shown(value)}. Write one for each.")
    else:  # as JavaScript writes it, in which 5.0 is 5
        value = as_text(int(value) if isinstance(value, float) and value.is_integer() else value)
        if _NOT_LITERAL.search(value):
            raise InputError(f"{shown(value)} is a template or a file. Write out the value itself.")
        if kind == "regex":
            compiled(value)
    return _Assertion(kind, kind != name, value)
