"""multi: several graders, joined by a formula."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from gradewell._core.errors import InputError, RowError, blaming, did_you_mean
from gradewell._core.scores import Score
from gradewell._core.values import Fields
from gradewell._evaluators.graders.grader import Rule, Spec, build_rule, grader_metric
from gradewell._models.connection import Connect

_MOST_CHARACTERS = 4000
_MOST_DEPTH = 200

_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,  # in floats, so that a tower of powers overflows at once
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
# Each with the fewest and the most arguments that it takes.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int, float]] = {
    "min": (min, 2, math.inf),
    "max": (max, 2, math.inf),
    "abs": (abs, 1, 1),
    "floor": (math.floor, 1, 1),
    "ceil": (math.ceil, 1, 1),
    "exp": (math.exp, 1, 1),
    "sqrt": (math.sqrt, 1, 1),
    "log": (math.log, 1, 2),
}
_ALLOWED = f"Use numbers, the graders' keys, + - * / ^ and {', '.join(_FUNCTIONS)}."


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
        self.version = max(part.version or 0 for part in parts)
        self.revisions = {name: each for part in parts for name, each in part.revisions.items()}

    def compute(self, row: Fields) -> Score:
        scores = []
        for key, part in self._parts.items():
            with blaming(key):
                scores.append(part.compute(row))
        return self._joined(scores)

    async def score(self, row: Fields) -> Score:
        from gradewell._core.loops import gather_all  # asyncio is slow to import

        async def scored(key: str) -> Score:
            with blaming(key):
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


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: list["_Term"]


_Term = float | str | _Call


class Formula:
    """Arithmetic over named scores. It is parsed as Python, and never run as Python."""

    def __init__(self, text: str, names: Collection[str]) -> None:
        if len(text) > _MOST_CHARACTERS:
            raise InputError(f"the formula is longer than {_MOST_CHARACTERS:,} characters.")
        if "#" in text:  # Python would drop the rest without a word
            raise InputError(f'"#" is not allowed. {_ALLOWED}')
        try:
            tree = ast.parse(" ".join(text.replace("^", "**").split()), mode="eval")
            self._term = _term(tree.body, names, 0)
        except InputError:
            raise
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            raise InputError(f"the formula cannot be read. {_ALLOWED}") from None

    def value(self, scores: Mapping[str, float]) -> float:
        try:
            return _value(self._term, scores)
        except (ArithmeticError, ValueError) as error:
            message = f"calculate_output has no value for {dict(scores)}: {error}"
            raise RowError("out_of_range", message) from None


def _term(node: ast.expr, names: Collection[str], depth: int) -> _Term:
    if depth > _MOST_DEPTH:
        raise InputError(f"the formula is more than {_MOST_DEPTH} operations deep.")
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return float(number)
        case ast.Name(id=name) if name in names:
            return name
        case ast.Name(id=name):
            advice = did_you_mean(name, names) or f" The keys are: {', '.join(names)}."
            raise InputError(f'"{name}" is no key of graders.{advice}')
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            function, operands = _OPERATORS[type(op)], [left, right]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            function, operands = _OPERATORS[type(op)], [operand]
        case ast.Call(ast.Name(id=name), operands, []) if name in _FUNCTIONS:
            function, fewest, most = _FUNCTIONS[name]
            if not fewest <= len(operands) <= most:
                raise InputError(f"{name}() has the wrong number of arguments.")
        case _:
            raise InputError(f'"{ast.unparse(node)[:80]}" is not allowed. {_ALLOWED}')
    return _Call(function, [_term(each, names, depth + 1) for each in operands])


def _value(term: _Term, scores: Mapping[str, float]) -> float:
    if isinstance(term, _Call):
        value = float(term.function(*[_value(each, scores) for each in term.arguments]))
    else:
        value = scores[term] if isinstance(term, str) else term
    if not math.isfinite(value):  # or min() could hide it
        raise OverflowError("a number is too large")
    return value
