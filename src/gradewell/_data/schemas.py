"""Holding values to a caller's JSON Schema, which must reach no address and cannot hang us."""

import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Literal

import msgspec
from jsonschema import Draft202012Validator, exceptions, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from gradewell._core.errors import InputError
from gradewell._core.values import Fields, as_text
from gradewell._text.patterns import compiled, is_found

Patterns = Literal["refuse", "skip", "run"]

_MOST_CHARACTERS = 100_000
_SECONDS_PER_VALUE = 0.005
_STEPS_BETWEEN_LOOKS = 1000
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


class SafeSchema:
    """For one thread, and one pass over some values. A fault of the schema is an InputError.

    `seconds` is processor time for the pass: references can make a small schema take for ever.
    `patterns` says what becomes of a `pattern`. One that is run has a time limit of its own.
    """

    def __init__(
        self, schema: Fields, name: str, *, seconds: float, patterns: Patterns = "refuse"
    ) -> None:
        text = as_text(schema)
        if len(text) > _MOST_CHARACTERS:
            raise InputError(f"{name} is over the limit of {_MOST_CHARACTERS:,} characters.")
        cls, schema = _checked(text, name, patterns)
        checks = cls.VALIDATORS | {"pattern": _pattern if patterns == "run" else lambda *_: None}
        timed = {keyword: self._timed(check) for keyword, check in checks.items()}
        extend: Any = validators.extend
        self._validator = extend(cls, timed)(schema, registry=Registry())
        self._name = name
        self._skips_patterns = patterns == "skip"
        self._deadline = time.thread_time() + seconds
        self._steps = 0

    def problem_of(self, value: Any) -> str | None:
        """The first way in which the value does not fit."""
        self._deadline += _SECONDS_PER_VALUE
        try:
            errors = self._validator.iter_errors(value)
            error = next(
                (
                    each
                    for each in errors
                    if not (self._skips_patterns and _may_be_from_skipping(each))
                ),
                None,
            )
        except Unresolvable as missing:
            raise InputError(f'{self._name} refers to "{missing.ref}", which it lacks.') from None
        except (RecursionError, TypeError, AttributeError, exceptions.UnknownType):
            raise InputError(f"{self._name} has a $ref that loops, or is to no schema.") from None
        return _problem(error) if error else None

    def _timed(self, check: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            self._steps += 1
            if not self._steps % _STEPS_BETWEEN_LOOKS and time.thread_time() > self._deadline:
                raise InputError(f"{self._name} takes too long to check. Make it simpler.")
            return check(*arguments)

        return timed


@lru_cache(maxsize=128)  # every row may bring the same tools
def _checked(text: str, name: str, patterns: Patterns) -> tuple[Any, Fields]:
    try:
        schema = msgspec.json.decode(text)
        dialect = {"$schema": str(schema.get("$schema"))}
        cls: Any = validators.validator_for(dialect, default=Draft202012Validator)
        schema = _harmless(schema, name, patterns)
        cls.check_schema(schema, format_checker=None)
    except exceptions.SchemaError as error:
        raise InputError(f"{name} is no JSON Schema: {_problem(error)}") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply.") from None
    return cls, schema


def _harmless(value: Any, name: str, patterns: Patterns) -> Any:
    """Looks everywhere, as a $ref may point anywhere. A $schema would bring in untimed checks."""
    if isinstance(value, list):
        return [_harmless(item, name, patterns) for item in value]
    if not isinstance(value, dict):
        return value
    has_pattern = isinstance(value.get("pattern"), str)
    if has_pattern and patterns == "run":
        compiled(value["pattern"])
    if (has_pattern and patterns == "refuse") or "patternProperties" in value:
        refused = "pattern or patternProperties" if patterns == "refuse" else "patternProperties"
        raise InputError(
            f"{name} cannot have {refused}, since a regular expression can take for ever to "
            "match. Remove them."
        )
    for target in (value.get(keyword) for keyword in _REFERENCES):
        if isinstance(target, str) and not target.startswith("#"):
            raise InputError(
                f'{name} refers to "{target[:200]}", but nothing is fetched. '
                'Copy it into $defs, and refer to "#/$defs/NAME".'
            )
    kept = (key for key in value if key != "$schema")
    return {key: _harmless(value[key], name, patterns) for key in kept}


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[exceptions.ValidationError]:
    if isinstance(value, str) and not is_found(pattern, value):
        yield exceptions.ValidationError(f"{value!r} does not match {pattern!r}")


def _may_be_from_skipping(error: exceptions.ValidationError) -> bool:
    """A skipped pattern lets everything fit, and these two keywords mind a value that fits."""
    fits_too_much = error.validator in ("not", "oneOf") and not error.context
    return fits_too_much and '"pattern": "' in as_text(error.validator_value)


def _problem(error: exceptions.ValidationError | exceptions.SchemaError) -> str:
    message = error.message
    if len(message) > 300:  # it quotes the value first
        message = f"{message[:150]} ... {message[-150:]}"
    path = ".".join(map(str, error.absolute_path))
    return f"{path}: {message}." if path else f"{message}."
