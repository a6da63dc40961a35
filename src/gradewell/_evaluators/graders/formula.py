"""Arithmetic over named scores. It is parsed as Python, and never run as Python."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from gradewell._core.errors import InputError, RowError, did_you_mean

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


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: list["_Term"]


_Term = float | str | _Call


class Formula:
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
